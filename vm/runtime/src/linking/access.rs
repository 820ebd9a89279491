//! Access control (JVMS 5.4.4).

use merapi_classfile::MethodAccess;

use super::constants;
use super::resolver::{Refusal, Resolution, Resolver};
use crate::loading::{describe, dotted, modules};
use crate::{ClassRef, JavaResult, Thread, exceptions};

const FIRST_VERSION_WITH_NESTS: u16 = 55;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Denial {
    NotPublic,
    NotRead,
    NotExported,
}

/// Whether code in `from` may name the type `to`.
pub fn check_class(from: ClassRef, to: ClassRef) -> Result<(), Denial> {
    let to = to.element();
    if to.is_in_package_of(&from) || to.is_primitive() || from.is_reflection_accessor() {
        Ok(())
    } else if !to.access().is_public() {
        Err(Denial::NotPublic)
    } else if from.module().is(to.module()) || !modules::are_defined() {
        Ok(())
    } else if !from.module().reads(to.module()) {
        Err(Denial::NotRead)
    } else if !to.package().is_exported_to(from.module()) {
        Err(Denial::NotExported)
    } else {
        Ok(())
    }
}

impl Denial {
    /// The explanation, if modules are to blame.
    pub fn module_reason(self, thread: &Thread, from: ClassRef, to: ClassRef) -> Option<String> {
        let to = to.element();
        let (own, other) = (describe::module(thread, from.module()), describe::module(thread, to.module()));
        let reason = match self {
            Self::NotPublic => return None,
            Self::NotRead => format!("{own} does not read {other}"),
            Self::NotExported => format!("{other} does not export {} to {own}", dotted(to.package().name())),
        };
        Some(format!("class {} (in {own}) cannot access class {} (in {other}) because {reason}", *from, *to))
    }

    /// The message of the `IllegalAccessError`.
    pub fn message(self, thread: &Thread, from: ClassRef, to: ClassRef) -> String {
        let to = to.element();
        self.module_reason(thread, from, to).unwrap_or_else(|| {
            format!("failed to access class {} from class {} ({})", *to, *from, describe::places(thread, to, from))
        })
    }
}

/// Whether code in `from` may use a member of `holder` that it found through `named`. Fields and methods share the
/// bits of `access` that matter here.
pub(super) fn may_use_member(
    resolver: &mut Resolver<'_>,
    from: ClassRef,
    named: ClassRef,
    holder: ClassRef,
    access: u16,
) -> Resolution<bool> {
    let access = MethodAccess::from_bits_retain(access);
    if access.is_public() || from == holder || from.is_reflection_accessor() {
        return Ok(true);
    }
    if access.is_private() {
        return Ok(find_nest_host(resolver, from)? == find_nest_host(resolver, holder)?);
    }
    let is_related = || access.is_static() || named.is_subtype_of(from) || from.is_subtype_of(named);
    Ok(from.is_in_package_of(&holder) || access.is_protected() && from.is_subtype_of(holder) && is_related())
}

/// The host of the class's nest. A class whose claim to a nest is not borne out is its own host.
pub fn nest_host(thread: &mut Thread, class: ClassRef) -> JavaResult<ClassRef> {
    Resolver::resolve(thread, |resolver| find_nest_host(resolver, class))
}

fn find_nest_host(resolver: &mut Resolver<'_>, class: ClassRef) -> Resolution<ClassRef> {
    if let Some(host) = class.nest_host.load() {
        return Ok(host);
    }
    let claimed = match claimed_host(class).map(|index| constants::class(resolver, class.version(), index)).transpose()
    {
        Ok(claimed) => claimed,
        Err(Refusal::Thrown(thrown)) => {
            let error = resolver.thread().catch(thrown);
            if exceptions::VIRTUAL_MACHINE_ERROR.is_supertype_of(error.class()) {
                return Err(resolver.thread().throw(error).into());
            }
            None
        }
        Err(refusal) => return Err(refusal),
    };
    Ok(class.nest_host.publish(claimed.filter(|&host| nest_objection(class, host).is_none()).unwrap_or(class)))
}

/// The pool index of the class's `NestHost`.
fn claimed_host(class: ClassRef) -> Option<u16> {
    class.attributes().nest_host(class.pool()).filter(|_| class.major_version() >= FIRST_VERSION_WITH_NESTS)
}

/// Why `class` is not in the nest of `host`.
fn nest_objection(class: ClassRef, host: ClassRef) -> Option<&'static str> {
    if !host.is_in_package_of(&class) {
        return Some("types are in different packages");
    }
    let mut members = host.attributes().nest_members(host.pool());
    let is_listed = host.major_version() >= FIRST_VERSION_WITH_NESTS
        && members.any(|index| host.pool().class_name(index) == class.name());
    (!is_listed).then_some("current type is not listed as a nest member")
}

/// The end of the message for a member that `from` may not use: where the classes are, and any broken claim to a nest.
pub(super) fn denial_details(thread: &Thread, from: ClassRef, holder: ClassRef, is_private: bool) -> String {
    let broken_claim = |class: ClassRef| {
        let index = claimed_host(class).filter(|_| is_private && class.nest_host.load() == Some(class))?;
        let host = class.loader().find_loaded(class.pool().class_name(index))?;
        let [member, claimed] =
            [class, host].map(|it| format!("{} (loader: {})", *it, describe::loader(thread, it.loader())));
        Some(format!("Type {member} is not a nest member of type {claimed}: {}", nest_objection(class, host)?))
    };
    let places = describe::places(thread, from, holder);
    match [holder, from].into_iter().filter_map(broken_claim).collect::<Vec<_>>().join(", ") {
        claims if claims.is_empty() => format!("({places})"),
        claims => format!("({places}), ({claims})"),
    }
}
