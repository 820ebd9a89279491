//! All in this crate that names an x86-64 register or instruction.

pub(crate) mod aes;
pub(crate) mod listing;
pub(crate) mod stubs;
