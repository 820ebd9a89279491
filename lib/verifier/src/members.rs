//! Field accesses and calls, with the rules for constructors and protected members.

use merapi_classfile::{Instruction, InvokeKind, MemberRef, Tag, descriptor};

use crate::Environment;
use crate::frame::BAD_OPERAND;
use crate::method::{Mode, Outcome, Verifier};
use crate::types::{Class, Shape, Type};

const WRONG_FIELD_HOLDER: &str = "Incompatible type for getting or setting field";
const WRONG_RECEIVER: &str = "Incompatible object argument for function call";
const WRONG_CONSTRUCTOR: &str = "Call to wrong initialization method";
const PROTECTED: &str = "Bad access to protected data";

impl<E: Environment> Verifier<'_, E> {
    #[inline]
    fn holder(&mut self, member: u16) -> Class {
        self.types.class(self.pool.class_index(member))
    }

    fn field_holder(&mut self, field: u16) -> Outcome<E, Class> {
        let holder = self.holder(field);
        if holder.is_array() {
            let class = descriptor::external_class_name(self.class.name());
            return Err(
                self.fail(format_args!("Expecting reference to class in class {class} at constant pool index {field}"))
            );
        }
        Ok(holder)
    }

    pub fn pop_field_value(&mut self, field: u16) -> Outcome<E> {
        let value = self.types.field(field);
        self.pop(value, "Bad type in putfield/putstatic").map(drop)
    }

    pub fn get_field(&mut self, field: u16) -> Outcome<E, Type> {
        let holder = self.field_holder(field)?;
        let object = self.pop(holder.into(), WRONG_FIELD_HOLDER)?;
        self.check_protected(holder, field, object, "data in getfield")?;
        Ok(self.types.field(field))
    }

    pub fn put_field(&mut self, field: u16) -> Outcome<E> {
        let holder = self.field_holder(field)?;
        self.pop_field_value(field)?;
        let object = self.pop_slot()?;
        // A constructor may set its own class's fields before it calls another.
        if object == Type::UNINITIALIZED_THIS && holder == self.this && self.declares(self.pool.member_ref(field)) {
            return Ok(());
        }
        if !self.is_assignable(object, holder.into())? {
            let inferring = match object.is_initialized_reference() {
                true => WRONG_FIELD_HOLDER,
                false => "Expecting to find object/array on stack",
            };
            let wanted = self.types.describe(holder.into());
            return Err(self.mismatch(format_args!("{BAD_OPERAND} in putfield"), inferring, object, &wanted));
        }
        self.check_protected(holder, field, object, "data in putfield")
    }

    fn declares(&self, MemberRef { name, descriptor, .. }: MemberRef<'_>) -> bool {
        self.class.fields.iter().any(|field| field.name(self.pool) == name && field.descriptor(self.pool) == descriptor)
    }

    /// A protected member that is inherited from another package may be used only on the current class's instances.
    #[inline]
    fn check_protected(&mut self, holder: Class, member: u16, object: Type, what: &str) -> Outcome<E> {
        if object == self.this.into() {
            return Ok(());
        }
        let Some(superclass) = self.superclass_named(holder) else { return Ok(()) };
        let MemberRef { name, descriptor, .. } = self.pool.member_ref(member);
        if !self.environment.is_protected_elsewhere(superclass, name, descriptor) {
            return Ok(());
        }
        for class in self.types.classes(object) {
            let is_array_clone = class.is_array() && holder == Class::OBJECT && name == b"clone";
            if !is_array_clone && (class == Class::OBJECT || !self.is_subclass(class, self.this)?) {
                let wanted = self.types.describe(self.this.into());
                return Err(self.mismatch(format_args!("Bad access to protected {what}"), PROTECTED, object, &wanted));
            }
        }
        Ok(())
    }

    pub fn invoke(&mut self, kind: InvokeKind, method: u16, bytecode: &[u8]) -> Outcome<E> {
        let signature = self.types.signature(self.types.descriptor_index(method));
        let is_construction = kind == InvokeKind::Special && self.pool.member_ref(method).name == b"<init>";
        if kind == InvokeKind::Special && !is_construction {
            self.check_special(method)?;
        }
        for index in signature.parameters.rev() {
            self.pop(self.types.parameter(index), "Incompatible argument to function")?;
        }
        match kind {
            InvokeKind::Static | InvokeKind::Dynamic => {}
            InvokeKind::Special if is_construction => self.construct(method, bytecode)?,
            InvokeKind::Special => _ = self.pop(self.this.into(), "Incompatible object argument for invokespecial")?,
            InvokeKind::Interface if self.mode == Mode::Inference => {
                _ = self.pop(Class::OBJECT.into(), WRONG_RECEIVER)?
            }
            InvokeKind::Virtual | InvokeKind::Interface => {
                let holder = self.holder(method);
                let receiver = self.pop(holder.into(), WRONG_RECEIVER)?;
                if kind == InvokeKind::Virtual {
                    self.check_protected(holder, method, receiver, "data in invokevirtual")?;
                }
            }
        }
        if signature.result == Type::TOP { Ok(()) } else { self.push(signature.result) }
    }

    fn is_direct_superclass(&mut self, class: Class) -> bool {
        self.class.super_class != 0 && self.types.class(self.class.super_class) == class
    }

    /// `invokespecial` reaches only the current class, its superclasses and its direct superinterfaces.
    fn check_special(&mut self, method: u16) -> Outcome<E> {
        let holder = self.holder(method);
        let fault = if holder == self.this
            || self.is_direct_superclass(holder)
            || self.class.interfaces().any(|interface| self.types.class(interface) == holder)
        {
            return Ok(());
        } else if !self.is_subclass(self.this, holder)? {
            "current class isn't assignable to reference class"
        } else if self.pool.tag(method) == Tag::InterfaceMethodRef {
            "interface method reference is in an indirect superinterface"
        } else {
            return Ok(());
        };
        Err(self.fail_either(
            format_args!("Bad invokespecial instruction: {fault}."),
            "Illegal use of nonvirtual function call",
        ))
    }

    fn construct(&mut self, constructor: u16, bytecode: &[u8]) -> Outcome<E> {
        let holder = self.holder(constructor);
        let object = self.pop_reference()?;
        let class = match object.shape() {
            _ if object == Type::UNINITIALIZED_THIS => {
                if holder != self.this && !self.is_direct_superclass(holder) {
                    return Err(self.fail_either("Bad <init> method call", WRONG_CONSTRUCTOR));
                }
                self.frame.this_is_uninitialized = false;
                self.this
            }
            Shape::Uninitialized { new_bci } => {
                let (allocation, _) = Instruction::decode(bytecode, new_bci);
                if !matches!(allocation, Instruction::New(class) if self.types.class(class) == holder) {
                    return Err(self.fail_either("Call to wrong <init> method", WRONG_CONSTRUCTOR));
                }
                self.check_protected(holder, constructor, holder.into(), "<init> method")?;
                holder
            }
            _ => {
                let inferring = "Expecting to find unitialized object on stack";
                return Err(self.mismatch(
                    "Bad operand type when invoking <init>",
                    inferring,
                    object,
                    "an uninitialized type",
                ));
            }
        };
        self.frame.replace(object, class.into());
        Ok(())
    }
}
