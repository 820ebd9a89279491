//! Assembles a [`Kernel`] for AVX2 or AVX-512.
//!
//! It is a C function of words: the number of iterations, the address of each stream's first element, and the scalars.
//! `rax` counts the iterations done and `rdi` those that are left. AVX-512 does odd ones under a mask, both at the end
//! and at the start, where that aligns the vectors with cache lines.

use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};
use merapi_classfile::Kind;
use merapi_optimizer::ir::{Binary, Kernel, Lanes, Reduction, Relation, Step, Unary, VectorUnit};

use super::avx::{self, Encoder, Opcode, Operand, opcode};

const RAX: u8 = 0;
const RSP: u8 = 4;
const R11: u8 = 11;
/// `rsi`, `rdx`, `rcx`, `r8` and `r9` are the arguments after the first. `r10` takes one from the stack.
const STREAMS: [u8; 6] = [6, 2, 1, 8, 9, 10];
const REGISTER_ARGUMENTS: usize = 5;
/// Vector registers that hold no step.
const SCRATCH: [u8; 3] = [0, 1, 2];
const ITERATIONS_MASK: u8 = 1;
const SELECTION_MASK: u8 = 2;

const MOVE_FROM_WORD: Opcode = opcode(0x66_0f_6e).w(true);
const MOVE_TO_WORD: Opcode = opcode(0x66_0f_7e).w(true);
const STORE_WORD: Opcode = opcode(0x66_0f_d6);
const INSERT_WORD: Opcode = opcode(0x66_3a_22).w(true);
const EXTRACT_16: Opcode = opcode(0x66_3a_39);
const EXTRACT_32: Opcode = opcode(0x66_3a_3b).w(true);
const SHIFT_BYTES: Opcode = opcode(0x66_0f_73);
const SHUFFLE_BYTES: Opcode = opcode(0x66_38_00);
const INTERLEAVE_WORDS: Opcode = opcode(0x66_0f_6c).w(true);
const PACK_INTS: Opcode = opcode(0x66_38_2b);
const PACK_SHORTS: Opcode = opcode(0x66_0f_67);
const BLEND_BYTES: Opcode = opcode(0x66_3a_4c);
const MULTIPLY_AND_ADD: Opcode = opcode(0x66_38_a8);
const KMOVQ_K1_R11: [u8; 5] = [0xc4, 0xc1, 0xfb, 0x92, 0xcb];

/// The widest vectors of this machine that have at most `limit` bytes.
pub fn vector_unit(limit: u32) -> Option<VectorUnit> {
    let has_avx2 = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt");
    // The processors before VBMI2 lower their clock for 512-bit vectors.
    let has_avx512 = has_avx2
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512cd")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    let (size, _) = [(64, has_avx512), (32, has_avx2)].into_iter().find(|&(size, exists)| exists && size <= limit)?;
    let granule =
        |kernel: &Kernel| assemble(kernel).map(|_| if kernel.vector_size == 64 { 1 } else { lanes(kernel) as u32 });
    Some(VectorUnit { size, granule })
}

fn lanes(kernel: &Kernel) -> usize {
    kernel.vector_size as usize / kernel.steps.iter().map(|step| step.lane.size()).max().unwrap_or(1)
}

/// Gives nothing if the machine lacks an instruction, or has too few registers.
pub(crate) fn assemble(kernel: &Kernel) -> Option<Vec<u8>> {
    let most_copies = if kernel.steps.len() <= 10 { 4 } else { 2 };
    [most_copies, 1].into_iter().find_map(|copies| Assembly::new(kernel)?.finish(copies))
}

struct Assembly<'a> {
    kernel: &'a Kernel,
    out: Encoder,
    lanes: usize,
    /// By step.
    registers: Vec<u8>,
    is_invariant: Vec<bool>,
    last_uses: Vec<usize>,
    free: Vec<u8>,
    /// The register that holds 0, 1, 2 and so on, if a step needs it.
    lane_numbers: u8,
    /// Those with the shuffles that reverse the bytes of an `int` and of a `long`, likewise.
    reversals: [u8; 2],
}

impl<'a> Assembly<'a> {
    fn new(kernel: &'a Kernel) -> Option<Self> {
        let (lanes, has_avx512) = (lanes(kernel), kernel.vector_size == 64);
        let (mut is_invariant, mut last_uses) = (Vec::new(), Vec::from_iter(0..kernel.steps.len()));
        for (index, Step { op, args, .. }) in kernel.steps.iter().enumerate() {
            let varies = matches!(op, Lanes::Iteration | Lanes::Load { .. } | Lanes::Store { .. });
            is_invariant.push(!varies && args.iter().all(|&arg| is_invariant[arg]));
            args.iter().for_each(|&arg| last_uses[arg] = index);
        }
        kernel.reduction.iter().for_each(|reduction| last_uses[reduction.step] = kernel.steps.len());
        let fills_registers = kernel.steps.iter().all(|step| lanes * step.lane.size() >= 16);
        (fills_registers && kernel.streams.len() <= STREAMS.len()).then(|| Self {
            kernel,
            out: Encoder::new(has_avx512),
            lanes,
            registers: vec![0; kernel.steps.len()],
            is_invariant,
            last_uses,
            free: (SCRATCH.len() as u8..if has_avx512 { 32 } else { 16 }).collect(),
            lane_numbers: 0,
            reversals: [0; 2],
        })
    }

    fn finish(mut self, copies: usize) -> Option<Vec<u8>> {
        let sums = self.prologue(copies)?;
        dynasm!(self.out.asm; .arch x64; xor eax, eax);
        if self.out.has_avx512 {
            self.align(sums[0])?;
        }
        self.repeat(&sums)?;
        if copies > 1 {
            self.repeat(&sums[..1])?;
        }
        if self.out.has_avx512 {
            dynasm!(self.out.asm; .arch x64; mov r11d, edi);
            self.under_mask(sums[0])?;
        }
        if let Some(reduction) = self.kernel.reduction {
            self.reduce(reduction, &sums)?;
        }
        dynasm!(self.out.asm; .arch x64; vzeroupper; ret);
        self.out.asm.finalize().ok().filter(|_| !self.out.has_failed)
    }

    fn size(&self, lane: Kind) -> usize {
        self.lanes * lane.size()
    }

    /// Computes what is the same in every iteration, and gives the register in which each copy of the body gathers.
    fn prologue(&mut self, copies: usize) -> Option<Vec<u8>> {
        let kernel = self.kernel;
        if kernel.streams.len() > REGISTER_ARGUMENTS {
            dynasm!(self.out.asm; .arch x64; mov r10, [rsp + 8]);
        }
        for (which, (lane, order)) in
            [(Kind::Int, 0x0405_0607_0001_0203), (Kind::Long, 0x0001_0203_0405_0607)].into_iter().enumerate()
        {
            if kernel.steps.iter().any(|step| (step.op, step.lane) == (Lanes::Unary(Unary::ReverseBytes), lane)) {
                let (shuffle, size) = (self.free.pop()?, kernel.vector_size as usize);
                for (register, half) in [(shuffle, order), (SCRATCH[0], order + 0x0808_0808_0808_0808)] {
                    dynasm!(self.out.asm; .arch x64; mov r11, QWORD half);
                    let broadcast = avx::broadcast(Kind::Long, self.out.has_avx512);
                    self.out.emit(MOVE_FROM_WORD, 16, register, 0, R11).emit(broadcast, size, register, 0, register);
                }
                self.out.emit(INTERLEAVE_WORDS, size, shuffle, shuffle, SCRATCH[0]);
                self.reversals[which] = shuffle;
            }
        }
        for index in 0..kernel.steps.len() {
            if self.is_invariant[index] {
                self.step(index, 0, 0)?;
            }
        }
        if kernel.steps.iter().any(|step| step.op == Lanes::Iteration) {
            let (numbers, size) = (self.free.pop()?, self.size(Kind::Int));
            dynasm!(self.out.asm; .arch x64; mov r11, QWORD 0x0706_0504_0302_0100);
            self.out.emit(MOVE_FROM_WORD, 16, numbers, 0, R11);
            dynasm!(self.out.asm; .arch x64; mov r11, QWORD 0x0f0e_0d0c_0b0a_0908);
            self.out.emit(INSERT_WORD, 16, numbers, numbers, R11).immediate(1);
            self.out.emit(avx::extension(Kind::Byte, Kind::Int), size, numbers, 0, numbers);
            self.lane_numbers = numbers;
        }
        let Some(Reduction { step, neutral, .. }) = kernel.reduction else { return Some(vec![0; copies]) };
        let sums = self.free.split_off(self.free.len().checked_sub(copies)?);
        let lane = kernel.steps[step].lane;
        self.constant(sums[0], lane, neutral);
        sums[1..].iter().for_each(|&sum| self.copy(lane, sum, sums[0], 0));
        Some(sums)
    }

    /// Does the iterations before the first stored vector that is aligned, or else the first loaded one.
    #[allow(clippy::useless_conversion, reason = "the assembler's macro makes it")]
    fn align(&mut self, sum: u8) -> Option<()> {
        let accesses = self.kernel.steps.iter().filter_map(|step| match step.op {
            Lanes::Store { stream, distance } => Some((0, stream, distance)),
            Lanes::Load { stream, distance } => Some((1, stream, distance)),
            _ => None,
        });
        let Some((_, stream, distance)) = accesses.min() else { return Some(()) };
        let (element, done) = (self.kernel.streams[stream].size(), self.out.asm.new_dynamic_label());
        dynasm!(self.out.asm; .arch x64
            ; cmp edi, 8 * self.lanes as i32
            ; jb =>done
            ; lea r11, [Rq(STREAMS[stream]) + distance * element as i32]
            ; neg r11d
            ; and r11d, (self.lanes * element) as i32 - 1
            ; shr r11d, element.ilog2() as i8
        );
        self.under_mask(sum)?;
        dynasm!(self.out.asm; .arch x64; popcnt rax, r11; sub edi, eax; =>done);
        Some(())
    }

    /// Does as many iterations as `r11` says, which are fewer than a vector's, and leaves their mask there.
    fn under_mask(&mut self, sum: u8) -> Option<()> {
        let done = self.out.asm.new_dynamic_label();
        dynasm!(self.out.asm; .arch x64
            ; test r11d, r11d
            ; jz =>done
            ; mov QWORD [rsp - 8], -1
            ; bzhi r11, [rsp - 8], r11
            ; .bytes KMOVQ_K1_R11
        );
        self.body(0, sum, ITERATIONS_MASK)?;
        dynasm!(self.out.asm; .arch x64; =>done);
        Some(())
    }

    /// A loop with a copy of the body for each of `sums`, for as long as that many vectors are left.
    fn repeat(&mut self, sums: &[u8]) -> Option<()> {
        let stride = (sums.len() * self.lanes) as i32;
        let [again, done] = [(); 2].map(|()| self.out.asm.new_dynamic_label());
        dynasm!(self.out.asm; .arch x64; sub edi, stride; jb =>done; =>again);
        for (copy, &sum) in sums.iter().enumerate() {
            self.body((copy * self.lanes) as i32, sum, 0)?;
        }
        dynasm!(self.out.asm; .arch x64; add eax, stride; sub edi, stride; jae =>again; =>done; add edi, stride);
        Some(())
    }

    /// One vector of iterations, from `first` past those done.
    fn body(&mut self, first: i32, sum: u8, mask: u8) -> Option<()> {
        let free = self.free.clone();
        for index in 0..self.kernel.steps.len() {
            if self.is_invariant[index] {
                continue;
            }
            self.step(index, first, mask)?;
            let ended = (0..=index).filter(|&step| self.last_uses[step] == index && !self.is_invariant[step]);
            self.free.extend(ended.map(|step| self.registers[step]));
        }
        if let Some(Reduction { op, step, .. }) = self.kernel.reduction {
            let (lane, result) = (self.kernel.steps[step].lane, if mask == 0 { sum } else { SCRATCH[2] });
            self.combine(op, lane, self.size(lane), [result, sum, self.registers[step]])?;
            if mask != 0 {
                self.copy(lane, sum, result, mask);
            }
        }
        self.free = free;
        Some(())
    }

    fn step(&mut self, index: usize, first: i32, mask: u8) -> Option<()> {
        let kernel = self.kernel;
        let Step { op, lane, ref args } = kernel.steps[index];
        let operands: Vec<u8> = args.iter().map(|&arg| self.registers[arg]).collect();
        let (result, size, has_avx512) = (self.free.pop()?, self.size(lane), self.out.has_avx512);
        self.registers[index] = result;
        let place = |stream: usize, distance: i32| {
            let scale = kernel.streams[stream].size();
            Operand::Memory { base: STREAMS[stream], scale: Some(scale), offset: (first + distance) * scale as i32 }
        };
        match op {
            Lanes::Constant(bits) => self.constant(result, lane, bits),
            Lanes::Argument(scalar) => {
                let position = kernel.streams.len() + scalar;
                let word = match position.checked_sub(REGISTER_ARGUMENTS) {
                    Some(slot) => Operand::Memory { base: RSP, scale: None, offset: 8 + 8 * slot as i32 },
                    None => STREAMS[position].into(),
                };
                self.broadcast(result, lane, word);
            }
            Lanes::Iteration => {
                dynasm!(self.out.asm; .arch x64; add eax, first);
                self.broadcast(result, lane, RAX.into());
                dynasm!(self.out.asm; .arch x64; sub eax, first);
                self.combine(Binary::Add, lane, size, [result, result, self.lane_numbers])?;
            }
            Lanes::Load { stream, distance } => {
                let load = match kernel.streams[stream] {
                    element if element.size() < lane.size() => avx::extension(element, lane),
                    _ => avx::whole_lanes(lane, avx::LOAD, has_avx512),
                };
                self.out.masked(mask, true).emit(load, size, result, 0, place(stream, distance));
            }
            Lanes::Store { stream, distance } => {
                let store = match kernel.streams[stream] {
                    element if element.size() == lane.size() => avx::whole_lanes(lane, avx::STORE, has_avx512),
                    element if has_avx512 => avx::truncation(lane, element),
                    element => return self.pack_and_store(lane, element, operands[0], place(stream, distance)),
                };
                self.out.masked(mask, false).emit(store, size, operands[0], 0, place(stream, distance));
            }
            Lanes::Binary(op) => self.combine(op, lane, size, [result, operands[0], operands[1]])?,
            Lanes::ShiftBy(op, count) => self.shift(op, lane, [result, operands[0]], count)?,
            Lanes::Unary(op) => self.unary(op, [kernel.steps[args[0]].lane, lane], result, operands[0])?,
            Lanes::FusedMultiplyAdd => {
                self.copy(lane, result, operands[0], 0);
                self.out.emit(MULTIPLY_AND_ADD.w(lane == Kind::Double), size, result, operands[1], operands[2]);
            }
            Lanes::Select(relation) => self.select(relation, [kernel.steps[args[0]].lane, lane], result, &operands)?,
        }
        Some(())
    }

    fn broadcast(&mut self, result: u8, lane: Kind, word: Operand) {
        let (broadcast, size) = (avx::broadcast(lane, self.out.has_avx512), self.size(lane));
        self.out.emit(MOVE_FROM_WORD, 16, result, 0, word).emit(broadcast, size, result, 0, result);
    }

    fn constant(&mut self, result: u8, lane: Kind, bits: u64) {
        dynasm!(self.out.asm; .arch x64; mov r11, QWORD bits as i64);
        self.broadcast(result, lane, R11.into());
    }

    fn copy(&mut self, lane: Kind, to: u8, from: u8, mask: u8) {
        let (copy, size) = (avx::whole_lanes(lane, avx::LOAD, self.out.has_avx512), self.size(lane));
        self.out.masked(mask, false).emit(copy, size, to, 0, from);
    }

    fn shift(&mut self, op: Binary, lane: Kind, [result, value]: [u8; 2], count: u8) -> Option<()> {
        let ((shift, extension), size) = (avx::shift_by_immediate(op, lane)?, self.size(lane));
        self.out.emit(shift, size, extension, result, value).immediate(count);
        Some(())
    }

    fn combine(&mut self, op: Binary, lane: Kind, size: usize, [result, left, right]: [u8; 3]) -> Option<()> {
        let instruction = avx::binary(op, lane)?;
        if !lane.is_floating() || !matches!(op, Binary::Min | Binary::Max) {
            self.out.emit(instruction, size, result, left, right);
            return Some(());
        }
        // The two orders disagree only on zeros and NaN, and the union of their bits is then -0 or NaN.
        let [one, other, _] = SCRATCH;
        self.out.emit(instruction, size, one, left, right).emit(instruction, size, other, right, left);
        if op == Binary::Min {
            return self.combine(Binary::Or, lane, size, [result, one, other]);
        }
        self.combine(Binary::Xor, lane, size, [other, one, other])?;
        self.combine(Binary::Or, lane, size, [one, one, other])?;
        self.combine(Binary::Sub, lane, size, [result, one, other])
    }

    fn unary(&mut self, op: Unary, [from, to]: [Kind; 2], result: u8, value: u8) -> Option<()> {
        let size = self.size(from).max(self.size(to));
        if op == Unary::ReverseBytes {
            self.out.emit(SHUFFLE_BYTES, size, result, value, self.reversals[usize::from(to == Kind::Long)]);
            return Some(());
        }
        if (from, to) == (Kind::Long, Kind::Int) {
            self.out.emit(avx::truncation(from, to), size, value, 0, result);
            return Some(());
        }
        let (instruction, immediate) = avx::unary(op, from, to)?;
        self.out.emit(instruction, size, result, 0, value).asm.extend(immediate);
        Some(())
    }

    fn select(&mut self, relation: Relation, [compared, lane]: [Kind; 2], result: u8, operands: &[u8]) -> Option<()> {
        let (&[left, right, yes, no], size) = (operands.first_chunk()?, self.size(lane));
        let (comparison, predicate) = avx::comparison(relation, compared)?;
        let [left, right] = if predicate.is_some() { [left, right] } else { [right, left] };
        let (mask, compared) = (if self.out.has_avx512 { SELECTION_MASK } else { SCRATCH[0] }, self.size(compared));
        self.out.emit(comparison, compared, mask, left, right).asm.extend(predicate);
        if self.out.has_avx512 {
            self.out.masked(mask, false).emit(avx::blend(lane), size, result, no, yes);
            return Some(());
        }
        self.out.emit(BLEND_BYTES, size, result, no, yes).immediate(mask << 4);
        (compared == size).then_some(())
    }

    /// AVX2 narrows only with saturation, so the upper bits are cleared first.
    fn pack_and_store(&mut self, lane: Kind, element: Kind, value: u8, place: Operand) -> Option<()> {
        let ([low, high, _], spare) = (SCRATCH, 8 * (lane.size() - element.size()) as u8);
        self.shift(Binary::Shl, lane, [low, value], spare)?;
        self.shift(Binary::Ushr, lane, [low, low], spare)?;
        self.out.emit(EXTRACT_16, 32, low, 0, high).immediate(1);
        self.out.emit(if lane == Kind::Int { PACK_INTS } else { PACK_SHORTS }, 16, low, low, high);
        if self.size(element) == 16 {
            self.out.emit(avx::whole_lanes(element, avx::STORE, false), 16, low, 0, place);
        } else {
            self.out.emit(PACK_SHORTS, 16, low, low, low).emit(STORE_WORD, 16, low, 0, place);
        }
        (self.size(lane) == 32).then_some(())
    }

    /// Combines all lanes of all `sums` into `rax`.
    fn reduce(&mut self, Reduction { op, step, .. }: Reduction, sums: &[u8]) -> Option<()> {
        let (lane, sum, upper) = (self.kernel.steps[step].lane, sums[0], SCRATCH[2]);
        let mut size = self.size(lane);
        sums[1..].iter().try_for_each(|&other| self.combine(op, lane, size, [sum, sum, other]))?;
        while size > lane.size() {
            match size {
                64 => self.out.emit(EXTRACT_32, size, sum, 0, upper).immediate(1),
                32 => self.out.emit(EXTRACT_16, size, sum, 0, upper).immediate(1),
                _ => self.out.emit(SHIFT_BYTES, 16, 3, upper, sum).immediate(size as u8 / 2),
            }
            size /= 2;
            self.combine(op, lane, size, [sum, sum, upper])?;
        }
        self.out.emit(MOVE_TO_WORD, 16, sum, 0, RAX);
        Some(())
    }
}
