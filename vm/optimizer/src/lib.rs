//! The optimising compiler of levels 1 and 4: bytecode in, optimised SSA form out.
//!
//! It knows the live VM only through [`Vm`], and nothing of machine code.

#![forbid(unsafe_code)]

/// Declares an enumeration whose values have names for logs, flags and counters.
macro_rules! named {
    ($(#[$meta:meta])* $type:ident { $($(#[$doc:meta])* $value:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum $type { $($(#[$doc])* $value,)* }

        impl $type {
            /// Indexed by `value as usize`.
            pub const ALL: &[Self] = &[$(Self::$value,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$value => $name,)* }
            }
        }
    };
}

mod emit;
pub mod ir;
mod parse;
mod passes;
mod request;
pub mod vm;

pub use passes::compile;
pub use request::{Bailout, Compiled, EscapeDecision, InliningDecision, Level, Options, Pass, Request};
pub use vm::Vm;
