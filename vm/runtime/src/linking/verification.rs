//! The verifier's view of the running VM.

use merapi_classfile::{Checks, ClassFile};
use merapi_verifier::{Environment, Error};
use rustc_hash::FxHashSet;

use super::members;
use crate::loading::archive;
use crate::{ClassRef, JavaResult, Thread, Thrown, exceptions, loading};

struct Classes<'t> {
    thread: &'t mut Thread,
    current: ClassRef,
    loaded: Vec<ClassRef>,
}

impl Environment for Classes<'_> {
    type Class = ClassRef;
    type Error = Thrown;

    fn current(&self) -> ClassRef {
        self.current
    }

    fn load(&mut self, name: &[u8]) -> JavaResult<ClassRef> {
        loading::load(self.thread, self.current.loader(), name).inspect(|&class| self.loaded.push(class))
    }

    fn has_name(&self, class: ClassRef, name: &[u8]) -> bool {
        class.pool().class_name(class.this_index()) == name
    }

    fn super_class(&self, class: ClassRef) -> Option<ClassRef> {
        class.superclass()
    }

    fn is_interface(&self, class: ClassRef) -> bool {
        class.is_interface()
    }

    fn is_protected_elsewhere(&self, class: ClassRef, name: &[u8], descriptor: &[u8]) -> bool {
        let holder = if descriptor.starts_with(b"(") {
            let method = class.ancestry().find_map(|class| class.declared_method(name, descriptor));
            method.filter(|method| method.access().is_protected()).map(|method| method.class())
        } else {
            let field = members::look_up_field(class, name, descriptor);
            field.filter(|field| field.access().is_protected()).map(|field| field.class())
        };
        holder.is_some_and(|holder| !holder.is_in_package_of(&self.current))
    }
}

/// Loads what the verifier loaded when it accepted this class in an earlier run, for as long as that is the same.
fn verified_before(thread: &mut Thread, class: ClassRef) -> JavaResult<bool> {
    let earlier = archive::get().and_then(|archive| archive.verification(class.key()));
    let Some(earlier) = earlier else { return Ok(false) };
    for (name, key) in earlier {
        if loading::load(thread, class.loader(), name)?.key() != key {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn verify(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    if verified_before(thread, class)? {
        return Ok(());
    }
    let file = ClassFile::parse(class.bytes(), Checks::Trusted).expect("the class was parsed when it was defined");
    let mut loaded = verify_file(thread, class, &file)?;
    if let Some(archive) = archive::get() {
        let mut seen = FxHashSet::default();
        loaded.retain(|&class| seen.insert(class));
        archive.verified(class.key(), loaded.iter().map(|class| (class.name().into(), class.key())).collect());
    }
    Ok(())
}

/// Returns the classes that the verifier loaded.
pub(crate) fn verify_file(thread: &mut Thread, class: ClassRef, file: &ClassFile<'_>) -> JavaResult<Vec<ClassRef>> {
    let mut classes = Classes { thread, current: class, loaded: Vec::new() };
    let verdict = merapi_verifier::verify(file, &mut classes);
    let Classes { thread, loaded, .. } = classes;
    verdict.map(|()| loaded).map_err(|error| match error {
        Error::Verify(message) => exceptions::throw(thread, "java/lang/VerifyError", message),
        Error::Format(message) => exceptions::throw(thread, "java/lang/ClassFormatError", message),
        Error::Environment(thrown) => thrown,
    })
}
