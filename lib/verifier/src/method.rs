//! The verifier's state, and the steps common to both ways of verifying a method.

use merapi_classfile::{ClassFile, Code, ConstantPool, Method};

use crate::frame::Frame;
use crate::hierarchy::Hierarchy;
use crate::stack_map::StackMap;
use crate::structure::Marks;
use crate::types::{Class, Type, Types};
use crate::{Environment, Error};

/// The most slots that the frames of one method may hold, or that inference may visit, before it is refused.
const MAX_WORK: usize = 1 << 27;

pub(crate) type Failure<E> = Box<Error<<E as Environment>::Error>>;
pub(crate) type Outcome<E, T = ()> = Result<T, Failure<E>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    StackMaps,
    Inference,
}

/// Buffers are kept from one method to the next.
pub(crate) struct Verifier<'a, E: Environment> {
    pub class: &'a ClassFile<'a>,
    pub pool: ConstantPool<'a>,
    pub environment: &'a mut E,
    pub types: Types<'a>,
    pub hierarchy: Hierarchy<E::Class>,
    pub this: Class,
    pub mode: Mode,

    /// The current method's index in the class.
    method: usize,
    pub is_constructor: bool,
    /// `TOP` for void.
    pub result: Type,
    pub max_stack: usize,
    pub marks: Marks,
    pub stack_map: StackMap,
    work: usize,

    pub bci: u32,
    pub frame: Frame,
}

impl<'a, E: Environment> Verifier<'a, E> {
    pub fn new(class: &'a ClassFile<'a>, environment: &'a mut E) -> Self {
        let mut types = Types::new(class.pool());
        Self {
            class,
            pool: class.pool(),
            environment,
            this: types.class(class.this_class),
            types,
            hierarchy: Hierarchy::default(),
            mode: Mode::StackMaps,
            method: 0,
            is_constructor: false,
            result: Type::TOP,
            max_stack: 0,
            marks: Marks::default(),
            stack_map: StackMap::default(),
            work: 0,
            bci: 0,
            frame: Frame::default(),
        }
    }

    pub fn method(&self) -> &'a Method<'a> {
        &self.class.methods[self.method]
    }

    pub fn verify_methods(&mut self, mode: Mode) -> Outcome<E> {
        self.mode = mode;
        for (index, method) in self.class.methods.iter().enumerate() {
            let Some(code) = method.code(self.pool) else { continue };
            (self.method, self.work) = (index, 0);
            self.check_structure(code)?;
            let argument_slots = self.enter(code);
            match mode {
                Mode::StackMaps => self.check_types(code, argument_slots)?,
                Mode::Inference => self.infer_types(code)?,
            }
            if self.types.has_overflowed() {
                return Err(self.fail("Class names too many classes to verify"));
            }
        }
        Ok(())
    }

    /// Makes the frame at the method's entry, and gives the number of locals that arguments fill.
    fn enter(&mut self, code: Code<'_>) -> usize {
        let method = self.method();
        let signature = self.types.signature(method.descriptor_index);
        self.is_constructor = method.name(self.pool) == b"<init>";
        (self.result, self.max_stack, self.bci) = (signature.result, code.max_stack().into(), 0);
        let Frame { locals, stack, this_is_uninitialized, locals_changed } = &mut self.frame;
        (*this_is_uninitialized, *locals_changed) = (self.is_constructor && self.this != Class::OBJECT, true);
        stack.clear();
        locals.clear();
        if !method.access.is_static() {
            locals.push(if *this_is_uninitialized { Type::UNINITIALIZED_THIS } else { self.this.into() });
        }
        signature.parameters.for_each(|index| self.types.parameter(index).push_to(locals));
        let argument_slots = locals.len();
        locals.resize(code.max_locals().into(), Type::TOP);
        argument_slots
    }

    /// The type that a handler receives.
    pub fn caught_type(&mut self, catch_type: u16) -> Type {
        if catch_type == 0 { Class::THROWABLE.into() } else { self.types.class(catch_type).into() }
    }

    pub fn spend(&mut self, slots: usize) -> Outcome<E> {
        self.work += slots;
        if self.work > MAX_WORK { Err(self.fail("Method is too complex to verify")) } else { Ok(()) }
    }
}
