//! Reads class files and analyses their bytecode.
//!
//! Nothing is copied: names are modified UTF-8 slices of the class's bytes, and every view can be rebuilt from plain
//! data. Indices in a class's structure are checked by [`Checks::Full`], and those in its bytecode by the verifier.

#![forbid(unsafe_code)]

mod access;
pub mod analysis;
pub mod annotations;
pub mod attributes;
mod check;
mod class;
mod code;
pub mod descriptor;
mod error;
mod instruction;
pub mod mutf8;
pub mod opcode;
mod pool;
mod reader;

pub use access::{ClassAccess, FieldAccess, MethodAccess};
pub use attributes::{Attribute, Attributes};
pub use check::names::{is_class_name, is_modified_utf8};
pub use class::{Checks, ClassFile, Field, Member, Method, Version};
pub use code::{Code, Handler, LineNumber, LocalVariable};
pub use descriptor::{Kind, MethodDescriptor};
pub use error::FormatError;
pub use instruction::{
    BinaryOp, Comparison, Condition, Instruction, Instructions, InvokeKind, Literal, StackOp, Switch,
};
pub use pool::{Constant, ConstantPool, DynamicRef, MemberRef, ReferenceKind, Tag};
pub use reader::{Indices, Reader};
