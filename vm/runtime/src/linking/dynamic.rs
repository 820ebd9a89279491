//! What the library links for the VM: method types and handles, dynamic constants, call sites, and calls of
//! signature-polymorphic methods.

use merapi_classfile::{Constant, DynamicRef, InvokeKind, Kind, MethodDescriptor, ReferenceKind, Tag};
use merapi_heap::roots::{self, Owner};
use merapi_layout::link::{Link, LinkFlags};

use super::constants::{self, resolve_class};
use super::members::{self, MemberQuery};
use super::resolver::Resolver;
use crate::known::{self, hidden};
use crate::metadata::Version;
use crate::{
    ClassRef, Handle, JavaResult, Method, Thread, Value, exceptions, invoke, loading, mirror, objects, strings,
};

fn ask_library(thread: &mut Thread, name: &str, descriptor: &str, arguments: &[Value]) -> JavaResult<Option<Handle>> {
    let natives = known::METHOD_HANDLE_NATIVES.load(thread)?;
    invoke::call_named(thread, natives, name, descriptor, arguments).map(Value::object)
}

/// The mirror of a type that `from` names and may use.
fn accessible_type(thread: &mut Thread, from: ClassRef, descriptor: &[u8]) -> JavaResult<Handle> {
    let class = loading::load_type(thread, from, descriptor)?;
    constants::check_access(thread, from, class).map_err(|refusal| refusal.throw(thread))?;
    Ok(class.mirror(thread))
}

/// The `MethodType` of a descriptor, as `from` sees it.
pub fn method_type(thread: &mut Thread, from: ClassRef, descriptor: &[u8]) -> JavaResult<Option<Handle>> {
    let signature = MethodDescriptor::new(descriptor);
    let parameters: Vec<_> = signature.parameters().collect();
    let parameters = objects::array_mapped(thread, known::CLASS.get(), parameters, |thread, it| {
        accessible_type(thread, from, it).map(Some)
    })?;
    let result = accessible_type(thread, from, signature.return_type())?;
    let descriptor = "(Ljava/lang/Class;[Ljava/lang/Class;)Ljava/lang/invoke/MethodType;";
    ask_library(thread, "findMethodHandleType", descriptor, &[result.into(), parameters.into()])
}

/// A `MethodType` for a method descriptor, and a `Class` for a field descriptor.
fn type_of(thread: &mut Thread, from: ClassRef, descriptor: &[u8]) -> JavaResult<Option<Handle>> {
    if descriptor.starts_with(b"(") {
        method_type(thread, from, descriptor)
    } else {
        accessible_type(thread, from, descriptor).map(Some)
    }
}

/// The value of a method type, method handle or dynamic constant.
pub(super) fn constant(thread: &mut Thread, from: &'static Version, index: u16) -> JavaResult<Value> {
    // A dynamic constant may be among its own arguments.
    thread.check_stack()?;
    let pool = from.pool();
    match pool.get(index) {
        Constant::MethodType { descriptor } => {
            method_type(thread, from.class(), pool.utf8(descriptor)).map(Value::from)
        }
        Constant::MethodHandle { kind, member } => method_handle(thread, from, kind, member).map(Value::from),
        _ => {
            let descriptor = &bootstrap_descriptor(")Ljava/lang/Object;");
            let arguments = bootstrap_arguments(thread, from, index)?;
            let object = ask_library(thread, "linkDynamicConstant", descriptor, &arguments)?;
            if Kind::of(pool.descriptor(index)).is_reference() {
                return Ok(object.into());
            }
            let value = object.and_then(objects::unboxed).map(|(_, value)| value);
            value.ok_or_else(|| exceptions::throw(thread, "java/lang/InternalError", "primitive is not properly boxed"))
        }
    }
}

fn method_handle(
    thread: &mut Thread,
    version: &'static Version,
    kind: ReferenceKind,
    member: u16,
) -> JavaResult<Option<Handle>> {
    let (from, member) = (version.class(), version.pool().member_ref(member));
    let class = resolve_class(thread, version, member.class_index)?;
    if !kind.is_field() && class.is_interface() != (member.tag == Tag::InterfaceMethodRef) {
        let query = MemberQuery { from: Some(from), class, name: member.name, descriptor: member.descriptor };
        Resolver::resolve(thread, |resolver| {
            members::method(resolver, query, InvokeKind::Static, !class.is_interface())
        })?;
    }
    let arguments = member_arguments(thread, from, kind, class, member.name, member.descriptor)?;
    let descriptor =
        "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;)Ljava/lang/invoke/MethodHandle;";
    ask_library(thread, "linkMethodHandleConstant", descriptor, &arguments)
}

fn member_arguments(
    thread: &mut Thread,
    from: ClassRef,
    kind: ReferenceKind,
    class: ClassRef,
    name: &[u8],
    descriptor: &[u8],
) -> JavaResult<Vec<Value>> {
    let (name, of_type) = (strings::interned(thread, name)?, type_of(thread, from, descriptor)?);
    Ok(vec![from.mirror(thread).into(), (kind as i32).into(), class.mirror(thread).into(), name.into(), of_type.into()])
}

/// The arguments that `linkCallSite` and `linkDynamicConstant` start with.
fn bootstrap_arguments(thread: &mut Thread, from: &'static Version, index: u16) -> JavaResult<Vec<Value>> {
    let pool = from.pool();
    let DynamicRef { bootstrap, name, descriptor } = pool.dynamic_ref(index);
    let bootstrap = from.attributes().bootstrap_methods(pool).nth(bootstrap.into()).expect("the class was checked");
    let method = constants::load_boxed(thread, from, bootstrap.method_handle)?;
    let (name, of_type) = (strings::interned(thread, name)?, type_of(thread, from.class(), descriptor)?);
    let statics = (bootstrap.arguments.len() > 0).then(|| {
        objects::array_mapped(thread, known::OBJECT.get(), bootstrap.arguments, |thread, it| {
            constants::load_boxed(thread, from, it)
        })
    });
    let statics = statics.transpose()?;
    let mut arguments =
        vec![from.class().mirror(thread).into(), method.into(), name.into(), of_type.into(), statics.into()];
    if crate::release().linking_takes_pool_index {
        arguments.insert(1, i32::from(index).into());
    }
    Ok(arguments)
}

/// The descriptor that starts with those arguments.
fn bootstrap_descriptor(rest: &str) -> String {
    const OBJECT: &str = "Ljava/lang/Object;";
    let index = if crate::release().linking_takes_pool_index { "I" } else { "" };
    ["(", OBJECT, index, OBJECT, OBJECT, OBJECT, OBJECT, rest].concat()
}

pub(super) fn call_site(thread: &mut Thread, from: &'static Version, index: u16) -> JavaResult<Link> {
    let descriptor = &bootstrap_descriptor("[Ljava/lang/Object;)Ljava/lang/invoke/MemberName;");
    let arguments = bootstrap_arguments(thread, from, index)?;
    adapter(thread, from.class(), "linkCallSite", descriptor, arguments)
}

/// Links a call of `invokeExact`, `invoke` or an access mode of `VarHandle`.
pub(super) fn polymorphic_call(
    thread: &mut Thread,
    from: ClassRef,
    holder: ClassRef,
    name: &[u8],
    descriptor: &[u8],
) -> JavaResult<Link> {
    let arguments = member_arguments(thread, from, ReferenceKind::InvokeVirtual, holder, name, descriptor)?;
    let descriptor = "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;[Ljava/lang/Object;)Ljava/lang/invoke/MemberName;";
    adapter(thread, from, "linkMethod", descriptor, arguments)
}

fn adapter(
    thread: &mut Thread,
    from: ClassRef,
    name: &str,
    descriptor: &str,
    mut arguments: Vec<Value>,
) -> JavaResult<Link> {
    let appendix = objects::new_array_of(thread, known::OBJECT.get(), 1)?;
    arguments.push(appendix.into());
    let member = ask_library(thread, name, descriptor, &arguments)?.expect("the library throws if it cannot link");
    // SAFETY: the library returns a resolved method, whose class the member keeps loaded.
    let method = unsafe { Method::at(member.read(hidden::MEMBER_NAME_MEMBER)) };
    super::initialize(thread, method.class())?;
    mirror::keep_loaded(from, method.class());
    // A call that uses all 255 slots has no room for an appendix, and gets an adapter of its own instead.
    let Some(appendix) = appendix.element(thread, 0) else {
        return Ok(Link::new(LinkFlags::RESOLVED, 0, method.address()));
    };
    let root = roots::add(Owner::Class(from.head_pointer()), Some(appendix.raw()));
    Ok(Link::new(LinkFlags::RESOLVED | LinkFlags::APPENDIX, roots::index_of(root), method.address()))
}
