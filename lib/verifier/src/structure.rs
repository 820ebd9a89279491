//! The static constraints of JVMS 4.9.1, which hold for unreachable code too.

use merapi_classfile::opcode::{LOOKUPSWITCH, NEWARRAY, TABLESWITCH, WIDE};
use merapi_classfile::{Code, Instruction, InvokeKind, Kind, MethodDescriptor, Switch, Tag, descriptor, mutf8, opcode};

use crate::Environment;
use crate::method::{Failure, Mode, Outcome, Verifier};
use crate::types::Class;

const MAX_DIMENSIONS: usize = 255;

/// What is at each bci, and at the code's end.
#[derive(Default)]
pub(crate) struct Marks(Vec<u8>);

impl Marks {
    pub const INSTRUCTION: u8 = 1;
    /// An instruction, or the code's end.
    pub const BOUNDARY: u8 = 2;
    pub const NEW: u8 = 4;
    pub const TRY_START: u8 = 8;

    #[inline]
    pub fn has(&self, bci: u32, mark: u8) -> bool {
        self.0.get(bci as usize).is_some_and(|marks| marks & mark != 0)
    }
}

impl<E: Environment> Verifier<'_, E> {
    pub fn check_structure(&mut self, code: Code<'_>) -> Outcome<E> {
        let (bytecode, max_locals) = (code.bytecode(), code.max_locals());
        self.frame.locals.clear();
        self.frame.stack.clear();
        self.marks.0.clear();
        self.marks.0.resize(bytecode.len(), 0);
        self.marks.0.push(Marks::BOUNDARY);
        self.bci = 0;
        while (self.bci as usize) < bytecode.len() {
            let (instruction, next) =
                Instruction::try_decode(bytecode, self.bci).ok_or_else(|| self.undecodable(bytecode))?;
            self.marks.0[self.bci as usize] = Marks::INSTRUCTION | Marks::BOUNDARY;
            self.check_operands(instruction, &bytecode[self.bci as usize..], max_locals)?;
            self.bci = next;
        }
        self.bci = 0;
        self.check_handlers(code)?;
        match self.mode {
            // Branch targets are checked by needing a stack map frame.
            Mode::StackMaps => self.check_variable_ranges(code),
            Mode::Inference => self.check_targets(code),
        }
    }

    #[cold]
    fn undecodable(&self, bytecode: &[u8]) -> Failure<E> {
        let bci = self.bci;
        let illegal = format!("Illegal instruction found at offset {bci}");
        match bytecode[bci as usize..] {
            [NEWARRAY, _, ..] => self.fail_either("Illegal newarray instruction", "Bad type passed to newarray"),
            [first, ..] if opcode::info(first).is_some() && !matches!(first, WIDE | TABLESWITCH | LOOKUPSWITCH) => self
                .fail_either(
                    "Bad instruction",
                    format_args!("Code stops in the middle of instruction  starting at offset {bci}"),
                ),
            [first @ ..=0xee, ..] if opcode::info(first).is_none() => {
                self.fail_either(format_args!("Bad instruction: {first:02x}"), &illegal)
            }
            _ => self.fail_either("Bad instruction", &illegal),
        }
    }

    /// `bytes` start with the instruction.
    #[inline(always)]
    fn check_operands(&mut self, instruction: Instruction<'_>, bytes: &[u8], max_locals: u16) -> Outcome<E> {
        use Instruction::*;
        let local = |index: u16, kind: Kind| match u32::from(index) + u32::from(kind.slots()) <= max_locals.into() {
            true => Ok(()),
            false if kind.slots() == 2 && matches!(instruction, Load(..)) => {
                Err(self.fail_either("get long/double overflows locals", "Illegal local variable number"))
            }
            false => Err(self.fail_either("Local variable table overflow", "Illegal local variable number")),
        };
        let dimensions = |index| descriptor::dimensions(self.pool.class_name(index));
        match instruction {
            Load(kind, index) | Store(kind, index) => local(index, kind),
            Jsr(_) | Ret(_) if self.mode == Mode::StackMaps => {
                Err(self.fail(format_args!("Bad instruction: {:02x}", bytes[0])))
            }
            Increment(index, _) | Ret(index) => local(index, Kind::Int),
            Ldc(index) => self.check_loadable(index, 1),
            Ldc2(index) => self.check_loadable(index, 2),
            Switch(switch) => self.check_switch(switch, bytes),
            GetStatic(index) | PutStatic(index) | GetField(index) | PutField(index) => {
                self.check_tag(index, Tag::FieldRef)
            }
            Invoke(kind, index) => self.check_invoke(kind, index, bytes),
            CheckCast(index) | InstanceOf(index) => self.check_tag(index, Tag::Class),
            New(index) => {
                self.check_tag(index, Tag::Class)?;
                if dimensions(index) > 0 {
                    return Err(
                        self.fail_either("Illegal new instruction", "Illegal creation of multi-dimensional array")
                    );
                }
                self.marks.0[self.bci as usize] |= Marks::NEW;
                Ok(())
            }
            NewReferenceArray(index) => {
                self.check_tag(index, Tag::Class)?;
                let too_deep = "Illegal anewarray instruction, array has more than 255 dimensions";
                match dimensions(index) {
                    ..MAX_DIMENSIONS => Ok(()),
                    _ => Err(self.fail_either(too_deep, "Array with too many dimensions")),
                }
            }
            NewMultiArray(index, count) => {
                self.check_tag(index, Tag::Class)?;
                let message = match dimensions(index) {
                    0 => "Illegal constant pool index in multianewarray instruction".to_owned(),
                    limit if (1..=limit).contains(&count.into()) => return Ok(()),
                    _ => format!("Illegal dimension in multianewarray instruction: {count}"),
                };
                Err(self.fail_either(message, "Illegal dimension argument"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn check_tag(&self, index: u16, tag: Tag) -> Outcome<E> {
        if self.pool.tag(index) == tag { Ok(()) } else { Err(self.bad_constant(index)) }
    }

    #[cold]
    fn bad_constant(&self, index: u16) -> Failure<E> {
        let class = descriptor::external_class_name(self.class.name());
        let (with_maps, inferring) = match (1..self.pool.count()).contains(&index) {
            true => (
                format!("Illegal type at constant pool entry {index} in class {class}"),
                "Illegal type in constant pool",
            ),
            false => (format!("Illegal constant pool index {index} in class {class}"), "Illegal constant pool index"),
        };
        self.fail_because(with_maps, inferring, format_args!("Constant pool index {index} is invalid"))
    }

    fn check_loadable(&self, index: u16, slots: u16) -> Outcome<E> {
        let is_too_new = self.class.version.major < 49 && self.pool.tag(index) == Tag::Class;
        match self.pool.loadable_kind(index) {
            Some(kind) if kind.slots() == slots && !is_too_new => Ok(()),
            _ => Err(self.bad_constant(index)),
        }
    }

    fn check_switch(&self, switch: Switch<'_>, bytes: &[u8]) -> Outcome<E> {
        let padding = &bytes[1..][..!self.bci as usize & 3];
        if self.class.version.major < 51 && padding.iter().any(|&byte| byte != 0) {
            return Err(self.fail_either(
                "Nonzero padding byte in lookupswitch or tableswitch",
                "Non zero padding bytes in switch",
            ));
        }
        match switch.is_table() || switch.cases().is_sorted_by(|a, b| a.0 < b.0) {
            true => Ok(()),
            false => Err(self.fail_either("Bad lookupswitch instruction", "Unsorted lookup switch")),
        }
    }

    fn check_invoke(&self, kind: InvokeKind, index: u16, bytes: &[u8]) -> Outcome<E> {
        let may_be_interface = self.class.version.major >= 52 && self.pool.tag(index) == Tag::InterfaceMethodRef;
        let tag = match kind {
            InvokeKind::Dynamic => Tag::InvokeDynamic,
            InvokeKind::Interface => Tag::InterfaceMethodRef,
            InvokeKind::Static | InvokeKind::Special if may_be_interface => Tag::InterfaceMethodRef,
            _ => Tag::MethodRef,
        };
        self.check_tag(index, tag)?;
        let (name, descriptor) = self.pool.name_and_type(self.pool.name_and_type_index(index));
        // Later stages count argument slots in 16 bits. As on HotSpot, stack maps let a receiver too many pass.
        let slots =
            || usize::from(MethodDescriptor::new(descriptor).parameter_slots()) + usize::from(kind.has_receiver());
        Err(match kind {
            InvokeKind::Interface if usize::from(bytes[3]) != slots() => self.fail_either(
                "Inconsistent args count operand in invokeinterface",
                "Inconsistent args_size for invokeinterface",
            ),
            InvokeKind::Interface if bytes[4] != 0 => self.fail("Fourth operand byte of invokeinterface must be zero"),
            InvokeKind::Dynamic if bytes[3..5] != [0, 0] => {
                self.fail("Third and fourth operand bytes of invokedynamic must be zero")
            }
            _ if descriptor.len() > 127
                && slots() > 255 + usize::from(kind.has_receiver() && self.mode != Mode::Inference) =>
            {
                self.fail(format_args!("Signature {} has too many arguments", mutf8::to_string(descriptor)))
            }
            _ if name[0] != b'<' => return Ok(()),
            _ if name != b"<init>" => self.fail("Illegal call to internal method"),
            InvokeKind::Special => return Ok(()),
            _ => self.fail_either("Illegal call to internal method", "Must call initializers using invokespecial"),
        })
    }

    fn check_handlers(&mut self, code: Code<'_>) -> Outcome<E> {
        for handler in code.handlers() {
            for (bci, mark, field, part) in [
                (handler.start, Marks::INSTRUCTION, "start_pc", "range"),
                (handler.end, Marks::BOUNDARY, "end_pc", "range"),
                (handler.target, Marks::INSTRUCTION, "handler_pc", "handler"),
            ] {
                if !self.marks.has(bci, mark) {
                    let with_maps = format_args!("Illegal exception table {field} {bci}");
                    return Err(self.malformed(with_maps, format_args!("Illegal exception table {part}")));
                }
            }
            self.marks.0[handler.start as usize] |= Marks::TRY_START;
            let caught = self.caught_type(handler.catch_type);
            if !self.is_assignable(caught, Class::THROWABLE.into())? {
                self.bci = handler.target;
                let with_maps =
                    format_args!("Catch type is not a subclass of Throwable in exception handler {}", handler.target);
                return Err(self.mismatch(
                    with_maps,
                    "catch_type not a subclass of Throwable",
                    caught,
                    "'java/lang/Throwable'",
                ));
            }
        }
        Ok(())
    }

    fn check_variable_ranges(&self, code: Code<'_>) -> Outcome<E> {
        for variable in code.local_variables(self.pool) {
            let message = if !self.marks.has(variable.start, Marks::INSTRUCTION) {
                format!("Illegal local variable table start_pc {}", variable.start)
            } else if !self.marks.has(variable.end, Marks::BOUNDARY) {
                format!("Illegal local variable table length {}", variable.end - variable.start)
            } else {
                continue;
            };
            return Err(self.malformed(&message, &message));
        }
        Ok(())
    }

    fn check_targets(&self, code: Code<'_>) -> Outcome<E> {
        for (_, instruction) in code.instructions() {
            let mut is_legal = true;
            instruction.for_each_target(|target| is_legal &= self.marks.has(target, Marks::INSTRUCTION));
            if !is_legal {
                return Err(self.fail(match instruction {
                    Instruction::Switch(switch) if self.marks.has(switch.default(), Marks::INSTRUCTION) => {
                        "Illegal branch in tableswitch"
                    }
                    Instruction::Switch(_) => "Illegal default target in switch",
                    _ => "Illegal target of jump or branch",
                }));
            }
        }
        Ok(())
    }
}
