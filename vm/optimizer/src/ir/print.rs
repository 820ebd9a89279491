//! The text form of a graph. Values and blocks are numbered in the order in which they appear.

use std::fmt::{self, Display, Write};

use rustc_hash::FxHashMap;

use super::*;
use crate::vm::{ClassId, Dispatch, MethodId, Vm};

impl Graph {
    /// The instructions, each with its frame state.
    pub fn display<'a>(&'a self, vm: &'a dyn Vm) -> impl Display {
        Printer::new(self, vm, true)
    }

    /// The instructions alone.
    pub fn outline<'a>(&'a self, vm: &'a dyn Vm) -> impl Display {
        Printer::new(self, vm, false)
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    vm: &'a dyn Vm,
    with_states: bool,
    values: FxHashMap<Value, usize>,
    blocks: FxHashMap<BlockId, usize>,
}

fn lower_case(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn steps(kernel: &Kernel) -> String {
    let step = |(index, Step { op, lane, args }): (usize, &Step)| {
        format!("\n    {index}: {} {} {args:?}", lane.name(), lower_case(op))
    };
    let result = kernel.reduction.map(|Reduction { op, step, .. }| format!("\n    {} all {step}", lower_case(op)));
    kernel.steps.iter().enumerate().map(step).chain(result).collect()
}

impl<'a> Printer<'a> {
    fn new(graph: &'a Graph, vm: &'a dyn Vm, with_states: bool) -> Self {
        let defined = graph.order.iter().flat_map(|&block| graph[block].parameters.iter().chain(&graph[block].nodes));
        let values = defined.copied().filter(|&value| graph[value].ty != Type::Void).zip(0..).collect();
        Self { graph, vm, with_states, values, blocks: graph.order.iter().copied().zip(0..).collect() }
    }

    fn class(&self, class: ClassId) -> String {
        String::from_utf8_lossy(self.vm.class(class).name).into_owned()
    }

    fn method(&self, method: MethodId) -> String {
        let method = self.vm.method(method);
        format!("{}.{}", self.class(method.holder), String::from_utf8_lossy(method.name))
    }

    fn block(&self, block: BlockId) -> String {
        self.blocks.get(&block).map_or_else(|| format!("lost{}", block.0), |number| format!("b{number}"))
    }

    fn value(&self, value: Value) -> String {
        if value == Value::NONE {
            return "_".into();
        }
        match self.graph[value].op {
            Op::Constant(Constant::Int(value)) => value.to_string(),
            Op::Constant(Constant::Long(value)) => format!("{value}L"),
            Op::Constant(Constant::Float(bits)) => format!("{:?}f", f32::from_bits(bits)),
            Op::Constant(Constant::Double(bits)) => format!("{:?}", f64::from_bits(bits)),
            Op::Constant(Constant::Null) => "null".into(),
            Op::Constant(Constant::Object(object)) => format!("<{}>", self.class(self.vm.class_of(object))),
            Op::Constant(Constant::Class(class)) => self.class(class),
            Op::Virtual => format!("virtual{}", value.0),
            _ => self.values.get(&value).map_or_else(|| format!("lost{}", value.0), |number| format!("v{number}")),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn condition(&self, Condition { test, left, right }: Condition) -> String {
        let symbols = match test.relation {
            Relation::Equal => ["==", "!="],
            Relation::Less => ["<", "!<"],
            Relation::LessOrEqual => ["<=", "!<="],
            Relation::Below => ["below", "!below"],
            Relation::Subtype => ["extends", "!extends"],
        };
        format!("{} {} {}", self.value(left), symbols[usize::from(test.negated)], self.value(right))
    }

    fn access(&self, verb: &str, access: Access, args: &[Value]) -> String {
        let volatile = if access.is_volatile { " volatile" } else { "" };
        let mut text = format!("{verb}{volatile} {} [{} + {}", access.kind.name(), self.value(args[0]), access.offset);
        if access.indexed {
            text += &format!(" + {} * {}", self.value(args[1]), 1 << access.shift);
        }
        format!("{text}] {}", self.list(&args[1 + usize::from(access.indexed)..]))
    }

    fn instruction(&self, Node { op, ty, args, .. }: &Node) -> String {
        let name = match *op {
            Op::Test(test) => return format!("test {}", self.condition(Condition::of(test, args))),
            Op::Select(test) => {
                return format!("select {} ? {}", self.condition(Condition::of(test, args)), self.list(&args[2..]));
            }
            Op::Guard(test, failure) => {
                return format!("guard {} else {}", self.condition(Condition::of(test, args)), failure.reason.name());
            }
            Op::Load(access) => return self.access("load", access, args),
            Op::Store(access) => return self.access("store", access, args),
            Op::StoreWithoutBarrier(access) => return self.access("store unmarked", access, args),
            Op::Atomic(atomic, access) => return self.access(&format!("atomic {}", lower_case(atomic)), access, args),
            Op::Kernel { index, .. } => {
                return format!("kernel {}{}", self.list(args), steps(&self.graph.kernels[index as usize]));
            }
            Op::Binary(binary) => lower_case(binary),
            Op::Unary(Unary::Convert) => format!("convert to {}", lower_case(ty)),
            Op::Unary(unary) => lower_case(unary),
            Op::New { class, .. } => format!("new {}", self.class(class)),
            Op::Box(class, _) => format!("box {}", self.class(class)),
            Op::NewArray(_) => "newarray".into(),
            Op::InitializeClass(class) => format!("initialize {}", self.class(class)),
            Op::Call(Callee::Java(method, Dispatch::Direct)) => format!("call {}", self.method(method)),
            Op::Call(Callee::Java(method, _)) => format!("dispatch {}", self.method(method)),
            Op::Call(Callee::Runtime(call)) => format!("runtime {call:?}"),
            Op::Helper(helper) => format!("helper {helper:?}"),
            _ => lower_case(op),
        };
        format!("{name} {}", self.list(args))
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        match *terminator {
            Terminator::Jump(target, ref args) => format!("jump {} {}", self.block(target), self.list(args)),
            Terminator::Branch(condition, [yes, no]) => {
                format!("if {} then {} else {}", self.condition(condition), self.block(yes), self.block(no))
            }
            Terminator::Switch { key, ref cases, default } => {
                let cases: Vec<_> = cases.iter().map(|&(key, to)| format!("{key}: {}", self.block(to))).collect();
                format!("switch {} {} else {}", self.value(key), cases.join(", "), self.block(default))
            }
            Terminator::Try { normal, handler } => format!("then {} catch {}", self.block(normal), self.block(handler)),
            Terminator::Return(value) => format!("return {}", self.list(value.as_slice())),
            Terminator::Throw(value) => format!("throw {}", self.value(value)),
            Terminator::Deoptimize(failure, _) => format!("deoptimize {}", failure.reason.name()),
            Terminator::Unreachable => "unreachable".into(),
        }
    }

    fn line(&self, f: &mut impl Write, text: &str, state: Option<StateId>) -> fmt::Result {
        write!(f, "  {}", text.trim_end())?;
        for frame in state.filter(|_| self.with_states).into_iter().flat_map(|state| self.graph.frames(state)) {
            let (method, resume) = (self.method(frame.site.method), lower_case(frame.resume));
            let (locals, stack) = (self.list(frame.locals()), self.list(frame.stack()));
            write!(f, "  ; {method} {resume} {} [{locals} | {stack}]", frame.site.bci)?;
            if frame.lock != Value::NONE {
                write!(f, " locking {}", self.value(frame.lock))?;
            }
            for object in &frame.objects {
                write!(f, " {} = {} {{", self.value(object.name), self.class(object.class))?;
                object
                    .fields
                    .iter()
                    .try_for_each(|field| write!(f, " {}: {}", field.offset, self.value(field.value)))?;
                write!(f, "{} }}", " locked".repeat(object.locks as usize))?;
            }
        }
        writeln!(f)
    }
}

impl Display for Printer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &id in &self.graph.order {
            let block = &self.graph[id];
            write!(
                f,
                "{}({}){}",
                self.block(id),
                self.list(&block.parameters),
                if block.is_cold { " cold" } else { "" }
            )?;
            if self.with_states {
                write!(f, " x{:.3}", block.frequency)?;
            }
            writeln!(f, ":")?;
            for &value in &block.nodes {
                let node = &self.graph[value];
                let result = if node.ty == Type::Void { String::new() } else { format!("{} = ", self.value(value)) };
                self.line(f, &(result + &self.instruction(node)), node.state)?;
            }
            self.line(f, &self.terminator(&block.terminator), block.terminator.state())?;
        }
        Ok(())
    }
}
