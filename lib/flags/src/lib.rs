//! The flag table, and the VM's options: what `JNI_CreateJavaVM` is given, turned into what the VM acts on.
//!
//! ```
//! use merapi_flags::{Flags, flag};
//! assert_eq!(Flags::default().get(flag::NewRatio), 2);
//! ```

#![forbid(unsafe_code)]

mod compile_commands;
mod console;
mod flags;
mod host;
mod options;
mod print;
mod quota;
mod release;
mod table;
mod value;
mod words;

pub use compile_commands::CompileCommands;
pub use console::{Console, Stop};
pub use flags::{Flag, FlagType, Flags, Origin, SetError};
pub use host::Host;
pub use merapi_log::{self as log, Stream, parse_size};
pub use options::{Agent, Assertions, ExecutionMode, Fate, OptionRecord, Sharing, Source, VmOptions};
pub use release::JdkRelease;
pub use table::{Audience, Effect, FlagId, Spec, flag};
pub use value::{Type, Value};
pub use words::{after, split_at, split_quoted, without_bom};
