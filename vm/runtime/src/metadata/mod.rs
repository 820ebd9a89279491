//! Classes, methods and fields, as plain data in the metaspace.

mod body;
mod class;
mod field;
pub mod metaspace;
mod method;
mod name;
mod version;

pub use body::{Body, BodyRef};
pub(crate) use class::ClassFlags;
pub use class::{Class, ClassRef};
pub use field::{Field, FieldRef};
pub use method::{Annotations, Method, MethodRef};
pub(crate) use name::{Name, signature_hash};
pub use version::Version;

/// Gives a metadata type that starts with a head the conversions between pointers to the two.
macro_rules! starts_with_head {
    ($type:ident, $head:ident) => {
        const _: () = assert!(std::mem::offset_of!($type, head) == 0);

        impl $type {
            #[inline]
            pub fn from_head(head: Meta<$head>) -> Meta<Self> {
                // SAFETY: in a running VM every head starts one of these.
                unsafe { head.cast() }
            }

            /// # Safety
            /// `address` came from a pointer to this type whose class is still loaded.
            #[inline]
            pub unsafe fn at(address: u32) -> Meta<Self> {
                // SAFETY: the caller's contract.
                unsafe { Meta::from_address(address).unwrap_unchecked() }
            }

            #[inline]
            pub fn pointer(&self) -> Meta<Self> {
                // SAFETY: these exist only in the metaspace.
                unsafe { Self::at(std::ptr::from_ref(self) as usize as u32) }
            }

            #[inline]
            pub fn head_pointer(&self) -> Meta<$head> {
                // SAFETY: the head comes first.
                unsafe { self.pointer().cast() }
            }
        }
    };
}
use starts_with_head;
