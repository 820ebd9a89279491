//! The fixed address map. Everything but the heap lies below 2 GiB, so that machine code names a class, method, root
//! slot or card with a 32-bit immediate, and so that saved metadata and code can return to the same addresses.

/// A range of addresses that the VM reserves at boot.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub start: usize,
    pub end: usize,
}

impl Region {
    const fn mebibytes(start: usize, end: usize) -> Self {
        Self { start: start << 20, end: end << 20 }
    }

    pub const fn size(self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub const fn contains(self, address: usize) -> bool {
        self.start <= address && address < self.end
    }
}

/// Classes with their virtual tables. A class's address fits the header's class field.
pub const CLASS_SPACE: Region = Region::mebibytes(64, 512);
/// All other class metadata: class bytes, methods, linked constants, profiles.
pub const METASPACE: Region = Region::mebibytes(512, 1152);
/// Root slots, from which generated code loads objects, and their bookkeeping.
pub const ROOT_TABLE: Region = Region::mebibytes(1152, 1272);
/// One byte for each card of the address space: the card of `address` is at `start + (address >> CARD_SHIFT)`.
pub const CARD_TABLE: Region = Region::mebibytes(1272, 1536);
/// Methods' entry stubs. They live and die with their class, so a full code cache never stops class loading.
pub const ENTRY_STUBS: Region = Region::mebibytes(1536, 1600);
/// The most that the code cache can reserve.
pub const CODE_CACHE: Region = Region::mebibytes(1600, 2048);
/// The heap starts here, so that narrow references need no base.
pub const HEAP_START: usize = 2 << 30;
pub const MAX_HEAP_SIZE: usize = 128 << 30;

/// A store of a reference writes [`CARD_DIRTY`] to the card of the slot's own address.
pub const CARD_SHIFT: u32 = 9;
pub const CARD_DIRTY: u8 = 1;
