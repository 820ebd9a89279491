//! The detail message of a `NullPointerException` that the VM throws (JEP 358).

use super::{Bits, FlowGraph};
use crate::descriptor::{external_class_name, external_type};
use crate::{Code, ConstantPool, Instruction, Instructions, InvokeKind, Kind, Literal, MethodDescriptor, mutf8};

/// How many steps of an expression such as `a.b[i].c` are spelled out.
const MAX_DETAIL: u32 = 5;
/// Nested indices cost no detail, so this bounds the message and the recursion.
const MAX_PARTS: u32 = 100;

/// Says what the instruction at `bci` failed to do and, where that is clear, which expression was null.
///
/// `None` if that instruction cannot throw one itself, as when the program constructed the exception.
pub fn null_pointer_message(
    pool: ConstantPool<'_>,
    code: Code<'_>,
    descriptor: &[u8],
    is_static: bool,
    bci: u32,
) -> Option<String> {
    let (instruction, _) = Instruction::try_decode(code.bytecode(), bci)?;
    let mut message = format!("Cannot {}", failed_action(pool, instruction)?);
    let method =
        Method { pool, code, descriptor, is_static, origins: origins(pool, code, bci), parts_left: MAX_PARTS.into() };
    // The null is always the deepest operand.
    if let Some(source) = method.origin(bci).operands[0]
        && let Some(expression) = method.describe(source, bci, MAX_DETAIL)
    {
        let is_call = matches!(Instruction::decode(code.bytecode(), source).0, Instruction::Invoke(..));
        let subject = if is_call { "the return value of " } else { "" };
        message += &format!(" because {subject}\"{expression}\" is null");
    }
    Some(message)
}

fn failed_action(pool: ConstantPool<'_>, instruction: Instruction<'_>) -> Option<String> {
    let elements = |kind: Kind| if kind == Kind::Byte { "byte/boolean" } else { kind.name() };
    let field = |index| mutf8::to_string(pool.member_ref(index).name);
    Some(match instruction {
        Instruction::ArrayLoad(kind) => format!("load from {} array", elements(kind)),
        Instruction::ArrayStore(kind) => format!("store to {} array", elements(kind)),
        Instruction::ArrayLength => "read the array length".into(),
        Instruction::Throw => "throw exception".into(),
        Instruction::MonitorEnter => "enter synchronized block".into(),
        Instruction::MonitorExit => "exit synchronized block".into(),
        Instruction::GetField(index) => format!("read field \"{}\"", field(index)),
        Instruction::PutField(index) => format!("assign field \"{}\"", field(index)),
        Instruction::Invoke(kind, index) if kind.has_receiver() && pool.member_ref(index).name != b"<init>" => {
            format!("invoke \"{}\"", method_name(pool, index))
        }
        _ => return None,
    })
}

/// The class of a member reference, with `Object` and `String` abbreviated.
fn holder_name(pool: ConstantPool<'_>, member: u16) -> String {
    match pool.class_name(pool.member_ref(member).class_index) {
        b"java/lang/Object" => "Object".into(),
        b"java/lang/String" => "String".into(),
        name => external_class_name(name),
    }
}

fn method_name(pool: ConstantPool<'_>, index: u16) -> String {
    let member = pool.member_ref(index);
    // As in HotSpot's messages, parameters are abbreviated by prefix, so `StringBuilder` is too.
    let abbreviate = |name: String| match name.strip_prefix("java.lang.") {
        Some(simple) if simple.starts_with("Object") || simple.starts_with("String") => simple.to_owned(),
        _ => name,
    };
    let parameters: Vec<_> =
        MethodDescriptor::new(member.descriptor).parameters().map(external_type).map(abbreviate).collect();
    format!("{}.{}({})", holder_name(pool, index), mutf8::to_string(member.name), parameters.join(", "))
}

/// What is known before an instruction.
#[derive(Clone, Copy, Default)]
struct Origin {
    /// The instructions that pushed its two deepest operands, where every path agrees.
    operands: [Option<u32>; 2],
    /// Which of the first 64 locals may have been stored to, and so no longer hold a parameter.
    written: u64,
}

#[derive(Clone, Default)]
struct State {
    stack: Vec<Option<u32>>,
    written: u64,
}

impl State {
    fn execute(&mut self, pool: ConstantPool<'_>, bci: u32, instruction: Instruction<'_>) -> Origin {
        let (pops, pushes) = instruction.stack_effect(pool);
        let base = self.stack.len() - usize::from(pops);
        let origin = Origin {
            operands: [base, base + 1].map(|slot| self.stack.get(slot).copied().flatten()),
            written: self.written,
        };
        match instruction {
            Instruction::Stack(op) => op.apply(&mut self.stack),
            Instruction::CheckCast(_) => {}
            _ => {
                self.stack.truncate(base);
                self.stack.resize(base + usize::from(pushes), Some(bci));
            }
        }
        if let Instruction::Store(kind, local @ ..64) = instruction {
            self.written |= ((1 << kind.slots()) - 1) << local;
        }
        origin
    }

    fn merge(&mut self, other: &State) {
        self.written |= other.written;
        self.stack.iter_mut().zip(&other.stack).filter(|(own, other)| own != other).for_each(|(own, _)| *own = None);
    }
}

/// Follows the code in bytecode order until it has passed `goal`, so stores later in a loop are not seen, nor by a
/// handler those in its range. Messages depend on this.
fn origins(pool: ConstantPool<'_>, code: Code<'_>, goal: u32) -> Vec<Origin> {
    let graph = FlowGraph::new(code);
    let mut origins = vec![Origin::default(); code.bytecode().len()];
    let caught = || State { stack: vec![None], written: 0 };
    let mut states: Vec<_> =
        graph.blocks.iter().map(|block| (block.is_handler && block.is_reachable).then(caught)).collect();
    states[0] = Some(State::default());
    let mut done = Bits::new(states.len());
    while let Some(first) = (0..states.len()).find(|&id| states[id].is_some() && !done.contains(id)) {
        for (id, block) in graph.blocks.iter().enumerate().skip(first) {
            let Some(mut state) = states[id].clone().filter(|_| !done.contains(id)) else { continue };
            done.set(id, true);
            for (bci, instruction) in Instructions::within(code.bytecode(), block.range()) {
                origins[bci as usize] = state.execute(pool, bci, instruction);
            }
            if block.range().contains(&goal) {
                return origins;
            }
            for &successor in &block.successors {
                states[successor as usize].get_or_insert_with(|| state.clone()).merge(&state);
            }
        }
    }
    origins
}

struct Method<'a> {
    pool: ConstantPool<'a>,
    code: Code<'a>,
    descriptor: &'a [u8],
    is_static: bool,
    origins: Vec<Origin>,
    parts_left: std::cell::Cell<u32>,
}

impl Method<'_> {
    fn origin(&self, bci: u32) -> Origin {
        self.origins[bci as usize]
    }

    /// The expression whose value the instruction at `source` pushed for the one at `user`.
    fn describe(&self, source: u32, user: u32, detail: u32) -> Option<String> {
        let inner_detail = detail.checked_sub(1)?;
        self.parts_left.set(self.parts_left.get().checked_sub(1)?);
        let operand = |number: usize, detail| self.describe(self.origin(source).operands[number]?, source, detail);
        let name = |index| mutf8::to_string(self.pool.member_ref(index).name);
        Some(match Instruction::decode(self.code.bytecode(), source).0 {
            Instruction::Load(Kind::Int | Kind::Reference, local) => self.local_name(local, source, user),
            Instruction::Const(Literal::Null) => "null".into(),
            Instruction::Const(Literal::Int(value)) => value.to_string(),
            Instruction::ArrayLoad(Kind::Int | Kind::Reference) => {
                let array = operand(0, inner_detail).unwrap_or("<array>".into());
                let index = operand(1, detail).unwrap_or("...".into());
                format!("{array}[{index}]")
            }
            Instruction::GetStatic(index) => format!("{}.{}", holder_name(self.pool, index), name(index)),
            Instruction::GetField(index) => match operand(0, inner_detail) {
                Some(object) => format!("{object}.{}", name(index)),
                None => name(index).into(),
            },
            Instruction::Invoke(kind, index) if kind != InvokeKind::Dynamic => method_name(self.pool, index),
            _ => return None,
        })
    }

    fn local_name(&self, local: u16, load: u32, user: u32) -> String {
        let mut variables = self.code.local_variables(self.pool);
        if let Some(variable) = variables.find(|each| each.slot == local && (each.start..=each.end).contains(&load)) {
            return mutf8::to_string(self.pool.utf8(variable.name_index)).into();
        }
        if local < 64 && self.origin(user).written >> local & 1 == 0 {
            let mut end = u16::from(!self.is_static);
            if local < end {
                return "this".into();
            }
            for (number, kind) in (1..).zip(MethodDescriptor::new(self.descriptor).parameter_kinds()) {
                end += kind.slots();
                if local < end {
                    return format!("<parameter{number}>");
                }
            }
        }
        format!("<local{local}>")
    }
}
