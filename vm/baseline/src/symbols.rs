//! Every address outside its own blob that a method's baseline code embeds comes from here or from
//! [`Stubs`](crate::stubs::Stubs). One that is not in the class space must be used as a [`Mem`], so that saved code can
//! be relocated.

use merapi_layout::call::LeafCall;
use merapi_layout::link::Link;
use merapi_layout::meta::Meta;

use crate::assembler::{Mem, Operand};

pub fn metadata<T>(pointer: Meta<T>) -> Operand {
    pointer.address().into()
}

/// A counter, a link or another word that lies in the metaspace.
pub fn metadata_word<T>(word: &T) -> Mem {
    Mem::absolute(u32::try_from(std::ptr::from_ref(word) as usize).expect("metadata lies below 2 GiB"))
}

pub fn link_target(link: Link) -> Operand {
    link.target().into()
}

pub fn root(slot: u32) -> Mem {
    Mem::absolute(slot)
}

pub fn leaf(call: LeafCall) -> Operand {
    (merapi_runtime::calls::leaf(call) as i64).into()
}
