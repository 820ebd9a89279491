//! Which names and descriptors are legal. Before version 49, names had to be Java identifiers.

use super::{Checker, Outcome};
use crate::{FormatError, Kind, descriptor};

const MAX_DIMENSIONS: usize = 255;

/// The use to which a `Utf8` entry is put.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    FieldName = 1,
    MethodName = 2,
    FieldDescriptor = 4,
    MethodDescriptor = 8,
    ClassName = 16,
}

const NEVER: u8 = 1;
const SLASH: u8 = 2;
const ANGLE: u8 = 4;

/// Which bytes some names must not hold.
static SPECIAL: [u8; 256] = {
    let mut table = [0; 256];
    (table[b'.' as usize], table[b';' as usize], table[b'[' as usize]) = (NEVER, NEVER, NEVER);
    (table[b'/' as usize], table[b'<' as usize], table[b'>' as usize]) = (SLASH, ANGLE, ANGLE);
    table
};

fn special_bytes(name: &[u8]) -> u8 {
    name.iter().fold(0, |found, &byte| found | SPECIAL[usize::from(byte)])
}

/// Whether `name` is Java identifiers, with single slashes. Every non-ASCII character counts as a letter.
fn is_old_name(name: &[u8]) -> bool {
    !name.first().is_some_and(u8::is_ascii_digit)
        && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'/' | 0x80..))
}

fn is_member_name(name: &[u8], banned: u8, major: u16) -> bool {
    !name.is_empty() && special_bytes(name) & banned == 0 && (major >= 49 || is_old_name(name))
}

/// Whether `name` can name a class other than an array in a file of that version.
pub fn is_class_name(name: &[u8], major: u16) -> bool {
    let doubled_slash =
        name.iter().zip(name.iter().skip(1)).fold(false, |found, (&a, &b)| found | (a == b'/') & (b == b'/'));
    is_member_name(name, NEVER, major) && !doubled_slash && (major < 49 || name[0] != b'/' && !name.ends_with(b"/"))
}

/// Whether `text` is well-formed modified UTF-8. Before version 48, characters could take more bytes than needed.
pub fn is_modified_utf8(mut text: &[u8], major: u16) -> bool {
    if text.iter().fold(0, |high, &byte| high | byte | byte.wrapping_sub(1)) < 0x80 {
        return true;
    }
    loop {
        text = match *text {
            [] => return true,
            [1..=0x7f, ref rest @ ..] => rest,
            [0xc0, 0x80, ref rest @ ..] => rest,
            [a @ 0xc0..=0xdf, 0x80..=0xbf, ref rest @ ..] if a >= 0xc2 || major < 48 => rest,
            [a @ 0xe0..=0xef, b @ 0x80..=0xbf, 0x80..=0xbf, ref rest @ ..] if a > 0xe0 || b >= 0xa0 || major < 48 => {
                rest
            }
            _ => return false,
        };
    }
}

impl Checker<'_> {
    /// What follows the field descriptor that `text` starts with, or `None` if it starts with none.
    fn after_field_type<'t>(&self, text: &'t [u8]) -> Result<Option<&'t [u8]>, FormatError> {
        let dimensions = descriptor::dimensions(text);
        require!(dimensions <= MAX_DIMENSIONS, "Array type descriptor has more than 255 dimensions");
        Ok(match &text[dimensions..] {
            [b'L', rest @ ..] => {
                let Some(end) = memchr::memchr(b';', rest) else { return Ok(None) };
                let is_legal = is_class_name(&rest[..end], self.major);
                require!(
                    is_legal || self.major < 49,
                    "Class name is empty or contains illegal character in descriptor"
                );
                is_legal.then(|| &rest[end + 1..])
            }
            [letter, rest @ ..] if Kind::from_letter(*letter).is_some_and(|kind| kind != Kind::Void) => Some(rest),
            _ => None,
        })
    }

    fn is_field_type(&self, text: &[u8]) -> Result<bool, FormatError> {
        Ok(self.after_field_type(text)?.is_some_and(<[u8]>::is_empty))
    }

    fn is_method_type(&self, text: &[u8]) -> Result<bool, FormatError> {
        let Some(mut rest) = text.strip_prefix(b"(") else { return Ok(false) };
        while let Some(after) = self.after_field_type(rest)? {
            rest = after;
        }
        match rest {
            b")V" => Ok(true),
            [b')', result @ ..] => self.is_field_type(result),
            _ => Ok(false),
        }
    }

    #[inline]
    fn suits(&self, index: u16, role: Role) -> Result<bool, FormatError> {
        let passed = &self.passed[usize::from(index)];
        if passed.get() & role as u8 != 0 {
            return Ok(true);
        }
        let text = self.pool.utf8(index);
        let suits = match role {
            Role::FieldName => is_member_name(text, NEVER | SLASH, self.major),
            Role::MethodName => {
                matches!(text, b"<init>" | b"<clinit>") || is_member_name(text, NEVER | SLASH | ANGLE, self.major)
            }
            Role::FieldDescriptor => self.is_field_type(text)?,
            Role::MethodDescriptor => self.is_method_type(text)?,
            Role::ClassName if text.starts_with(b"[") => self.is_field_type(text)?,
            Role::ClassName => is_class_name(text, self.major),
        };
        passed.set(passed.get() | if suits { role as u8 } else { 0 });
        Ok(suits)
    }

    pub(super) fn class_name(&self, name: u16) -> Outcome {
        require!(self.suits(name, Role::ClassName)?, "Illegal class name \"{}\"", self.text(name));
        Ok(())
    }

    pub(super) fn field_name_and_type(&self, name: u16, descriptor: u16) -> Outcome {
        if !self.suits(name, Role::FieldName)? {
            return Err(self.illegal_name("field", name));
        }
        if !self.suits(descriptor, Role::FieldDescriptor)? {
            return Err(self.illegal_signature("Field", &self.text(name), descriptor));
        }
        Ok(())
    }

    pub(super) fn method_name_and_type(&self, name: u16, descriptor: u16) -> Outcome {
        if !self.suits(name, Role::MethodName)? {
            return Err(self.illegal_name("method", name));
        }
        let suits_name = || match self.pool.utf8(name) {
            b"<clinit>" if self.major >= 51 => self.pool.utf8(descriptor) == b"()V",
            [b'<', ..] => self.pool.utf8(descriptor).ends_with(b")V"),
            _ => true,
        };
        if !self.suits(descriptor, Role::MethodDescriptor)? || !suits_name() {
            return Err(self.illegal_signature("Method", &self.text(name), descriptor));
        }
        Ok(())
    }

    pub(super) fn method_type(&self, descriptor: u16) -> Outcome {
        match self.suits(descriptor, Role::MethodDescriptor)? {
            true => Ok(()),
            false => Err(self.illegal_signature("Method", "", descriptor)),
        }
    }

    fn illegal_name(&self, member: &str, name: u16) -> FormatError {
        FormatError::new(format_args!("Illegal {member} name \"{}\" in class {{class}}", self.text(name)))
    }

    pub(super) fn illegal_signature(&self, member: &str, name: &str, descriptor: u16) -> FormatError {
        let descriptor = self.text(descriptor);
        FormatError::new(format_args!("{member} \"{name}\" in class {{class}} has illegal signature \"{descriptor}\""))
    }
}
