//! Resolving fields and methods (JVMS 5.4.3.2 to 5.4.3.4).

use merapi_classfile::{InvokeKind, MethodAccess, descriptor, mutf8};

use super::resolver::{Refusal, Resolution, Resolver};
use super::{access, polymorphic, selection};
use crate::loading::{constraints, describe, dotted};
use crate::metadata::signature_hash;
use crate::{ClassRef, FieldRef, JavaResult, MethodRef, Thread, known};

/// A symbolic reference to a member, whose class has been resolved.
#[derive(Clone, Copy)]
pub struct MemberQuery<'a> {
    /// The class whose access is checked, and whose loader is constrained. Without one there are no checks.
    pub from: Option<ClassRef>,
    pub class: ClassRef,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
}

/// The field that the class declares or inherits.
pub fn look_up_field(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<FieldRef> {
    class.ancestry().find_map(|class| {
        let mut interfaces = class.interfaces().iter().flat_map(|interface| interface.all_interfaces());
        class.declared_field(name, descriptor).or_else(|| interfaces.find_map(|it| it.declared_field(name, descriptor)))
    })
}

/// The method that the class or interface declares or inherits.
pub fn look_up_method(class: ClassRef, name: &[u8], descriptor: &[u8]) -> Option<MethodRef> {
    let hash = signature_hash(name, descriptor);
    let declared = class.ancestry().find_map(|holder| {
        let method = holder.declared_method_by_hash(hash, name, descriptor)?;
        // An interface inherits only Object's public instance methods.
        let is_inherited =
            holder == class || !class.is_interface() || method.access().is_public() && !method.is_static();
        is_inherited.then_some(method)
    });
    declared.or_else(|| {
        let candidates = selection::maximally_specific(class, name, descriptor);
        candidates.iter().find(|method| !method.access().is_abstract()).or(candidates.first()).copied()
    })
}

/// Resolves a field, static or not.
pub fn resolve_field(thread: &mut Thread, query: MemberQuery<'_>) -> JavaResult<FieldRef> {
    Resolver::resolve(thread, |resolver| field(resolver, query))
}

/// Resolves a method for a call of `kind`. For `Special` the result is the method to call. `invokeBasic` and `linkTo*`
/// give the method for the erased descriptor, and other signature-polymorphic methods their native declaration.
pub fn resolve_method(thread: &mut Thread, query: MemberQuery<'_>, kind: InvokeKind) -> JavaResult<MethodRef> {
    Resolver::resolve(thread, |resolver| method(resolver, query, kind, query.class.is_interface()))
}

fn visibility(access: MethodAccess) -> &'static str {
    match access {
        _ if access.is_private() => "private ",
        _ if access.is_protected() => "protected ",
        _ => "",
    }
}

pub(super) fn field(resolver: &mut Resolver<'_>, query: MemberQuery<'_>) -> Resolution<FieldRef> {
    let MemberQuery { from, class, name, descriptor } = query;
    let shown = || mutf8::to_string(name);
    let field = look_up_field(class, name, descriptor);
    let missing = || match crate::release().describes_missing_fields {
        true => format!(
            "Class {} does not have member field '{} {}'",
            *class,
            descriptor::external_type(descriptor),
            shown()
        ),
        false => shown().into_owned(),
    };
    let field = field.ok_or_else(|| Refusal::Error("java/lang/NoSuchFieldError", missing()))?;
    let (Some(from), holder) = (from, field.class()) else { return Ok(field) };
    if !access::may_use_member(resolver, from, class, holder, field.access().bits())? {
        let visibility = visibility(MethodAccess::from_bits_retain(field.access().bits()));
        let places = access::denial_details(resolver.thread(), from, holder, field.access().is_private());
        let message = format!("class {} tried to access {visibility}field {}.{} {places}", *from, *holder, shown());
        return Err(Refusal::illegal_access(message));
    }
    constraints::impose(descriptor, from.loader(), holder.loader()).map_err(|disputed| {
        let thread = resolver.thread();
        let message = format!(
            "loader constraint violation: when resolving field \"{}\" of type {disputed}, the class loader {} of the current \
             class, {}, and the class loader {} for the field's defining {}, {}, have different Class objects for type \
             {disputed} ({}; {})",
            shown(),
            describe::loader(thread, from.loader()),
            *from,
            describe::loader(thread, holder.loader()),
            describe::kind(holder),
            *holder,
            describe::place_with_parent(thread, from),
            describe::place_with_parent(thread, holder),
            disputed = dotted(disputed),
        );
        Refusal::Error("java/lang/LinkageError", message)
    })?;
    Ok(field)
}

pub(super) fn method(
    resolver: &mut Resolver<'_>,
    query: MemberQuery<'_>,
    kind: InvokeKind,
    names_interface: bool,
) -> Resolution<MethodRef> {
    let MemberQuery { from, class, name, descriptor } = query;
    let shown = || format!("'{}'", descriptor::external_method(class.name(), name, descriptor));
    if class.is_interface() != names_interface || kind == InvokeKind::Virtual && names_interface {
        return Err(Refusal::incompatible(match (kind, class.is_interface()) {
            (InvokeKind::Virtual, true) => format!("Found interface {}, but class was expected", *class),
            (_, true) => format!("Method {} must be InterfaceMethodref constant", shown()),
            (InvokeKind::Interface, false) => format!("Found class {}, but interface was expected", *class),
            (_, false) => format!("Method {} must be Methodref constant", shown()),
        }));
    }
    if kind == InvokeKind::Interface && !names_interface {
        return Err(Refusal::incompatible(format!("Found class {}, but interface was expected", *class)));
    }
    let found = polymorphic::look_up(class, name, descriptor).or_else(|| look_up_method(class, name, descriptor));
    let method = found.ok_or_else(|| Refusal::Error("java/lang/NoSuchMethodError", shown()))?;
    if let Some(from) = from {
        check_use(resolver, from, query, method)?;
    }
    let expected = match kind {
        InvokeKind::Static if !method.is_static() => "Expected static",
        InvokeKind::Virtual if method.is_static() => "Expecting non-static",
        InvokeKind::Special | InvokeKind::Interface if method.is_static() => "Expected instance not static",
        InvokeKind::Special => return select_special(from, class, method),
        _ => return Ok(method),
    };
    Err(Refusal::incompatible(format!("{expected} method '{}'", method.external_name())))
}

fn check_use(resolver: &mut Resolver<'_>, from: ClassRef, query: MemberQuery<'_>, method: MethodRef) -> Resolution<()> {
    let holder = method.class();
    let is_array_clone = query.class.is_array() && query.name == b"clone";
    if !is_array_clone && !access::may_use_member(resolver, from, query.class, holder, method.access().bits())? {
        let visibility = visibility(method.access());
        let places = access::denial_details(resolver.thread(), from, holder, method.access().is_private());
        let abstractness = if method.access().is_abstract() { "abstract " } else { "" };
        return Err(Refusal::illegal_access(format!(
            "class {} tried to access {abstractness}{visibility}method '{}' {places}",
            *from,
            method.external_name()
        )));
    }
    constraints::impose(method.descriptor(), from.loader(), holder.loader()).map_err(|disputed| {
        let thread = resolver.thread();
        let message = format!(
            "loader constraint violation: when resolving {}method '{}' the class loader {} of the current class, {}, and the \
             class loader {} for the method's defining class, {}, have different Class objects for the type {} used in the \
             signature ({}; {})",
            if query.class.is_interface() { "interface " } else { "" },
            descriptor::external_method(query.class.name(), query.name, query.descriptor),
            describe::loader(thread, from.loader()),
            mutf8::to_string(from.name()),
            describe::loader(thread, holder.loader()),
            mutf8::to_string(holder.name()),
            mutf8::to_string(disputed),
            describe::place_with_parent(thread, from),
            describe::place_with_parent(thread, holder),
        );
        Refusal::Error("java/lang/LinkageError", message)
    })
}

/// What `invokespecial` calls.
fn select_special(from: Option<ClassRef>, named: ClassRef, resolved: MethodRef) -> Resolution<MethodRef> {
    let (name, descriptor) = (resolved.name(), resolved.descriptor());
    if resolved.is_constructor() {
        let missing = || {
            let message =
                format!("{}: method 'void <init>({})' not found", *named, descriptor::external_parameters(descriptor));
            Refusal::Error("java/lang/NoSuchMethodError", message)
        };
        return Some(resolved).filter(|it| it.class() == named).ok_or_else(missing);
    }
    let mut start = named;
    if let Some(from) = from.filter(|&from| from != named && !from.is_reflection_accessor()) {
        if named.is_interface() && !from.interfaces().contains(&named) {
            return Err(Refusal::incompatible(format!(
                "Interface method reference: '{}', is in an indirect superinterface of {}",
                descriptor::external_method(named.name(), name, descriptor),
                *from
            )));
        }
        if !named.is_interface() && from.is_subtype_of(named) {
            start = from.superclass().unwrap_or(known::OBJECT.get());
        }
    }
    let selected = if start == named { resolved } else { look_up_method(start, name, descriptor).unwrap_or(resolved) };
    if selected.is_static() {
        return Err(Refusal::incompatible(format!("Expecting non-static method '{}'", selected.external_name())));
    }
    if selected.class().is_interface() && selected.class() != start {
        selection::default_method(start, name, descriptor).map_err(Refusal::incompatible)?;
    }
    if selected.access().is_abstract() {
        let message = format!("'{}'", descriptor::external_method(named.name(), name, descriptor));
        return Err(Refusal::Error("java/lang/AbstractMethodError", message));
    }
    Ok(selected)
}
