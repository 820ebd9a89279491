//! Resolving a `MemberName` as the instruction of its reference kind would.

use merapi_classfile::{InvokeKind, MethodAccess, ReferenceKind};
use merapi_runtime::linking::members::{self, MemberQuery};
use merapi_runtime::loading::constraints;
use merapi_runtime::{
    ClassRef, Handle, JavaResult, MethodRef, Reference, Thread, exceptions, known, linking, mirror, strings,
};

use super::generated;
use super::member_name::{self, Use};

known! { METHOD_TYPE = "java/lang/invoke/MethodType" { RESULT: Reference = "rtype", PARAMETERS: Reference = "ptypes" } }

/// The mode of `publicLookup`, whose class is a stand-in that must not constrain any loader.
const UNCONDITIONAL: i32 = 0x20;

fn has_polymorphic_methods(class: ClassRef) -> bool {
    known::METHOD_HANDLE.is_supertype_of(class) || known::VAR_HANDLE.is_supertype_of(class)
}

/// Whether this declares a signature-polymorphic method, for which the library makes an invoker instead.
pub(super) fn is_linked_by_library(method: MethodRef) -> bool {
    method.access().contains(MethodAccess::NATIVE | MethodAccess::VARARGS) && has_polymorphic_methods(method.class())
}

/// The descriptor of a member's type: a `MethodType`, a `Class`, or a descriptor already.
pub(crate) fn descriptor_of(thread: &Thread, of_type: Handle) -> Option<Vec<u8>> {
    if known::CLASS.is(of_type.class()) {
        return Some(mirror::class_of(of_type).descriptor());
    }
    if !METHOD_TYPE.is(of_type.class()) {
        return known::STRING.is(of_type.class()).then(|| strings::to_modified_utf8(of_type.get(thread)));
    }
    let classes = classes_of(thread, of_type)?;
    let (result, parameters) = classes.split_last()?;
    let mut descriptor = Vec::with_capacity(128);
    descriptor.push(b'(');
    parameters.iter().for_each(|class| descriptor.extend(class.descriptor()));
    descriptor.push(b')');
    descriptor.extend(result.descriptor());
    Some(descriptor)
}

/// A `MethodType`'s parameters, and last its result.
pub(super) fn classes_of(thread: &Thread, method_type: Handle) -> Option<Vec<ClassRef>> {
    let parameters = method_type.reference(thread, &PARAMETERS)?;
    let mirrors = (0..parameters.length()).map(|index| parameters.element(thread, index));
    mirrors.chain([method_type.reference(thread, &RESULT)]).map(|mirror| mirror.map(mirror::class_of)).collect()
}

/// A speculative resolution gives null where another would throw.
pub(super) fn resolve(
    thread: &mut Thread,
    member: Handle,
    caller: Option<ClassRef>,
    lookup_modes: i32,
    is_speculative: bool,
) -> JavaResult<Option<Handle>> {
    if member_name::is_resolved(member) {
        return Ok(Some(member));
    }
    let class = member.reference(thread, &member_name::CLASS).map(mirror::class_of);
    let name = member.get(thread).reference(&member_name::NAME).map(strings::to_modified_utf8);
    let descriptor = member.reference(thread, &member_name::TYPE).and_then(|of_type| descriptor_of(thread, of_type));
    let (Some(kind), Some(class), Some(name), Some(descriptor)) =
        (member_name::kind_of(member), class, name, descriptor)
    else {
        return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", "nothing to resolve"));
    };
    let class = if class.is_array() { known::OBJECT.get() } else { class };
    let mut query = MemberQuery {
        from: caller.filter(|_| lookup_modes & UNCONDITIONAL == 0),
        class,
        name: &name,
        descriptor: &descriptor,
    };
    // The library guesses at many pregenerated lambda forms, and an error for each miss would be slow.
    let is_plain_method = !kind.is_field() && !has_polymorphic_methods(class);
    if is_speculative && is_plain_method && members::look_up_method(class, &name, &descriptor).is_none() {
        let Some(class) = generated::form(thread, class, &name, &descriptor)? else { return Ok(None) };
        query = MemberQuery { from: None, class, ..query };
    }
    let resolved = match kind {
        ReferenceKind::GetField | ReferenceKind::GetStatic => field(thread, member, query, Use::Get),
        ReferenceKind::PutField | ReferenceKind::PutStatic => field(thread, member, query, Use::Put),
        ReferenceKind::InvokeStatic => method(thread, member, query, InvokeKind::Static),
        ReferenceKind::InvokeVirtual => method(thread, member, query, InvokeKind::Virtual),
        ReferenceKind::InvokeInterface => method(thread, member, query, InvokeKind::Interface),
        ReferenceKind::InvokeSpecial | ReferenceKind::NewInvokeSpecial => {
            method(thread, member, query, InvokeKind::Special)
        }
    };
    match resolved {
        Err(_) if is_speculative => {
            thread.take_exception();
            Ok(None)
        }
        resolved => resolved.map(|()| Some(member)),
    }
}

/// The library checks access to fields itself.
fn field(thread: &mut Thread, member: Handle, query: MemberQuery<'_>, wanted: Use) -> JavaResult<()> {
    let field = members::resolve_field(thread, MemberQuery { from: None, ..query })?;
    if query
        .from
        .is_some_and(|from| constraints::impose(field.descriptor(), from.loader(), field.class().loader()).is_err())
    {
        members::resolve_field(thread, query)?;
    }
    linking::link(thread, query.class)?;
    member_name::set_field(thread, member, field, wanted);
    Ok(())
}

fn method(thread: &mut Thread, member: Handle, query: MemberQuery<'_>, kind: InvokeKind) -> JavaResult<()> {
    let is_resolvable = !query.class.is_primitive() && query.name != b"<clinit>";
    let method = is_resolvable.then(|| members::resolve_method(thread, query, kind)).transpose()?;
    let Some(method) = method.filter(|&method| !is_linked_by_library(method)) else {
        return Err(exceptions::throw(thread, "java/lang/NoSuchMethodError", "method resolution failed"));
    };
    linking::link(thread, query.class)?;
    match kind {
        InvokeKind::Special => member_name::set_exact_method(thread, member, method),
        _ => member_name::set_dispatched_method(thread, member, query.class, method),
    }
    Ok(())
}
