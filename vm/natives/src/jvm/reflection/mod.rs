//! The VM's side of `java.lang.reflect`.

mod arrays;
mod calls;
mod constant_pool;
pub(crate) mod members;
mod records;
pub(crate) mod stable_pool;

pub(crate) use members::{field_object, field_of, method_object, method_of};

use merapi_classfile::Kind;
use merapi_runtime::{Handle, JavaResult, Thread, Value, exceptions, objects};

use super::{ILLEGAL_ARGUMENT, illegal_argument};

const TYPE_MISMATCH: &str = "argument type mismatch";

/// A primitive after an identity or widening conversion (JLS 5.1.2).
fn widened(thread: &mut Thread, (from, value): (Kind, Value), to: Kind) -> JavaResult<Value> {
    Ok(match (value, to) {
        _ if from == to => value,
        _ if from == Kind::Boolean => return Err(illegal_argument(thread, TYPE_MISMATCH)),
        (Value::Int(_), Kind::Short) if from == Kind::Byte => value,
        (Value::Int(_), Kind::Int) => value,
        (Value::Int(value), Kind::Long) => Value::Long(value.into()),
        (Value::Int(value), Kind::Float) => Value::Float(value as f32),
        (Value::Int(value), Kind::Double) => Value::Double(value.into()),
        (Value::Long(value), Kind::Float) => Value::Float(value as f32),
        (Value::Long(value), Kind::Double) => Value::Double(value as f64),
        (Value::Float(value), Kind::Double) => Value::Double(value.into()),
        _ => return Err(illegal_argument(thread, TYPE_MISMATCH)),
    })
}

/// What a box holds, as a primitive of kind `to`.
fn unboxed_as(thread: &mut Thread, object: Option<Handle>, to: Kind) -> JavaResult<Value> {
    let object = object.ok_or_else(|| exceptions::throw_plain(thread, ILLEGAL_ARGUMENT))?;
    let primitive = objects::unboxed(object).ok_or_else(|| illegal_argument(thread, TYPE_MISMATCH))?;
    widened(thread, primitive, to)
}
