//! Resolving the pool's classes and loadable constants.

use std::sync::atomic::{AtomicU64, Ordering};

use merapi_classfile::{Constant, Kind};
use merapi_heap::roots::{self, Owner};
use merapi_layout::link::{Link, LinkFlags};

use super::failures::{self, Subject};
use super::resolver::{Refusal, Resolution, Resolver};
use super::{access, dynamic};
use crate::known::{self, hidden};
use crate::metadata::Version;
use crate::{Class, ClassRef, Handle, JavaResult, Thread, Value, invoke, objects, strings};

/// The class that `from`'s pool names at `index`.
#[inline]
pub fn resolve_class(thread: &mut Thread, from: impl Into<&'static Version>, index: u16) -> JavaResult<ClassRef> {
    let from = from.into();
    linked_class(from, index).map_or_else(|| Resolver::resolve(thread, |resolver| class(resolver, from, index)), Ok)
}

/// As [`resolve_class`], if that would succeed without loading anything.
pub fn peek_class(thread: &Thread, from: ClassRef, index: u16) -> Option<ClassRef> {
    Resolver::peek(thread, |resolver| class(resolver, from.version(), index))
}

#[inline]
fn linked_class(from: &'static Version, index: u16) -> Option<ClassRef> {
    let link = from.link(index);
    // SAFETY: a class entry's target is a class, which `from`'s loader keeps loaded.
    (link.0 != 0).then(|| unsafe { Class::at(link.target()) })
}

fn subject(from: &Version, index: u16) -> Subject {
    Subject::Constant(from.links.at(index.into()).address())
}

/// Stores a link unless another thread was first, and returns the one that counts.
pub(super) fn publish(place: &AtomicU64, link: Link) -> Link {
    place.compare_exchange(0, link.0, Ordering::AcqRel, Ordering::Acquire).map_or_else(Link, |_| link)
}

pub(super) fn class(resolver: &mut Resolver<'_>, from: &'static Version, index: u16) -> Resolution<ClassRef> {
    if let Some(class) = linked_class(from, index) {
        return Ok(class);
    }
    let class = failures::at_most_once(resolver, from.class(), subject(from, index), |resolver| {
        let name = from.pool().class_name(index);
        // No loader knows a hidden class by the name in its file.
        if name == from.pool().class_name(from.this_index()) {
            return Ok(from.class());
        }
        let class = resolver.load(from.class().loader(), name)?;
        check_package_access(resolver, from.class(), class)?;
        check_access(resolver.thread(), from.class(), class).map(|()| class)
    })?;
    publish(&from.links[usize::from(index)], Link::new(LinkFlags::RESOLVED, 0, class.address()));
    Ok(class)
}

pub(super) fn check_access(thread: &Thread, from: ClassRef, to: ClassRef) -> Resolution<()> {
    access::check_class(from, to).map_err(|denial| Refusal::illegal_access(denial.message(thread, from, to)))
}

fn check_package_access(resolver: &mut Resolver<'_>, from: ClassRef, to: ClassRef) -> Resolution<()> {
    let thread = resolver.thread();
    if let Some(loader) = from.loader().object(thread).filter(|_| has_security_manager(thread))
        && from.mirror(thread).reference(thread, hidden::MIRROR_PROTECTION_DOMAIN).is_some()
    {
        check_package_permission(resolver.running()?, loader, from, to)?;
    }
    Ok(())
}

pub fn has_security_manager(thread: &Thread) -> bool {
    crate::release().has_security_manager
        && known::SYSTEM.get().mirror(thread).reference(thread, &known::SYSTEM_SECURITY).is_some()
}

/// Under a security manager, a class's protection domain needs permission for each package that it gets from `loader`.
pub fn check_package_permission(thread: &mut Thread, loader: Handle, from: ClassRef, to: ClassRef) -> JavaResult<()> {
    let domain = from.mirror(thread).reference(thread, hidden::MIRROR_PROTECTION_DOMAIN);
    let Some(domain) = domain.filter(|_| has_security_manager(thread)) else { return Ok(()) };
    let arguments = [loader.into(), to.element().mirror(thread).into(), domain.into()];
    let descriptor = "(Ljava/lang/Class;Ljava/security/ProtectionDomain;)V";
    invoke::call_named(thread, known::CLASS_LOADER.get(), "checkPackageAccess", descriptor, &arguments).map(drop)
}

/// The link of what `ldc` names.
pub(super) fn loadable(resolver: &mut Resolver<'_>, from: &'static Version, index: u16) -> Resolution<Link> {
    let link = from.link(index);
    if link.0 != 0 {
        return Ok(link);
    }
    let value = match from.pool().get(index) {
        Constant::Class { .. } => return class(resolver, from, index).map(|_| from.link(index)),
        Constant::Integer(value) => Value::Int(value),
        Constant::Float(value) => Value::Float(value),
        Constant::Long(value) => Value::Long(value),
        Constant::Double(value) => Value::Double(value),
        Constant::String { utf8 } => {
            let text = from.pool().utf8(utf8);
            let found = strings::find_interned(resolver.thread(), text);
            found.map_or_else(|| Ok::<_, Refusal>(strings::interned(resolver.running()?, text)?), Ok)?.into()
        }
        _ => failures::at_most_once(resolver, from.class(), subject(from, index), |resolver| {
            Ok(dynamic::constant(resolver.running()?, from, index)?)
        })?,
    };
    let cell = match value {
        Value::Object(object) => {
            roots::add(Owner::Class(from.class().head_pointer()), object.map(Handle::raw)).address()
        }
        primitive => from.class().arena().put(primitive.to_bits()).address(),
    };
    Ok(publish(&from.links[usize::from(index)], Link::new(LinkFlags::RESOLVED, 0, cell)))
}

/// The value of a loadable constant, and its kind.
pub fn load_constant(thread: &mut Thread, from: &'static Version, index: u16) -> JavaResult<(Kind, Value)> {
    if let Constant::Class { .. } = from.pool().get(index) {
        return Ok((Kind::Reference, resolve_class(thread, from, index)?.mirror(thread).into()));
    }
    let cell = Resolver::resolve(thread, |resolver| loadable(resolver, from, index))?.target();
    let kind = from.pool().loadable_kind(index).expect("the constant is loadable");
    // SAFETY: a constant's link names a word that holds its value, which for a reference is a root.
    unsafe {
        let bits = (cell as usize as *const u64).read_volatile();
        Ok((kind, if kind.is_reference() { thread.handle_address(bits).into() } else { Value::primitive(kind, bits) }))
    }
}

/// A loadable constant as a bootstrap method receives it.
pub(super) fn load_boxed(thread: &mut Thread, from: &'static Version, index: u16) -> JavaResult<Option<Handle>> {
    let (kind, value) = load_constant(thread, from, index)?;
    objects::boxed(thread, kind, value)
}
