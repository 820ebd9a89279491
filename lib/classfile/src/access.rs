//! Access flags. Bits that the specification does not define are dropped on reading.

use bitflags::bitflags;

bitflags! {
    /// Flags of a class, or of an `InnerClasses` entry.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct ClassAccess: u16 {
        const PUBLIC = 0x0001;
        const PRIVATE = 0x0002;
        const PROTECTED = 0x0004;
        const STATIC = 0x0008;
        const FINAL = 0x0010;
        const SUPER = 0x0020;
        const INTERFACE = 0x0200;
        const ABSTRACT = 0x0400;
        const SYNTHETIC = 0x1000;
        const ANNOTATION = 0x2000;
        const ENUM = 0x4000;
        const MODULE = 0x8000;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct FieldAccess: u16 {
        const PUBLIC = 0x0001;
        const PRIVATE = 0x0002;
        const PROTECTED = 0x0004;
        const STATIC = 0x0008;
        const FINAL = 0x0010;
        const VOLATILE = 0x0040;
        const TRANSIENT = 0x0080;
        const SYNTHETIC = 0x1000;
        const ENUM = 0x4000;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct MethodAccess: u16 {
        const PUBLIC = 0x0001;
        const PRIVATE = 0x0002;
        const PROTECTED = 0x0004;
        const STATIC = 0x0008;
        const FINAL = 0x0010;
        const SYNCHRONIZED = 0x0020;
        const BRIDGE = 0x0040;
        const VARARGS = 0x0080;
        const NATIVE = 0x0100;
        const ABSTRACT = 0x0400;
        const STRICT = 0x0800;
        const SYNTHETIC = 0x1000;
    }
}

macro_rules! predicates {
    ($access:ty { $($name:ident: $flag:ident),* }) => {
        impl $access {
            $(#[inline]
            pub const fn $name(self) -> bool {
                self.contains(Self::$flag)
            })*
        }
    };
}

predicates!(ClassAccess { is_public: PUBLIC, is_final: FINAL, is_interface: INTERFACE, is_abstract: ABSTRACT });
predicates!(FieldAccess {
    is_public: PUBLIC,
    is_private: PRIVATE,
    is_protected: PROTECTED,
    is_static: STATIC,
    is_final: FINAL,
    is_volatile: VOLATILE
});
predicates!(MethodAccess {
    is_public: PUBLIC,
    is_private: PRIVATE,
    is_protected: PROTECTED,
    is_static: STATIC,
    is_final: FINAL,
    is_synchronized: SYNCHRONIZED,
    is_varargs: VARARGS,
    is_native: NATIVE,
    is_abstract: ABSTRACT
});

impl ClassAccess {
    /// Reads a class's flags, allowing for what compilers wrote at that major version.
    pub(crate) fn read(bits: u16, major: u16) -> Self {
        let mut access = Self::from_bits_truncate(bits);
        if major < 53 {
            access.remove(Self::MODULE);
        }
        if major < 50 && access.is_interface() {
            access.insert(Self::ABSTRACT);
        }
        access
    }
}
