//! Rewrites code without `jsr` and `ret`, by giving each call its own copy of the subroutine.
//!
//! A copy is the code that a subroutine's entry reaches without returning. Code that an enclosing copy reaches too
//! belongs to that one: jumping or throwing to it leaves the subroutine.
//!
//! The same rewriting can make a method count the monitors that it holds.

use std::fmt;

use rustc_hash::FxHashMap;

use super::Bits;
use crate::opcode::*;
use crate::{Code, ConstantPool, Handler, Instruction};

const MAX_LENGTH: usize = 0xffff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubroutineError {
    TooLarge,
    /// Verified code has neither this fault nor those below.
    Recursive,
    StrayReturn {
        local: u16,
    },
    FallsOffEnd,
}

impl fmt::Display for SubroutineError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::TooLarge => "the method exceeds 65535 bytes or handlers once its jsr subroutines are inlined",
            Self::Recursive => "a jsr subroutine calls itself",
            Self::StrayReturn { .. } => "the method has a ret that belongs to no jsr",
            Self::FallsOffEnd => "execution can run past the end of the code",
        })
    }
}

impl std::error::Error for SubroutineError {}

/// What an instruction of the new code stands for. `copy` numbers the subroutine's copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubroutineStep {
    /// An `aconst_null` that is a return address.
    Call { copy: u32 },
    /// A `goto` that is right if `local` holds that copy's return address.
    Return { copy: u32, local: u16 },
}

#[derive(Clone, Debug)]
pub struct Inlined {
    /// The body of a `Code` attribute. Handlers and line numbers are kept, and other attributes dropped.
    pub body: Vec<u8>,
    /// By new bci. With these, the verifier can check the very code that will run.
    pub steps: FxHashMap<u32, SubroutineStep>,
}

/// The body of a `Code` attribute that does what verified `code` does, or `None` if that has no `jsr`.
pub fn inline_subroutines(pool: ConstantPool<'_>, code: Code<'_>) -> Result<Option<Vec<u8>>, SubroutineError> {
    Ok(Inlined::new(pool, code)?.map(|inlined| inlined.body))
}

/// The body of a `Code` attribute that does what `code`, which has no `jsr`, does, and counts in a new last local how
/// many more times it has locked than unlocked. Returning with a count, or unlocking more than the method holds, throws
/// `IllegalMonitorStateException`. `None` if that is too large.
pub fn count_monitors(pool: ConstantPool<'_>, code: Code<'_>, is_synchronized: bool) -> Option<Vec<u8>> {
    let counter = MonitorCounter { local: code.max_locals(), is_synchronized };
    let limits = [code.max_stack().checked_add(2)?, code.max_locals().checked_add(1)?];
    Inlined::rewrite(pool, code, limits, Some(counter)).ok().map(|rewritten| rewritten.body)
}

#[derive(Clone, Copy)]
struct MonitorCounter {
    local: u16,
    /// Such a method may unlock its own monitor for a while.
    is_synchronized: bool,
}

impl MonitorCounter {
    fn prologue(self) -> Vec<u8> {
        let [high, low] = self.local.to_be_bytes();
        vec![ICONST_0, WIDE, ISTORE, high, low]
    }

    /// What stands for `original`. Unlocking a new array is the one way to throw the exception without a constant.
    fn around(self, instruction: Instruction<'_>, original: &[u8]) -> Vec<u8> {
        const T_BYTE: u8 = 8;
        let [high, low] = self.local.to_be_bytes();
        let (load, new_array) = ([WIDE, ILOAD, high, low], [ICONST_0, NEWARRAY, T_BYTE]);
        match instruction {
            Instruction::MonitorEnter => vec![MONITORENTER, WIDE, IINC, high, low, 0, 1],
            Instruction::MonitorExit => {
                let holds_any = [if self.is_synchronized { IFGE } else { IFGT }, 0, 7];
                let exit = [MONITOREXIT, WIDE, IINC, high, low, 0xff, 0xff];
                [&[DUP, IFNULL, 0, 14][..], &load, &holds_any, &[POP], &new_array, &exit].concat()
            }
            Instruction::Return(_) => [&load[..], &[IFEQ, 0, 7], &new_array, &[MONITOREXIT], original].concat(),
            _ => original.to_vec(),
        }
    }
}

impl Inlined {
    /// Needs only that instructions are whole, and that branches and handlers point at their starts.
    pub fn new(pool: ConstantPool<'_>, code: Code<'_>) -> Result<Option<Self>, SubroutineError> {
        if !code.instructions().any(|(_, each)| matches!(each, Instruction::Jsr(_) | Instruction::Ret(_))) {
            return Ok(None);
        }
        Self::rewrite(pool, code, [code.max_stack(), code.max_locals()], None).map(Some)
    }

    /// `limits` are the new code's `max_stack` and `max_locals`.
    fn rewrite(
        pool: ConstantPool<'_>,
        code: Code<'_>,
        limits: [u16; 2],
        counter: Option<MonitorCounter>,
    ) -> Result<Self, SubroutineError> {
        let mut inliner =
            Inliner { code, counter, copies: Vec::new(), placed: Vec::new(), numbers: FxHashMap::default() };
        inliner.expand()?;
        let mut output = inliner.emit(false)?;
        if output.bytes.len() > i16::MAX as usize {
            output = inliner.emit(true)?;
        }
        let mut body = limits.map(u16::to_be_bytes).concat();
        body.extend((output.bytes.len() as u32).to_be_bytes());
        body.extend(output.bytes);
        write_table(&mut body, &inliner.handlers(&output.starts)?);
        let line_table = code.attributes().iter().find(|each| pool.utf8(each.name_index) == b"LineNumberTable");
        body.extend(u16::from(line_table.is_some()).to_be_bytes());
        if let Some(attribute) = line_table {
            let lines = inliner.lines(pool, &output.starts);
            body.extend(attribute.name_index.to_be_bytes());
            body.extend((2 + 4 * lines.len() as u32).to_be_bytes());
            write_table(&mut body, &lines);
        }
        Ok(Self { body, steps: output.steps })
    }
}

fn write_table<const COLUMNS: usize>(body: &mut Vec<u8>, rows: &[[u16; COLUMNS]]) {
    body.extend((rows.len() as u16).to_be_bytes());
    body.extend(rows.as_flattened().iter().flat_map(|value| value.to_be_bytes()));
}

/// The main body, which is copy 0, or one call's copy of a subroutine.
struct Copy {
    caller: usize,
    entry: u32,
    /// The `jsr` in the caller.
    call: u32,
    /// The local that the subroutine starts by storing its return address in.
    return_local: Option<u16>,
}

struct Inliner<'a> {
    code: Code<'a>,
    counter: Option<MonitorCounter>,
    copies: Vec<Copy>,
    /// The new code's instructions, as their copy and old bci.
    placed: Vec<(usize, u32)>,
    /// The inverse of `placed`.
    numbers: FxHashMap<(usize, u32), usize>,
}

impl<'a> Inliner<'a> {
    fn decode(&self, bci: u32) -> (Instruction<'a>, u32) {
        Instruction::decode(self.code.bytecode(), bci)
    }

    /// `copy`, then its callers.
    fn enclosing(&self, copy: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(copy), |&copy| (copy != 0).then(|| self.copies[copy].caller))
    }

    /// The number of the instruction that `bci` means within `copy`.
    fn resolve(&self, copy: usize, bci: u32) -> Option<usize> {
        self.enclosing(copy).find_map(|owner| self.numbers.get(&(owner, bci)).copied())
    }

    /// Whether the subroutine at `entry` can reach a `ret`. If not, the code after its calls may be unverified.
    fn returns(&self, entry: u32) -> bool {
        let own = self.return_local(entry);
        let mut found = false;
        self.search(
            entry,
            |_| true,
            // A nested subroutine can return for this one.
            |target, next| [Some(target), Some(next)],
            |bci| {
                found |= matches!(self.decode(bci).0, Instruction::Ret(local) if own.is_none_or(|own| own == local));
            },
        );
        found
    }

    fn return_local(&self, entry: u32) -> Option<u16> {
        match self.decode(entry).0 {
            Instruction::Store(_, local) => Some(local),
            _ => None,
        }
    }

    /// Visits what `entry` reaches through the instructions that `admits`. `after_call` is given a `jsr`'s target and
    /// the next bci, and says where to go on.
    fn search(
        &self,
        entry: u32,
        admits: impl Fn(u32) -> bool,
        mut after_call: impl FnMut(u32, u32) -> [Option<u32>; 2],
        mut visit: impl FnMut(u32),
    ) {
        let length = self.code.bytecode().len();
        let mut seen = Bits::new(length);
        let mut pending = vec![entry];
        while let Some(bci) = pending.pop() {
            if bci as usize >= length || seen.contains(bci as usize) || !admits(bci) {
                continue;
            }
            seen.set(bci as usize, true);
            visit(bci);
            pending.extend(self.code.handlers().filter(|handler| handler.covers(bci)).map(|handler| handler.target));
            match self.decode(bci) {
                (Instruction::Jsr(target), next) => pending.extend(after_call(target, next).into_iter().flatten()),
                (instruction, next) => {
                    instruction.for_each_target(|target| pending.push(target));
                    pending.extend(instruction.falls_through().then_some(next));
                }
            }
        }
    }

    fn expand(&mut self) -> Result<(), SubroutineError> {
        self.copies.push(Copy { caller: 0, entry: 0, call: 0, return_local: None });
        let mut returning = FxHashMap::default();
        let mut copy = 0;
        while copy < self.copies.len() {
            let mut members = Vec::new();
            self.search(
                self.copies[copy].entry,
                |bci| self.resolve(copy, bci).is_none(),
                |entry, next| [None, returning.entry(entry).or_insert_with(|| self.returns(entry)).then_some(next)],
                |bci| members.push(bci),
            );
            members.sort_unstable();
            for bci in members {
                self.numbers.insert((copy, bci), self.placed.len());
                self.placed.push((copy, bci));
                if let Instruction::Jsr(entry) = self.decode(bci).0 {
                    if self.enclosing(copy).any(|each| each != 0 && self.copies[each].entry == entry) {
                        return Err(SubroutineError::Recursive);
                    }
                    self.copies.push(Copy { caller: copy, entry, call: bci, return_local: self.return_local(entry) });
                }
            }
            if self.placed.len() > MAX_LENGTH {
                return Err(SubroutineError::TooLarge);
            }
            copy += 1;
        }
        Ok(())
    }

    /// The copy that a `ret` returns from, which may enclose the one it is in, and the instruction that it goes to.
    fn return_target(&self, copy: usize, local: u16) -> Option<(usize, usize)> {
        let left = self.enclosing(copy).find(|&each| self.copies[each].return_local == Some(local)).unwrap_or(copy);
        let Copy { caller, call, .. } = self.copies[left];
        Some(left).filter(|&left| left != 0).zip(self.resolve(caller, self.decode(call).1))
    }

    /// `far` makes every branch 32-bit.
    fn emit(&self, far: bool) -> Result<Output, SubroutineError> {
        let bytes = self.counter.map(MonitorCounter::prologue).unwrap_or_default();
        let mut output = Output { bytes, far, ..Output::default() };
        // Copies were made in the order in which their calls are placed.
        let mut callee = 0;
        for (number, &(copy, bci)) in self.placed.iter().enumerate() {
            let start = output.bytes.len();
            output.starts.push(start);
            let resolve = |copy, bci| self.resolve(copy, bci).ok_or(SubroutineError::FallsOffEnd);
            let (instruction, next) = self.decode(bci);
            let original = &self.code.bytecode()[bci as usize..next as usize];
            match instruction {
                Instruction::Jsr(entry) => {
                    callee += 1;
                    output.steps.insert(start as u32, SubroutineStep::Call { copy: callee as u32 });
                    output.bytes.push(ACONST_NULL);
                    output.goto(resolve(callee, entry)?);
                }
                Instruction::Ret(local) => {
                    let (left, target) =
                        self.return_target(copy, local).ok_or(SubroutineError::StrayReturn { local })?;
                    output.steps.insert(start as u32, SubroutineStep::Return { copy: left as u32, local });
                    output.goto(target);
                }
                Instruction::Goto(target) => output.goto(resolve(copy, target)?),
                Instruction::If(_, target)
                | Instruction::IfInts(_, target)
                | Instruction::IfReferences(_, target)
                | Instruction::IfNull(_, target) => output.branch(original[0], resolve(copy, target)?),
                Instruction::Switch(switch) => {
                    output.bytes.push(original[0]);
                    output.bytes.resize(output.bytes.len().next_multiple_of(4), 0);
                    output.offset(start, 4, resolve(copy, switch.default())?);
                    let bounds = &original[1 + (!bci as usize & 3) + 4..];
                    output.bytes.extend(&bounds[..if switch.is_table() { 8 } else { 4 }]);
                    for (key, target) in switch.cases() {
                        output.bytes.extend(key.to_be_bytes().into_iter().filter(|_| !switch.is_table()));
                        output.offset(start, 4, resolve(copy, target)?);
                    }
                }
                _ if let Some(counter) = self.counter => output.bytes.extend(counter.around(instruction, original)),
                _ => output.bytes.extend(original),
            }
            if instruction.falls_through() && resolve(copy, next)? != number + 1 {
                output.goto(resolve(copy, next)?);
            }
            if output.bytes.len() > MAX_LENGTH {
                return Err(SubroutineError::TooLarge);
            }
        }
        Ok(output.finish())
    }

    fn handlers(&self, starts: &[usize]) -> Result<Vec<[u16; 4]>, SubroutineError> {
        let mut rows: Vec<[u16; 4]> = Vec::new();
        for handler @ Handler { target, catch_type, .. } in self.code.handlers() {
            for (number, &(copy, _)) in self.placed.iter().enumerate().filter(|(_, (_, bci))| handler.covers(*bci)) {
                let target = self.resolve(copy, target).ok_or(SubroutineError::FallsOffEnd)?;
                let [start, end, target] = [number, number + 1, target].map(|number| starts[number] as u16);
                match rows.last_mut() {
                    Some(last) if last[1..] == [start, target, catch_type] => last[1] = end,
                    _ => rows.push([start, end, target, catch_type]),
                }
            }
            if rows.len() > MAX_LENGTH {
                return Err(SubroutineError::TooLarge);
            }
        }
        Ok(rows)
    }

    fn lines(&self, pool: ConstantPool<'_>, starts: &[usize]) -> Vec<[u16; 2]> {
        let mut old: Vec<_> = self.code.line_numbers(pool).collect();
        old.sort_by_key(|entry| entry.start);
        let line_at = |bci| old[..old.partition_point(|entry| entry.start <= bci)].last().map(|entry| entry.line);
        let placed = self.placed.iter().zip(starts);
        let mut rows: Vec<_> = placed.filter_map(|(&(_, bci), &start)| Some([start as u16, line_at(bci)?])).collect();
        rows.dedup_by_key(|row| row[1]);
        rows
    }
}

/// A branch offset of `width` bytes at `at`, from the instruction at `base` to the one numbered `target`.
struct Branch {
    at: usize,
    width: usize,
    base: usize,
    target: usize,
}

#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    /// Where each placed instruction starts, and the last one ends.
    starts: Vec<usize>,
    steps: FxHashMap<u32, SubroutineStep>,
    branches: Vec<Branch>,
    far: bool,
}

impl Output {
    fn offset(&mut self, base: usize, width: usize, target: usize) {
        let at = self.bytes.len();
        self.branches.push(Branch { at, width, base, target });
        self.bytes.resize(at + width, 0);
    }

    fn jump(&mut self, opcode: u8, width: usize, target: usize) {
        self.bytes.push(opcode);
        self.offset(self.bytes.len() - 1, width, target);
    }

    fn goto(&mut self, target: usize) {
        if self.far { self.jump(GOTO_W, 4, target) } else { self.jump(GOTO, 2, target) }
    }

    fn branch(&mut self, opcode: u8, target: usize) {
        if !self.far {
            return self.jump(opcode, 2, target);
        }
        // Opposite conditions are neighbours. The opposite one skips itself and a `goto_w`.
        let first = if opcode >= IFNULL { IFNULL } else { IFEQ };
        self.bytes.extend([first + ((opcode - first) ^ 1), 0, 8]);
        self.goto(target);
    }

    fn finish(mut self) -> Self {
        self.starts.push(self.bytes.len());
        for &Branch { at, width, base, target } in &self.branches {
            let offset = (self.starts[target] as i32 - base as i32).to_be_bytes();
            self.bytes[at..at + width].copy_from_slice(&offset[4 - width..]);
        }
        self
    }
}
