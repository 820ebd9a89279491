//! The result of resolving a constant pool entry, a call site or a `MemberName`, in one word.

use bitflags::bitflags;

bitflags! {
    /// The lowest byte of a [`Link`]. An instruction may use a link only if the bit for its use is set.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct LinkFlags: u8 {
        /// A class (`new`, `checkcast`, `ldc` and the like), any other constant, or a call site.
        const RESOLVED = 1;
        /// The bits for all uses. A link gains them one by one.
        const USES = 0xf;

        const GET_FIELD = 1;
        const PUT_FIELD = 1 << 1;
        const GET_STATIC = 1 << 2;
        const PUT_STATIC = 1 << 3;
        const VOLATILE = 1 << 4;

        /// `invokevirtual` for a `Methodref`, `invokeinterface` for an `InterfaceMethodref`.
        const INVOKE_DISPATCHED = 1;
        const INVOKE_SPECIAL = 1 << 1;
        const INVOKE_STATIC = 1 << 2;
        /// A dispatched call goes through the receiver's virtual table, at the byte offset in the operand.
        const VIRTUAL_TABLE = 1 << 4;
        /// A dispatched call goes through the receiver's interface table, and the target is a `Selector`.
        /// Always so for `invokeinterface`. With neither table the target is called directly.
        const INTERFACE_TABLE = 1 << 5;
        /// The call passes one more argument: the object in root slot number `operand`. The target is then a static
        /// method of an initialised class that takes the receiver, if any, as its first argument.
        const APPENDIX = 1 << 6;
    }
}

/// Flags in bits 0 to 7, an operand in bits 8 to 31 and a metadata address in the upper word. Zero is unresolved.
///
/// | Entry | Operand | Target |
/// | --- | --- | --- |
/// | class | | the class |
/// | other loadable constant | | an 8-byte cell with the value: a root slot for a reference |
/// | field | offset in the instance, or in the holder's mirror | the holder |
/// | method, call site | see [`LinkFlags`] | the method or selector |
///
/// Resolution never initialises a class: static accesses check the holder's state themselves.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[repr(transparent)]
pub struct Link(pub u64);

impl Link {
    pub const OPERAND_SHIFT: u32 = 8;
    pub const TARGET_OFFSET: u32 = 4;

    #[inline]
    pub fn new(flags: LinkFlags, operand: u32, target: u32) -> Self {
        debug_assert!(operand < 1 << 24);
        Self(u64::from(flags.bits()) | u64::from(operand << Self::OPERAND_SHIFT) | u64::from(target) << 32)
    }

    #[inline]
    pub fn flags(self) -> LinkFlags {
        LinkFlags::from_bits_retain(self.0 as u8)
    }

    #[inline]
    pub fn operand(self) -> u32 {
        self.0 as u32 >> Self::OPERAND_SHIFT
    }

    #[inline]
    pub fn target(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The address of the root slot that holds the appendix.
    pub fn appendix_address(self) -> u32 {
        crate::address_map::ROOT_TABLE.start as u32 + 8 * self.operand()
    }
}
