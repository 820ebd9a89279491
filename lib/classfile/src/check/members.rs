//! Checks of fields and methods.

use super::attributes::Place;
use super::{Checker, Outcome, duplicate};
use crate::{
    Field, FieldAccess, FormatError, Kind, Member, Method, MethodAccess, MethodDescriptor, Reader, Tag, mutf8,
};

const MAX_ARGUMENT_SLOTS: u16 = 255;

fn has_several_visibilities(access: u16) -> bool {
    (access & 7).count_ones() > 1
}

impl Checker<'_> {
    pub(super) fn fields(&self) -> Outcome {
        self.class.fields.iter().try_for_each(|field| self.field(field))?;
        self.distinct(&self.class.fields, "field")
    }

    pub(super) fn methods(&self) -> Outcome {
        self.class.methods.iter().try_for_each(|method| self.method(method))?;
        self.distinct(&self.class.methods, "method")
    }

    fn distinct<Access>(&self, members: &[Member<'_, Access>], kind: &str) -> Outcome {
        let keys = members.iter().map(|member| [member.name(self.pool), member.descriptor(self.pool)]);
        let Some([name, descriptor]) = duplicate(keys).map(|key| key.map(mutf8::to_string)) else { return Ok(()) };
        let descriptor = descriptor.replace('/', ".");
        Err(FormatError::in_class(format_args!("Duplicate {kind} name \"{name}\" with signature \"{descriptor}\"")))
    }

    fn is_legal_field_access(&self, access: FieldAccess) -> bool {
        if self.class.access.is_interface() {
            let ignored =
                FieldAccess::SYNTHETIC | if self.major < 49 { FieldAccess::ENUM } else { FieldAccess::empty() };
            return access - ignored == FieldAccess::PUBLIC | FieldAccess::STATIC | FieldAccess::FINAL;
        }
        !has_several_visibilities(access.bits()) && !access.contains(FieldAccess::FINAL | FieldAccess::VOLATILE)
    }

    fn field(&self, field: &Field<'_>) -> Outcome {
        let Field { access, name_index, descriptor_index, attributes } = *field;
        if !self.is_legal_field_access(access) {
            return Err(FormatError::new(format_args!(
                "Illegal field modifiers in class {{class}}: {:#X}",
                access.bits()
            )));
        }
        require!(self.is(name_index, Tag::Utf8), "Invalid constant pool index {name_index} for field name");
        require!(
            self.is(descriptor_index, Tag::Utf8),
            "Invalid constant pool index {descriptor_index} for field signature"
        );
        self.field_name_and_type(name_index, descriptor_index)?;
        let mut has_value = false;
        self.attributes(attributes, Place::Field, |name, body| {
            if name == b"ConstantValue" && access.is_static() {
                require!(!std::mem::replace(&mut has_value, true), "Duplicate ConstantValue attribute");
                self.constant_value(field.descriptor(self.pool), body)?;
            }
            Ok(())
        })
    }

    fn constant_value(&self, descriptor: &[u8], body: &[u8]) -> Outcome {
        require!(body.len() == 2, "Invalid ConstantValue field attribute length {}", body.len());
        let index = crate::reader::u16_at(body, 0);
        require!((1..self.pool.count()).contains(&index), "Bad initial value index {index} in ConstantValue attribute");
        require!(!descriptor.starts_with(b"["), "Unable to set initial value {index}");
        let tag = match Kind::of(descriptor).widened() {
            Kind::Int => Tag::Integer,
            Kind::Long => Tag::Long,
            Kind::Float => Tag::Float,
            Kind::Double => Tag::Double,
            _ => {
                require!(
                    self.is(index, Tag::String) && descriptor == b"Ljava/lang/String;",
                    "Bad string initial value"
                );
                Tag::String
            }
        };
        require!(self.is(index, tag), "Inconsistent constant value type");
        Ok(())
    }

    fn is_legal_method_access(&self, access: MethodAccess, is_constructor: bool) -> bool {
        use MethodAccess as A;
        let when = |condition: bool, flags: A| if condition { flags } else { A::empty() };
        let not_with_abstract = A::FINAL
            | A::NATIVE
            | A::PRIVATE
            | A::STATIC
            | when(self.major >= 49, A::SYNCHRONIZED)
            | when((49..61).contains(&self.major), A::STRICT);
        if self.class.access.is_interface() && self.major < 49 {
            return access.contains(A::PUBLIC | A::ABSTRACT) && !access.intersects(A::STATIC | A::FINAL | A::NATIVE);
        }
        if has_several_visibilities(access.bits()) || access.is_abstract() && access.intersects(not_with_abstract) {
            return false;
        }
        if self.class.access.is_interface() {
            return access.intersects(A::PUBLIC | A::PRIVATE)
                && !access.intersects(A::NATIVE | A::FINAL | A::SYNCHRONIZED)
                && (self.major >= 52 || access.is_abstract());
        }
        let not_on_constructor =
            A::STATIC | A::FINAL | A::SYNCHRONIZED | A::NATIVE | A::ABSTRACT | when(self.major >= 49, A::BRIDGE);
        !(is_constructor && access.intersects(not_on_constructor))
    }

    fn method(&self, method: &Method<'_>) -> Outcome {
        let Method { mut access, name_index, descriptor_index, attributes } = *method;
        require!(self.is(name_index, Tag::Utf8), "Illegal constant pool index {name_index} for method name");
        require!(
            self.is(descriptor_index, Tag::Utf8),
            "Illegal constant pool index {descriptor_index} for method signature"
        );
        self.method_name_and_type(name_index, descriptor_index)?;
        let name = method.name(self.pool);
        if name == b"<clinit>" {
            require!(self.major < 51 || access.is_static(), "Method <clinit> is not static");
            access = MethodAccess::STATIC;
        } else if !self.is_legal_method_access(access, name == b"<init>") {
            let (name, bits) = (self.text(name_index), access.bits());
            return Err(FormatError::new(format_args!(
                "Method {name} in class {{class}} has illegal modifiers: {bits:#X}"
            )));
        } else if name == b"<init>" && self.class.access.is_interface() {
            return Err(FormatError::new("Interface cannot have a method named <init>, class file {class}"));
        }
        let slots = MethodDescriptor::new(method.descriptor(self.pool)).parameter_slots();
        let slots = slots.saturating_add(u16::from(!access.is_static()));
        require!(slots <= MAX_ARGUMENT_SLOTS, "Too many arguments in method signature");

        let needs_code = !access.intersects(MethodAccess::NATIVE | MethodAccess::ABSTRACT);
        let mut has_code = false;
        self.attributes(attributes, Place::Method, |name, body| match name {
            b"Code" => {
                require!(needs_code, "Code attribute in native or abstract methods");
                has_code = true;
                self.code(body, slots)
            }
            b"Exceptions" => self.exceptions(body),
            b"MethodParameters" if body.first().is_none_or(|&count| body.len() != 1 + 4 * usize::from(count)) => {
                let length = body.len();
                Err(FormatError::new(format_args!(
                    "Invalid MethodParameters method attribute length {length} in class file"
                )))
            }
            _ => Ok(()),
        })?;
        require!(has_code || !needs_code, "Absent Code attribute in method that is not native or abstract");
        Ok(())
    }

    fn exceptions(&self, body: &[u8]) -> Outcome {
        let mut reader = Reader::new(body);
        let classes = reader.indices();
        for index in classes.clone().unwrap_or_default() {
            require!(self.is(index, Tag::Class), "Exception name has bad type at constant pool {index}");
        }
        require!(classes.is_some() && reader.rest().is_empty(), "Exceptions attribute has wrong length");
        Ok(())
    }
}
