//! Checks common to all attribute tables, and those of a class's own attributes.

use super::code::exact_rows;
use super::{Checker, Outcome, duplicate};
use crate::attributes::{BootstrapMethod, InnerClass, RecordComponent};
use crate::reader::u16_at;
use crate::{Attribute, Attributes, ClassAccess, Constant, FormatError, Reader, Tag};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Class,
    Field,
    Method,
    Code,
    RecordComponent,
}

/// For an attribute that may appear only once in `place`: a number of its own, and the version that brought it.
fn unique(name: &[u8], place: Place) -> Option<(u32, u16)> {
    Some(match (place, name) {
        (Place::Code, b"StackMapTable") => (0, 50),
        (Place::Code, _) => return None,
        (Place::Method, b"Code") => (0, 0),
        (_, b"Signature") => (1, 49),
        (_, b"RuntimeVisibleAnnotations") => (2, 49),
        (_, b"RuntimeInvisibleAnnotations") => (3, 49),
        (_, b"RuntimeVisibleTypeAnnotations") => (4, 49),
        (_, b"RuntimeInvisibleTypeAnnotations") => (5, 49),
        (Place::Method, b"Exceptions") => (6, 0),
        (Place::Method, b"MethodParameters") => (7, 0),
        (Place::Method, b"RuntimeVisibleParameterAnnotations") => (8, 49),
        (Place::Method, b"RuntimeInvisibleParameterAnnotations") => (9, 49),
        (Place::Method, b"AnnotationDefault") => (10, 49),
        (Place::Class, b"SourceFile") => (6, 0),
        (Place::Class, b"SourceDebugExtension") => (7, 0),
        (Place::Class, b"InnerClasses") => (8, 0),
        (Place::Class, b"EnclosingMethod") => (9, 49),
        (Place::Class, b"BootstrapMethods") => (10, 51),
        (Place::Class, b"NestHost") => (11, 55),
        (Place::Class, b"NestMembers") => (12, 55),
        (Place::Class, b"Record") => (13, 60),
        (Place::Class, b"PermittedSubclasses") => (14, 61),
        _ => return None,
    })
}

impl Checker<'_> {
    /// Makes the common checks, and gives `check` the name and body of each attribute that this version knows.
    pub(super) fn attributes(
        &self,
        attributes: Attributes<'_>,
        place: Place,
        mut check: impl FnMut(&[u8], &[u8]) -> Outcome,
    ) -> Outcome {
        let mut seen = 0;
        for Attribute { name_index, body } in attributes.iter() {
            let name = self.pool.try_utf8(name_index).ok_or_else(|| bad_name(name_index, place))?;
            if let Some((number, since)) = unique(name, place) {
                if self.major < since {
                    continue;
                }
                require!(
                    seen & 1 << number == 0,
                    "Multiple {} attributes{}",
                    self.text(name_index),
                    whose(name, place)
                );
                seen |= 1 << number;
            }
            match (name, place) {
                (b"Synthetic" | b"Deprecated", Place::Class | Place::Field | Place::Method) => require!(
                    body.is_empty(),
                    "Invalid {} {} attribute length {}",
                    self.text(name_index),
                    ["classfile", "field", "method"][place as usize],
                    body.len()
                ),
                (b"Signature", _) if place != Place::Code => self.signature(body, place)?,
                _ => check(name, body)?,
            }
        }
        Ok(())
    }

    fn signature(&self, body: &[u8], place: Place) -> Outcome {
        let length = body.len();
        match place {
            Place::Class => require!(length == 2, "Wrong Signature attribute length {length}"),
            Place::Field => require!(length == 2, "Wrong size {length} for field's Signature attribute"),
            Place::Method => require!(length == 2, "Invalid Signature attribute length {length}"),
            _ => require!(length == 2, "Invalid Signature attribute length {length} in Record component"),
        }
        let index = u16_at(body, 0);
        match place {
            Place::Class => {
                require!(self.is(index, Tag::Utf8), "Invalid constant pool index {index} in Signature attribute")
            }
            _ => require!(self.is(index, Tag::Utf8), "Invalid Signature attribute at constant pool index {index}"),
        }
        Ok(())
    }

    pub(super) fn class_attributes(&self) -> Outcome {
        let (mut has_host, mut has_members, mut bootstrap_count) = (false, false, None);
        self.attributes(self.class.attributes, Place::Class, |name, body| {
            match name {
                b"SourceFile" => {
                    require!(body.len() == 2, "Wrong SourceFile attribute length");
                    let index = u16_at(body, 0);
                    require!(self.is(index, Tag::Utf8), "Invalid SourceFile attribute at constant pool index {index}");
                }
                b"InnerClasses" => self.inner_classes(body)?,
                b"EnclosingMethod" => self.enclosing_method(body)?,
                b"BootstrapMethods" => bootstrap_count = Some(self.bootstrap_methods(body)?),
                b"NestHost" => {
                    require!(!has_members, "Conflicting NestMembers and NestHost attributes");
                    require!(body.len() == 2, "Wrong NestHost attribute length");
                    let index = u16_at(body, 0);
                    require!(self.is(index, Tag::Class), "Nest-host class_info_index {index} has bad constant type");
                    has_host = true;
                }
                b"NestMembers" => {
                    require!(!has_host, "Conflicting NestHost and NestMembers attributes");
                    self.class_list(body, "NestMembers", "Nest member")?;
                    has_members = true;
                }
                b"PermittedSubclasses" => {
                    if self.class.access.is_final() {
                        return Err(FormatError::new("PermittedSubclasses attribute in final class file {class}"));
                    }
                    self.class_list(body, "PermittedSubclasses", "Permitted subclass")?;
                }
                b"Record" => self.record(body)?,
                _ => {}
            }
            Ok(())
        })?;
        for index in
            (1..self.pool.count()).filter(|&index| matches!(self.pool.tag(index), Tag::Dynamic | Tag::InvokeDynamic))
        {
            if let Constant::Dynamic { bootstrap, .. } | Constant::InvokeDynamic { bootstrap, .. } =
                self.pool.get(index)
            {
                require!(bootstrap_count.is_some(), "Missing BootstrapMethods attribute");
                require!(Some(bootstrap) < bootstrap_count, "Short length on BootstrapMethods");
            }
        }
        Ok(())
    }

    fn class_list(&self, body: &[u8], attribute: &str, entry: &str) -> Outcome {
        let rows = exact_rows::<2>(body);
        require!(rows.is_some(), "Wrong {attribute} attribute length");
        for index in rows.unwrap_or_default().iter().map(|row| u16::from_be_bytes(*row)) {
            require!(self.is(index, Tag::Class), "{entry} class_info_index {index} has bad constant type");
        }
        Ok(())
    }

    fn inner_classes(&self, body: &[u8]) -> Outcome {
        let rows = crate::reader::rows::<8>(body);
        for InnerClass { inner_class, outer_class, name_index, access } in rows.iter().map(InnerClass::from_row) {
            require!(self.is(inner_class, Tag::Class), "inner_class_info_index {inner_class} has bad constant type");
            if outer_class != 0 {
                require!(
                    self.is(outer_class, Tag::Class),
                    "outer_class_info_index {outer_class} has bad constant type"
                );
                require!(!self.pool.class_name(outer_class).starts_with(b"["), "Outer class is an array class");
            }
            require!(
                name_index == 0 || self.is(name_index, Tag::Utf8),
                "inner_name_index {name_index} has bad constant type"
            );
            require!(inner_class != outer_class, "Class is both outer and inner class");
            self.class_access(ClassAccess::read(access.bits(), self.major))?;
        }
        if self.major >= 49 {
            require!(duplicate(rows.iter()).is_none(), "Duplicate entry in InnerClasses attribute");
            require!(exact_rows::<8>(body).is_some(), "Wrong InnerClasses attribute length");
        }
        Ok(())
    }

    fn enclosing_method(&self, body: &[u8]) -> Outcome {
        require!(body.len() == 4, "Wrong EnclosingMethod attribute length {}", body.len());
        let (class, method) = (u16_at(body, 0), u16_at(body, 2));
        require!(class != 0, "Invalid class index in EnclosingMethod attribute");
        require!(self.is(class, Tag::Class), "Invalid or out-of-bounds class index in EnclosingMethod attribute");
        require!(
            method == 0 || self.is(method, Tag::NameAndType),
            "Invalid or out-of-bounds method index in EnclosingMethod attribute"
        );
        Ok(())
    }

    /// Gives the number of bootstrap methods.
    fn bootstrap_methods(&self, body: &[u8]) -> Result<u16, FormatError> {
        require!(body.len() >= 2, "Invalid BootstrapMethods attribute length {}", body.len());
        let (count, mut reader) = (u16_at(body, 0), Reader::new(&body[2..]));
        for _ in 0..count {
            let BootstrapMethod { method_handle, arguments } = BootstrapMethod::read(&mut reader).ok_or_else(|| {
                FormatError::in_class("Invalid BootstrapMethods num_bootstrap_methods or num_bootstrap_arguments value")
            })?;
            require!(
                self.is(method_handle, Tag::MethodHandle),
                "bootstrap_method_index {method_handle} has bad constant type"
            );
            for index in arguments {
                require!(self.pool.loadable_kind(index).is_some(), "argument_index {index} has bad constant type");
            }
        }
        require!(reader.rest().is_empty(), "Bad length on BootstrapMethods");
        Ok(count)
    }

    fn record(&self, body: &[u8]) -> Outcome {
        let wrong_length = || FormatError::in_class("Record attribute has wrong length");
        let mut reader = Reader::new(body);
        for _ in 0..reader.u16().ok_or_else(wrong_length)? {
            let RecordComponent { name_index, descriptor_index, attributes } =
                RecordComponent::read(&mut reader).ok_or_else(wrong_length)?;
            for (index, role) in [(name_index, "name"), (descriptor_index, "descriptor")] {
                require!(
                    self.is(index, Tag::Utf8),
                    "Invalid constant pool index {index} for {role} in Record attribute"
                );
            }
            self.field_name_and_type(name_index, descriptor_index)?;
            self.attributes(attributes, Place::RecordComponent, |_, _| Ok(()))?;
        }
        if reader.rest().is_empty() { Ok(()) } else { Err(wrong_length()) }
    }
}

fn bad_name(index: u16, place: Place) -> FormatError {
    let text = match place {
        Place::Class => "Attribute name has bad constant pool index",
        Place::Field => "Invalid field attribute index",
        Place::Method => "Invalid method attribute name index",
        Place::Code => "Invalid code attribute name index",
        Place::RecordComponent => "Invalid Record attribute name index",
    };
    FormatError::in_class(format_args!("{text} {index}"))
}

/// The end of the message about a repeated attribute.
fn whose(name: &[u8], place: Place) -> &'static str {
    match place {
        Place::Field => " for field",
        Place::Method if !matches!(name, b"Code" | b"Exceptions" | b"MethodParameters") => " for method",
        Place::RecordComponent => " for Record component",
        _ => "",
    }
}
