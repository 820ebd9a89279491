//! Linking and initialisation (JVMS 5.4 and 5.5).

pub mod access;
mod constants;
mod dynamic;
pub(crate) mod failures;
pub mod hierarchy;
mod initialization;
mod instructions;
pub mod members;
mod polymorphic;
mod resolver;
pub mod selection;
pub(crate) mod verification;

pub use constants::{check_package_permission, has_security_manager, load_constant, peek_class, resolve_class};
pub use dynamic::method_type;
pub use initialization::{initialize, link};
pub use instructions::{dispatch_link, peek, resolve};
pub use members::{resolve_field, resolve_method};
pub(crate) use polymorphic::may_make_instance;
pub use selection::select;
