//! The format checks of JVMS 4.8, with HotSpot's messages and its leniency towards old files.

/// Returns "… in class file Name" unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::FormatError::in_class(format_args!($($message)+)));
        }
    };
}

mod attributes;
mod code;
mod constants;
mod members;
pub mod names;

use std::cell::Cell;
use std::hash::Hash;

use crate::{ClassAccess, ClassFile, ConstantPool, FormatError, Tag, mutf8};

type Outcome = Result<(), FormatError>;

const OBJECT: &[u8] = b"java/lang/Object";

struct Checker<'c> {
    class: &'c ClassFile<'c>,
    pool: ConstantPool<'c>,
    major: u16,
    /// For each `Utf8` entry, the roles in which it has passed; most are used many times.
    passed: Vec<Cell<u8>>,
}

pub(crate) fn class(class: &ClassFile<'_>) -> Outcome {
    let passed = vec![Cell::new(0); class.pool_offsets.len()];
    let checker = Checker { class, pool: class.pool(), major: class.version.major, passed };
    checker.constants()?;
    checker.class_access(class.access)?;
    checker.supertypes()?;
    checker.fields()?;
    checker.methods()?;
    checker.class_attributes()
}

/// Some key that occurs twice.
fn duplicate<Key: Hash + Eq>(mut keys: impl ExactSizeIterator<Item = Key>) -> Option<Key> {
    if keys.len() < 2 {
        return None;
    }
    let mut seen = rustc_hash::FxHashSet::with_capacity_and_hasher(keys.len(), Default::default());
    keys.find_map(|key| seen.replace(key))
}

impl Checker<'_> {
    #[inline]
    fn is(&self, index: u16, tag: Tag) -> bool {
        self.pool.tag(index) == tag
    }

    fn text(&self, index: u16) -> std::borrow::Cow<'_, str> {
        mutf8::to_string(self.pool.utf8(index))
    }

    fn class_access(&self, access: ClassAccess) -> Outcome {
        if access.contains(ClassAccess::MODULE) {
            let error = FormatError::new("{class} is not a class because access_flag ACC_MODULE is set");
            return Err(error.thrown_as("java/lang/NoClassDefFoundError"));
        }
        let not_since_5 =
            if access.is_interface() { ClassAccess::SUPER | ClassAccess::ENUM } else { ClassAccess::ANNOTATION };
        if access.is_abstract() && access.is_final()
            || access.is_interface() && !access.is_abstract()
            || self.major >= 49 && access.intersects(not_since_5)
        {
            return Err(FormatError::new(format_args!(
                "Illegal class modifiers in class {{class}}: {:#X}",
                access.bits()
            )));
        }
        Ok(())
    }

    fn supertypes(&self) -> Outcome {
        let ClassFile { this_class, super_class, .. } = *self.class;
        require!(self.is(this_class, Tag::Class), "Invalid this class index {this_class} in constant pool");
        let is_array = |index| self.pool.class_name(index).starts_with(b"[");
        require!(!is_array(this_class), "Bad class name");
        let is_object = self.class.name() == OBJECT;
        if super_class != 0 || !is_object {
            require!(self.is(super_class, Tag::Class), "Invalid superclass index {super_class}");
            require!(!is_array(super_class), "Bad superclass name");
        }
        for index in self.class.interfaces() {
            require!(self.is(index, Tag::Class), "Interface name has bad constant pool index {index}");
            require!(!is_array(index), "Bad interface name");
            require!(!is_object, "java.lang.Object cannot implement an interface");
        }
        if let Some(name) = duplicate(self.class.interfaces().map(|index| self.pool.class_name(index))) {
            return Err(FormatError::in_class(format_args!("Duplicate interface name \"{}\"", mutf8::to_string(name))));
        }
        require!(
            !self.class.access.is_interface() || self.class.super_name() == Some(OBJECT),
            "Interfaces must have java.lang.Object as superclass"
        );
        Ok(())
    }
}
