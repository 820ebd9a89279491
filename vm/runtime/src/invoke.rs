//! Calls from Rust into Java.

use merapi_classfile::{Kind, descriptor};
use smallvec::SmallVec;

use crate::{ClassRef, Handle, JavaResult, MethodRef, Thread, exceptions, hooks, linking, objects};

/// An argument or result. Types narrower than `int` are `Int`s.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Object(Option<Handle>),
    Void,
}

impl Value {
    /// The value as a register holds it. A reference is valid until the next safepoint.
    #[inline]
    pub fn to_bits(self) -> u64 {
        match self {
            Self::Int(value) => value as u64,
            Self::Long(value) => value as u64,
            Self::Float(value) => value.to_bits().into(),
            Self::Double(value) => value.to_bits(),
            Self::Object(object) => object.map_or(0, |object| object.raw().address() as u64),
            Self::Void => 0,
        }
    }

    /// A primitive from the low bits of a word.
    #[inline]
    pub fn primitive(kind: Kind, bits: u64) -> Self {
        match kind {
            Kind::Boolean => Self::Int((bits as u8).into()),
            Kind::Byte => Self::Int((bits as i8).into()),
            Kind::Char => Self::Int((bits as u16).into()),
            Kind::Short => Self::Int((bits as i16).into()),
            Kind::Int => Self::Int(bits as i32),
            Kind::Long => Self::Long(bits as i64),
            Kind::Float => Self::Float(f32::from_bits(bits as u32)),
            Kind::Double => Self::Double(f64::from_bits(bits)),
            Kind::Void => Self::Void,
            Kind::Reference => unreachable!("a reference is no primitive"),
        }
    }

    #[inline]
    pub fn object(self) -> Option<Handle> {
        let Self::Object(object) = self else { unreachable!("{self:?} is no reference") };
        object
    }

    #[inline]
    pub fn int(self) -> i32 {
        let Self::Int(value) = self else { unreachable!("{self:?} is no int") };
        value
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Int, i32 => Int, i64 => Long, f32 => Float, f64 => Double, Handle => Object, Option<Handle> => Object);

/// Calls exactly `method`, of a linked class. The receiver, if any, is the first argument. No exception may be pending.
#[inline]
pub fn call(thread: &mut Thread, method: MethodRef, arguments: &[Value]) -> JavaResult<Value> {
    debug_assert_eq!(method.argument_kinds().count(), arguments.len(), "arguments of {}", *method);
    debug_assert!(method.class().is_linked() && thread.check_exception().is_ok(), "calling {}", *method);
    thread.check_stack()?;
    let bits = hooks::executor().call(thread, method, arguments);
    thread.check_exception()?;
    Ok(match method.result_kind() {
        // SAFETY: nothing has collected since the method returned it.
        Kind::Reference => Value::Object(unsafe { thread.handle_address(bits) }),
        kind => Value::primitive(kind, bits),
    })
}

/// Calls what the first argument's class selects for `method`.
pub fn call_virtual(thread: &mut Thread, method: MethodRef, arguments: &[Value]) -> JavaResult<Value> {
    let Some(receiver) = arguments[0].object() else { return Err(exceptions::null_pointer(thread)) };
    let selected = linking::select(thread, receiver.class(), method)?;
    call(thread, selected, arguments)
}

/// A method that `class` declares or inherits from a superclass.
pub fn method_named(thread: &mut Thread, class: ClassRef, name: &str, descriptor: &str) -> JavaResult<MethodRef> {
    let (name, signature) = (name.as_bytes(), descriptor.as_bytes());
    let searched = if name == b"<init>" { 1 } else { usize::MAX };
    class.ancestry().take(searched).find_map(|class| class.declared_method(name, signature)).ok_or_else(|| {
        let message = format!("'{}'", descriptor::external_method(class.name(), name, signature));
        exceptions::throw(thread, "java/lang/NoSuchMethodError", message)
    })
}

/// Calls a static method, or an instance method without dispatch, after initialising `class`.
pub fn call_named(
    thread: &mut Thread,
    class: ClassRef,
    name: &str,
    descriptor: &str,
    arguments: &[Value],
) -> JavaResult<Value> {
    linking::initialize(thread, class)?;
    let method = method_named(thread, class, name, descriptor)?;
    call(thread, method, arguments)
}

pub fn call_virtual_named(
    thread: &mut Thread,
    class: ClassRef,
    name: &str,
    descriptor: &str,
    arguments: &[Value],
) -> JavaResult<Value> {
    let method = method_named(thread, class, name, descriptor)?;
    call_virtual(thread, method, arguments)
}

/// `new class(arguments)`
pub fn construct(thread: &mut Thread, class: ClassRef, descriptor: &str, arguments: &[Value]) -> JavaResult<Handle> {
    let constructor = method_named(thread, class, "<init>", descriptor)?;
    let object = objects::new_instance(thread, class)?;
    let all: SmallVec<Value, 8> = std::iter::once(object.into()).chain(arguments.iter().copied()).collect();
    call(thread, constructor, &all)?;
    Ok(object)
}
