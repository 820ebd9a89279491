//! What each instruction needs of the frame and does to it. Control flow is the caller's business.

use merapi_classfile::{Instruction, Kind, Literal, Tag, opcode};

use crate::Environment;
use crate::frame::BAD_OPERAND;
use crate::method::{Failure, Mode, Outcome, Verifier};
use crate::types::{Class, Type};

const WRONG_RETURN: &str = "Wrong return type in function";

impl<E: Environment> Verifier<'_, E> {
    /// Applies the instruction at `self.bci` of `bytecode`, which has passed the static checks.
    #[inline(always)]
    pub fn execute(&mut self, instruction: Instruction<'_>, bytecode: &[u8]) -> Outcome<E> {
        use Instruction::*;
        let pushed = match instruction {
            // Subroutines are inlined before this.
            Nop | Goto(_) | Jsr(_) | Ret(_) => return Ok(()),
            Const(Literal::Null) => Type::NULL,
            Const(literal) => Type::of(literal.kind()),
            Ldc(index) | Ldc2(index) => self.constant_type(index),
            Load(kind, index) => self.local(kind, index)?,
            Store(kind, index) => return self.store(kind, index),
            Increment(index, _) => return self.local(Kind::Int, index).map(drop),
            ArrayLoad(kind) => self.pop_element(kind, bytecode)?,
            ArrayStore(kind) => {
                self.pop_kind(kind)?;
                return self.pop_element(kind, bytecode).map(drop);
            }
            Stack(op) => return self.shuffle(op),
            Binary(op, kind) => self.operate(&[kind, if op.is_shift() { Kind::Int } else { kind }], kind)?,
            Negate(kind) => self.operate(&[kind], kind)?,
            Convert(from, to) => self.operate(&[from], to)?,
            Compare(comparison) => self.operate(&[comparison.kind(); 2], Kind::Int)?,
            If(..) | Switch(_) => return self.pop_kind(Kind::Int).map(drop),
            IfInts(..) => return self.operate(&[Kind::Int; 2], Kind::Void).map(drop),
            IfReferences(..) => return self.pop_reference().and_then(|_| self.pop_reference()).map(drop),
            MonitorEnter | MonitorExit if self.mode == Mode::Inference => {
                return self.pop_kind(Kind::Reference).map(drop);
            }
            IfNull(..) | MonitorEnter | MonitorExit => return self.pop_reference().map(drop),
            Return(kind) => return self.leave(kind),
            GetStatic(index) => self.types.field(index),
            PutStatic(index) => return self.pop_field_value(index),
            GetField(index) => self.get_field(index)?,
            PutField(index) => return self.put_field(index),
            Invoke(kind, index) => return self.invoke(kind, index, bytecode),
            New(_) => Type::uninitialized(self.bci),
            NewArray(kind) => self.pop_kind(Kind::Int).map(|_| Class::array_of(kind).into())?,
            NewReferenceArray(index) => {
                self.pop_kind(Kind::Int)?;
                let component = self.types.class(index);
                Class { dimensions: component.dimensions + 1, ..component }.into()
            }
            NewMultiArray(index, count) => {
                (0..count).try_for_each(|_| self.pop_kind(Kind::Int).map(drop))?;
                self.types.class(index).into()
            }
            ArrayLength => self.pop_array(None, bytecode).map(|_| Type::INT)?,
            Throw => return self.pop(Class::THROWABLE.into(), "Can only throw Throwable objects").map(drop),
            CheckCast(index) => self.pop_kind(Kind::Reference).map(|_| self.types.class(index).into())?,
            InstanceOf(_) => self.operate(&[Kind::Reference], Kind::Int)?,
        };
        self.push(pushed)
    }

    #[inline]
    fn operate(&mut self, operands: &[Kind], result: Kind) -> Outcome<E, Type> {
        operands.iter().rev().try_for_each(|&kind| self.pop_kind(kind).map(drop))?;
        Ok(Type::of(result))
    }

    fn constant_type(&mut self, index: u16) -> Type {
        match self.pool.tag(index) {
            Tag::String => Class::STRING.into(),
            Tag::Class => Class::CLASS.into(),
            Tag::MethodHandle => Class::METHOD_HANDLE.into(),
            Tag::MethodType => Class::METHOD_TYPE.into(),
            Tag::Dynamic => self.types.field(index),
            _ => self.pool.loadable_kind(index).map_or(Type::TOP, Type::of),
        }
    }

    /// Pops an index and an array, and gives the element's type.
    fn pop_element(&mut self, kind: Kind, bytecode: &[u8]) -> Outcome<E, Type> {
        self.pop_kind(Kind::Int)?;
        let array = self.pop_array(Some(kind), bytecode)?;
        Ok(match kind {
            Kind::Reference => self.types.union(self.types.classes(array).iter().filter_map(|array| array.strip(1))),
            _ => Type::of(kind),
        })
    }

    /// Pops null or an array, of `elements` if given.
    fn pop_array(&mut self, elements: Option<Kind>, bytecode: &[u8]) -> Outcome<E, Type> {
        let found = self.pop_reference()?;
        let suits = |array: &Class| match elements {
            None => array.is_array(),
            Some(Kind::Reference) => array.strip(1).is_some(),
            Some(Kind::Byte) if *array == Class::array_of(Kind::Boolean) => true,
            Some(kind) => *array == Class::array_of(kind),
        };
        match found.is_initialized_reference() && self.types.classes(found).iter().all(suits) {
            true => Ok(found),
            false => Err(self.bad_array(found, elements, bytecode[self.bci as usize])),
        }
    }

    #[cold]
    fn bad_array(&self, found: Type, elements: Option<Kind>, opcode: u8) -> Failure<E> {
        let wanted = match elements {
            None => "array".into(),
            Some(Kind::Reference) => "array of objects or arrays".into(),
            Some(Kind::Byte) => "array of bytes or Booleans".into(),
            Some(kind) => format!("array of {}s", kind.name()),
        };
        let with_maps = format_args!("{BAD_OPERAND} in {}", opcode::mnemonic(opcode));
        self.mismatch(with_maps, format_args!("Expecting to find {wanted} on stack"), found, &wanted)
    }

    fn leave(&mut self, kind: Kind) -> Outcome<E> {
        let value = match kind {
            Kind::Void if self.result != Type::TOP => {
                return Err(self.fail_either("Method expects a return value", WRONG_RETURN));
            }
            Kind::Void if self.is_constructor && self.frame.this_is_uninitialized => {
                let message = "Constructor must call super() or this()";
                return Err(self.fail_either(format_args!("{message} before return"), message));
            }
            Kind::Void => return Ok(()),
            Kind::Reference => self.pop_reference()?,
            _ => self.pop_kind(kind)?,
        };
        if self.result == Type::TOP {
            return Err(self.fail_either("Method does not expect a return value", WRONG_RETURN));
        }
        match self.is_assignable(value, self.result)? {
            true => Ok(()),
            false => Err(self.mismatch("Bad return type", WRONG_RETURN, value, &self.types.describe(self.result))),
        }
    }
}
