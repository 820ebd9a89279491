//! A `MemberName`: a symbolic reference, into which the VM writes what it resolves to.

use merapi_classfile::ReferenceKind;
use merapi_layout::link::{Link, LinkFlags};
use merapi_layout::meta::Meta;
use merapi_runtime::known::hidden;
use merapi_runtime::loading::arrays;
use merapi_runtime::metadata::Annotations;
use merapi_runtime::{
    ClassRef, FieldRef, Handle, JavaResult, MethodRef, Reference, Thread, exceptions, known, linking, strings,
};

known! {
    pub(super) MEMBER_NAME = "java/lang/invoke/MemberName" {
        CLASS: Reference = "clazz",
        NAME: Reference = "name",
        TYPE: Reference = "type",
        FLAGS: i32 = "flags",
    }
}

const IS_METHOD: i32 = 1 << 16;
const IS_CONSTRUCTOR: i32 = 1 << 17;
const IS_FIELD: i32 = 1 << 18;
const CALLER_SENSITIVE: i32 = 1 << 20;
const TRUSTED_FINAL: i32 = 1 << 21;
const KIND_SHIFT: u32 = 24;

#[derive(Clone, Copy)]
pub(super) enum Use {
    Get,
    Put,
}

pub(super) fn kind_of(member: Handle) -> Option<ReferenceKind> {
    ReferenceKind::from_number((member.read(&FLAGS) >> KIND_SHIFT) as u8 & 0xf)
}

pub(super) fn dispatches(member: Handle) -> bool {
    matches!(kind_of(member), Some(ReferenceKind::InvokeVirtual | ReferenceKind::InvokeInterface))
}

pub(super) fn is_resolved(member: Handle) -> bool {
    member.read(hidden::MEMBER_NAME_MEMBER) != 0
}

pub(crate) fn method_of(member: Handle) -> Option<MethodRef> {
    let address = if member.read(&FLAGS) & IS_FIELD == 0 { member.read(hidden::MEMBER_NAME_MEMBER) } else { 0 };
    // SAFETY: the flags say what the word is, and the member's class keeps that loaded.
    unsafe { Meta::from_address(address) }
}

pub(super) fn field_of(member: Handle) -> Option<FieldRef> {
    let address = if member.read(&FLAGS) & IS_FIELD != 0 { member.read(hidden::MEMBER_NAME_MEMBER) } else { 0 };
    // SAFETY: the flags say what the word is, and the member's class keeps that loaded.
    unsafe { Meta::from_address(address) }
}

fn set(thread: &Thread, member: Handle, class: ClassRef, kind: ReferenceKind, flags: i32, address: u32, link: Link) {
    member.set_reference(&CLASS, class.mirror(thread));
    member.write(&FLAGS, flags | (kind as i32) << KIND_SHIFT);
    member.write(hidden::MEMBER_NAME_LINK, link.0);
    member.write(hidden::MEMBER_NAME_MEMBER, address);
}

pub(super) fn set_field(thread: &Thread, member: Handle, field: FieldRef, wanted: Use) {
    let (kind, uses) = match (wanted, field.is_static()) {
        (Use::Get, false) => (ReferenceKind::GetField, LinkFlags::GET_FIELD),
        (Use::Get, true) => (ReferenceKind::GetStatic, LinkFlags::GET_STATIC),
        (Use::Put, false) => (ReferenceKind::PutField, LinkFlags::PUT_FIELD),
        (Use::Put, true) => (ReferenceKind::PutStatic, LinkFlags::PUT_STATIC),
    };
    let flags = i32::from(field.access().bits()) | IS_FIELD | if field.is_trusted_final() { TRUSTED_FINAL } else { 0 };
    let link = Link::new(uses, field.offset(), field.class().address());
    set(thread, member, field.class(), kind, flags, field.address(), link);
}

pub(crate) fn flags_of(method: MethodRef) -> i32 {
    let sort = if method.is_constructor() { IS_CONSTRUCTOR } else { IS_METHOD };
    let sensitivity = if method.annotations().contains(Annotations::CALLER_SENSITIVE) { CALLER_SENSITIVE } else { 0 };
    i32::from(method.access().bits()) | sort | sensitivity
}

/// Makes the member stand for calls of this very method.
pub(crate) fn set_exact_method(thread: &Thread, member: Handle, method: MethodRef) {
    let (kind, uses) = match method.is_static() {
        true => (ReferenceKind::InvokeStatic, LinkFlags::INVOKE_STATIC),
        false => (ReferenceKind::InvokeSpecial, LinkFlags::INVOKE_SPECIAL),
    };
    set(thread, member, method.class(), kind, flags_of(method), method.address(), Link::new(uses, 0, method.address()));
}

/// Makes the member stand for ordinary calls of `method`, which was found through `named`.
pub(super) fn set_dispatched_method(thread: &Thread, member: Handle, named: ClassRef, method: MethodRef) {
    if method.is_statically_bound() {
        return set_exact_method(thread, member, method);
    }
    // To the library, what a class inherits from an interface is a virtual method of that class.
    let class = if method.class().is_interface() && !named.is_interface() { named } else { method.class() };
    let kind = if class.is_interface() { ReferenceKind::InvokeInterface } else { ReferenceKind::InvokeVirtual };
    set(thread, member, class, kind, flags_of(method), method.address(), linking::dispatch_link(class, method));
}

/// Fills in a resolved member's name and type, where they are missing. The library parses a descriptor itself.
pub(super) fn expand(thread: &mut Thread, member: Handle) -> JavaResult<()> {
    let (name, descriptor, primitive) = match (method_of(member), field_of(member)) {
        (Some(method), _) => (method.name(), method.descriptor(), None),
        (_, Some(field)) => (field.name(), field.descriptor(), Some(field.kind()).filter(|kind| !kind.is_reference())),
        _ => return Err(exceptions::throw(thread, "java/lang/InternalError", "nothing to expand")),
    };
    if member.reference(thread, &NAME).is_none() {
        member.set_reference(&NAME, strings::interned(thread, name)?);
    }
    if member.reference(thread, &TYPE).is_none() {
        let mirror = primitive.map(|kind| arrays::primitive(kind).mirror(thread));
        member.set_reference(&TYPE, mirror.map_or_else(|| strings::from_modified_utf8(thread, descriptor), Ok)?);
    }
    Ok(())
}
