//! How classes relate to each other: inner classes, nests and permitted subclasses.

use merapi_runtime::linking::{self, access};
use merapi_runtime::{ClassRef, Handle, JavaResult, Thread, exceptions, objects};

use super::{object_array, optional_interned, optional_string};

const FIRST_VERSION_WITH_ENCLOSING_METHODS: u16 = 49;
const FIRST_VERSION_WITH_NESTS: u16 = 55;
const FIRST_VERSION_WITH_SEALED_CLASSES: u16 = 61;

/// Throws unless `outer` lists `inner` as its member.
fn check_membership(thread: &mut Thread, outer: ClassRef, inner: ClassRef) -> JavaResult<()> {
    let pool = outer.pool();
    let is_listed = outer.attributes().inner_classes(pool).any(|entry| {
        outer.is_named_at(entry.outer_class) && pool.try_class_name(entry.inner_class) == Some(inner.name())
    });
    if is_listed {
        return Ok(());
    }
    let message = format!("{} and {} disagree on InnerClasses attribute", *outer, *inner);
    Err(exceptions::throw(thread, "java/lang/IncompatibleClassChangeError", message))
}

/// The classes at `indices` of the class's pool, without those that cannot be resolved.
fn resolvable(thread: &mut Thread, class: ClassRef, indices: impl Iterator<Item = u16>) -> JavaResult<Vec<ClassRef>> {
    let (version, mut resolved) = (class.version(), Vec::new());
    for index in indices {
        match linking::resolve_class(thread, version, index) {
            Ok(other) if other.is_array() => {}
            Ok(other) => resolved.push(other),
            Err(thrown) => {
                let error = thread.catch(thrown);
                if exceptions::VIRTUAL_MACHINE_ERROR.is_supertype_of(error.class()) {
                    return Err(thread.throw(error));
                }
            }
        }
    }
    Ok(resolved)
}

exports! {
    fn JVM_GetDeclaredClasses(thread, class: ClassRef) -> JavaResult<Handle> {
        let (version, entries) = (class.version(), class.attributes().inner_classes(class.pool()));
        let members = entries.filter(|entry| entry.inner_class != 0 && class.is_named_at(entry.outer_class));
        let members = Vec::from_iter(members).into_iter().map(|entry| linking::resolve_class(thread, version, entry.inner_class));
        let members = members.collect::<JavaResult<Vec<_>>>()?;
        objects::class_array(thread, &members)
    }

    fn JVM_GetDeclaringClass(thread, class: ClassRef) -> JavaResult<Option<ClassRef>> {
        let Some(entry) = class.inner_class_entry().filter(|entry| entry.outer_class != 0) else { return Ok(None) };
        let outer = linking::resolve_class(thread, class, entry.outer_class)?;
        check_membership(thread, outer, class)?;
        Ok(Some(outer))
    }

    fn JVM_GetSimpleBinaryName(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        optional_interned(thread, class.inner_class_entry().and_then(|entry| class.pool().try_utf8(entry.name_index)))
    }

    /// The enclosing class, and the enclosing method's name and descriptor.
    fn JVM_GetEnclosingMethodInfo(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        let pool = class.pool();
        let enclosing = class.attributes().enclosing_method(pool);
        let Some(enclosing) = enclosing.filter(|_| class.major_version() >= FIRST_VERSION_WITH_ENCLOSING_METHODS) else {
            return Ok(None);
        };
        let outer = linking::resolve_class(thread, class, enclosing.class)?.mirror(thread);
        let (name, descriptor) = (enclosing.name_and_type != 0).then(|| pool.name_and_type(enclosing.name_and_type)).unzip();
        let parts = [Some(outer), optional_string(thread, name)?, optional_string(thread, descriptor)?];
        object_array(thread, &parts).map(Some)
    }

    fn JVM_GetNestHost(thread, class: ClassRef) -> JavaResult<ClassRef> {
        access::nest_host(thread, class)
    }

    fn JVM_AreNestMates(thread, first: ClassRef, second: ClassRef) -> JavaResult<bool> {
        Ok(access::nest_host(thread, first)? == access::nest_host(thread, second)?)
    }

    fn JVM_GetNestMembers(thread, class: ClassRef) -> JavaResult<Handle> {
        let host = access::nest_host(thread, class)?;
        let listed = host.attributes().nest_members(host.pool()).filter(|_| host.major_version() >= FIRST_VERSION_WITH_NESTS);
        let mut members = vec![host];
        for member in resolvable(thread, host, listed)? {
            if access::nest_host(thread, member)? == host {
                members.push(member);
            }
        }
        objects::class_array(thread, &members)
    }

    fn JVM_GetPermittedSubclasses(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        let listed = class.attributes().permitted_subclasses(class.pool());
        let Some(listed) = listed.filter(|_| class.major_version() >= FIRST_VERSION_WITH_SEALED_CLASSES) else {
            return Ok(None);
        };
        let permitted = resolvable(thread, class, listed)?;
        objects::class_array(thread, &permitted).map(Some)
    }
}
