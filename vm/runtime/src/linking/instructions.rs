//! Resolving what an instruction names, into the [`Link`] that generated code reads.

use std::sync::atomic::Ordering;

use merapi_classfile::{Instruction, InvokeKind, MemberRef, Tag, mutf8};
use merapi_layout::link::{Link, LinkFlags};

use super::failures::{self, Subject};
use super::members::{self, MemberQuery};
use super::resolver::{Refusal, Resolution, Resolver};
use super::{constants, dynamic, polymorphic, selection};
use crate::metadata::{ClassFlags, Version};
use crate::{BodyRef, ClassRef, FieldRef, JavaResult, Method, MethodRef, Thread};

/// From this class-file version on, only initialisers may store to final fields.
const STRICT_FINALS_VERSION: u16 = 53;

/// Resolves what the instruction at `bci` names. A link is stored for next time unless other instructions that share
/// its pool entry need another.
pub fn resolve(thread: &mut Thread, body: BodyRef, bci: u32) -> JavaResult<Link> {
    Resolver::resolve(thread, |resolver| instruction(resolver, body, bci))
}

/// As [`resolve`], if that would succeed without loading, allocating or running anything.
pub fn peek(thread: &Thread, body: BodyRef, bci: u32) -> Option<Link> {
    Resolver::peek(thread, |resolver| instruction(resolver, body, bci))
}

fn instruction(resolver: &mut Resolver<'_>, body: BodyRef, bci: u32) -> Resolution<Link> {
    use Instruction::*;
    let from = body.version();
    match body.instruction_at(bci) {
        Ldc(index)
        | Ldc2(index)
        | New(index)
        | NewReferenceArray(index)
        | NewMultiArray(index, _)
        | CheckCast(index)
        | InstanceOf(index) => constants::loadable(resolver, from, index),
        GetField(index) => field(resolver, body, index, LinkFlags::GET_FIELD),
        PutField(index) => field(resolver, body, index, LinkFlags::PUT_FIELD),
        GetStatic(index) => field(resolver, body, index, LinkFlags::GET_STATIC),
        PutStatic(index) => field(resolver, body, index, LinkFlags::PUT_STATIC),
        Invoke(InvokeKind::Dynamic, index) => call_site(resolver, body, bci, index),
        Invoke(kind, index) => method(resolver, from, index, kind),
        _ => unreachable!("the instruction at {bci} of {} names nothing", *body.method()),
    }
}

fn query(
    resolver: &mut Resolver<'_>,
    from: &'static Version,
    member: MemberRef<'static>,
) -> Resolution<MemberQuery<'static>> {
    let class = constants::class(resolver, from, member.class_index)?;
    Ok(MemberQuery { from: Some(from.class()), class, name: member.name, descriptor: member.descriptor })
}

/// Adds `link`'s uses to the entry, unless that has another target: generated code may read the halves separately.
fn merge(from: &Version, index: u16, link: Link) {
    let merged = |old: u64| (old == 0 || Link(old).target() == link.target()).then_some(old | link.0);
    let _ = from.links[usize::from(index)].try_update(Ordering::AcqRel, Ordering::Acquire, merged);
}

fn field(resolver: &mut Resolver<'_>, body: BodyRef, index: u16, wanted: LinkFlags) -> Resolution<Link> {
    let (from, own_class) = (body.version(), body.class());
    if from.link(index).flags().contains(wanted) {
        return Ok(from.link(index));
    }
    let query = query(resolver, from, from.pool().member_ref(index))?;
    let field = members::field(resolver, query)?;
    let (get, put, staticness) = match field.is_static() {
        true => (LinkFlags::GET_STATIC, LinkFlags::PUT_STATIC, "static"),
        false => (LinkFlags::GET_FIELD, LinkFlags::PUT_FIELD, "non-static"),
    };
    let shown = || format!("{}.{}", *query.class, mutf8::to_string(query.name));
    if !(get | put).contains(wanted) {
        let expected = if field.is_static() { "non-static" } else { "static" };
        return Err(Refusal::incompatible(format!("Expected {expected} field {}", shown())));
    }
    let volatility = if field.access().is_volatile() { LinkFlags::VOLATILE } else { LinkFlags::empty() };
    let link = |uses| Link::new(uses | volatility, field.offset(), field.class().address());
    let mut shared_uses = get | put;
    if field.access().is_final() && !own_class.is_reflection_accessor() {
        let is_strict = from.major() >= STRICT_FINALS_VERSION;
        let (own, initializer) = (body.method().name(), initializer_of(field));
        if wanted == put && (field.class() != own_class || is_strict && own != initializer) {
            let culprit = match field.class() == own_class {
                true => format!(
                    "method ({}) than the initializer method {} ",
                    mutf8::to_string(own),
                    mutf8::to_string(initializer)
                ),
                false => format!("class ({}) than the field's declaring class", *own_class),
            };
            let message =
                format!("Update to {staticness} final field {} attempted from a different {culprit}", shown());
            return Err(Refusal::illegal_access(message));
        }
        if wanted == get || is_strict && breaks_finals(from) {
            shared_uses = get;
        }
    }
    merge(from, index, link(shared_uses));
    Ok(link(shared_uses | wanted))
}

fn initializer_of(field: FieldRef) -> &'static [u8] {
    if field.is_static() { b"<clinit>" } else { b"<init>" }
}

/// Whether some method stores to one of the class's final fields without being its initialiser. No compiler writes
/// that, but in a class that does, no link may let every instruction store.
fn breaks_finals(version: &Version) -> bool {
    let (class, pool) = (version.class(), version.pool());
    let is_final = |index, method: &Method| {
        let member = pool.member_ref(index);
        let field = class.declared_field(member.name, member.descriptor);
        field.is_some_and(|field| field.access().is_final() && method.name() != initializer_of(field))
    };
    let stores_to_final = |method: &Method| {
        let mut instructions =
            version.method_attributes(method).code(pool).into_iter().flat_map(|code| code.instructions());
        instructions.any(|(_, it)| matches!(it, Instruction::PutField(index) | Instruction::PutStatic(index) if is_final(index, method)))
    };
    const UNKNOWN: u8 = 0;
    const BROKEN: u8 = 1;
    const KEPT: u8 = 2;
    if version.finals.load(Ordering::Relaxed) == UNKNOWN {
        let is_broken =
            class.flags.contains(ClassFlags::VERIFIED_ON_LINKING) && class.methods().iter().any(stores_to_final);
        version.finals.store(if is_broken { BROKEN } else { KEPT }, Ordering::Relaxed);
    }
    version.finals.load(Ordering::Relaxed) == BROKEN
}

/// The link for a dispatched call of `method` that names `class`.
pub fn dispatch_link(class: ClassRef, method: MethodRef) -> Link {
    let uses = LinkFlags::INVOKE_DISPATCHED;
    if class.is_interface() || method.class().is_interface() {
        let interface = if class.is_interface() { class } else { method.class() };
        return Link::new(uses | LinkFlags::INTERFACE_TABLE, 0, selection::selector(interface, method).address());
    }
    match method.vtable_offset().filter(|_| !method.is_statically_bound() && !class.access().is_final()) {
        Some(offset) => Link::new(uses | LinkFlags::VIRTUAL_TABLE, offset, method.address()),
        None => {
            Link::new(uses, 0, method.vtable_index().map_or(method, |index| class.vtable()[index as usize]).address())
        }
    }
}

fn method(resolver: &mut Resolver<'_>, from: &'static Version, index: u16, kind: InvokeKind) -> Resolution<Link> {
    let wanted = match kind {
        InvokeKind::Static => LinkFlags::INVOKE_STATIC,
        InvokeKind::Special => LinkFlags::INVOKE_SPECIAL,
        _ => LinkFlags::INVOKE_DISPATCHED,
    };
    if from.link(index).flags().contains(wanted) {
        return Ok(from.link(index));
    }
    let member = from.pool().member_ref(index);
    let query = query(resolver, from, member)?;
    let method = members::method(resolver, query, kind, member.tag == Tag::InterfaceMethodRef)?;
    if kind == InvokeKind::Virtual && polymorphic::needs_adapter(method) {
        let link = dynamic::polymorphic_call(
            resolver.running()?,
            from.class(),
            method.class(),
            member.name,
            member.descriptor,
        )?;
        return Ok(constants::publish(&from.links[usize::from(index)], link));
    }
    let link = match kind {
        InvokeKind::Static | InvokeKind::Special => Link::new(wanted, 0, method.address()),
        _ => dispatch_link(query.class, method),
    };
    merge(from, index, link);
    Ok(link)
}

fn call_site(resolver: &mut Resolver<'_>, body: BodyRef, bci: u32, index: u16) -> Resolution<Link> {
    let place = &body.head.call_sites.get()[body.call_site_index(bci)];
    match place.load(Ordering::Acquire) {
        0 => failures::at_most_once(resolver, body.class(), Subject::CallSite(body, bci), |resolver| {
            Ok(constants::publish(place, dynamic::call_site(resolver.running()?, body.version(), index)?))
        }),
        word => Ok(Link(word)),
    }
}
