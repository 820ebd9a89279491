//! Checks of the constant pool.

use super::{Checker, Outcome, names};
use crate::{Constant, FormatError, ReferenceKind, Tag};

impl Checker<'_> {
    pub(super) fn constants(&self) -> Outcome {
        // Entries can point forwards, so all links are checked before any is followed.
        (1..self.pool.count()).try_for_each(|index| self.links(index))?;
        (1..self.pool.count()).try_for_each(|index| self.meaning(index))
    }

    #[inline]
    fn link(&self, index: u16, tag: Tag) -> Outcome {
        require!(self.is(index, tag), "Invalid constant pool index {index}");
        Ok(())
    }

    #[inline]
    fn links(&self, index: u16) -> Outcome {
        let tag = self.pool.tag(index);
        let since = match tag {
            Tag::MethodHandle | Tag::MethodType | Tag::InvokeDynamic => 51,
            Tag::Dynamic => 55,
            _ => 0,
        };
        require!(self.major >= since, "Class file version does not support constant tag {}", tag as u8);
        match self.pool.get(index) {
            Constant::Utf8(text) => {
                require!(names::is_modified_utf8(text, self.major), "Illegal UTF8 string in constant pool");
            }
            Constant::Class { name: text }
            | Constant::String { utf8: text }
            | Constant::MethodType { descriptor: text } => {
                self.link(text, Tag::Utf8)?;
            }
            Constant::FieldRef { class, name_and_type }
            | Constant::MethodRef { class, name_and_type }
            | Constant::InterfaceMethodRef { class, name_and_type } => {
                self.link(class, Tag::Class)?;
                self.link(name_and_type, Tag::NameAndType)?;
            }
            Constant::NameAndType { name, descriptor } => {
                self.link(name, Tag::Utf8)?;
                self.link(descriptor, Tag::Utf8)?;
            }
            Constant::Dynamic { name_and_type, .. } | Constant::InvokeDynamic { name_and_type, .. } => {
                self.link(name_and_type, Tag::NameAndType)?;
            }
            Constant::MethodHandle { kind, member } => self.handle_link(kind, member)?,
            Constant::Module { .. } | Constant::Package { .. } => {
                // A module descriptor is refused for what it is, not for its constants.
                self.class_access(self.class.access)?;
                return Err(FormatError::in_class(format_args!("Unknown constant tag {}", tag as u8)));
            }
            Constant::Unusable => {
                require!(tag == Tag::Unusable, "Bad method handle kind at constant pool index {index}")
            }
            Constant::Integer(_) | Constant::Float(_) | Constant::Long(_) | Constant::Double(_) => {}
        }
        Ok(())
    }

    fn handle_link(&self, kind: ReferenceKind, member: u16) -> Outcome {
        require!((1..self.pool.count()).contains(&member), "Invalid constant pool index {member}");
        let (suits, expected) = match kind {
            _ if kind.is_field() => (self.is(member, Tag::FieldRef), "a field"),
            ReferenceKind::InvokeInterface => (self.is(member, Tag::InterfaceMethodRef), "an interface method"),
            ReferenceKind::InvokeStatic | ReferenceKind::InvokeSpecial if self.major >= 52 => {
                (matches!(self.pool.tag(member), Tag::MethodRef | Tag::InterfaceMethodRef), "a method")
            }
            _ => (self.is(member, Tag::MethodRef), "a method"),
        };
        if suits {
            return Ok(());
        }
        Err(FormatError::new(format_args!(
            "Invalid constant pool index {member} in class file {{class}} (not {expected})"
        )))
    }

    #[inline]
    fn meaning(&self, index: u16) -> Outcome {
        match self.pool.get(index) {
            Constant::Class { name } => self.class_name(name),
            Constant::MethodType { descriptor } => self.method_type(descriptor),
            Constant::NameAndType { name, descriptor } => {
                if let Some(empty) = [descriptor, name].into_iter().find(|&text| self.pool.utf8(text).is_empty()) {
                    let text = format_args!("Illegal zero length constant pool entry at {empty} in class {{class}}");
                    return Err(FormatError::new(text));
                }
                match self.pool.utf8(descriptor)[0] {
                    b'(' => self.method_name_and_type(name, descriptor),
                    _ => self.field_name_and_type(name, descriptor),
                }
            }
            Constant::FieldRef { name_and_type, .. } | Constant::Dynamic { name_and_type, .. } => {
                self.member_kind(name_and_type, "Field", false)
            }
            Constant::InterfaceMethodRef { name_and_type, .. } | Constant::InvokeDynamic { name_and_type, .. } => {
                self.member_kind(name_and_type, "Method", true)
            }
            Constant::MethodRef { name_and_type, .. } => {
                self.member_kind(name_and_type, "Method", true)?;
                let (name, _) = self.pool.name_and_type_indices(name_and_type);
                require!(self.pool.utf8(name) != b"<clinit>", "Bad method name at constant pool index {name}");
                Ok(())
            }
            Constant::MethodHandle { kind, member } if !kind.is_field() => {
                let (name, _) = self.pool.name_and_type_indices(self.pool.name_and_type_index(member));
                let is_constructor = self.pool.utf8(name) == b"<init>";
                match kind {
                    ReferenceKind::NewInvokeSpecial => {
                        require!(is_constructor, "Bad constructor name at constant pool index {name}");
                    }
                    _ => require!(!is_constructor, "Bad method name at constant pool index {name}"),
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Checks that a `NameAndType`, which is checked for itself, is of the kind that its user needs.
    #[inline]
    fn member_kind(&self, name_and_type: u16, member: &str, is_method: bool) -> Outcome {
        let (name, descriptor) = self.pool.name_and_type_indices(name_and_type);
        match self.pool.utf8(descriptor).starts_with(b"(") == is_method {
            true => Ok(()),
            false => Err(self.illegal_signature(member, &self.text(name), descriptor)),
        }
    }
}
