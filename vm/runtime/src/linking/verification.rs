//! The verifier's view of the running VM.

use merapi_classfile::{Checks, ClassFile};
use merapi_verifier::{Environment, Error};

use super::members;
use crate::{ClassRef, JavaResult, Thread, Thrown, exceptions, loading};

struct Classes<'t> {
    thread: &'t mut Thread,
    current: ClassRef,
}

impl Environment for Classes<'_> {
    type Class = ClassRef;
    type Error = Thrown;

    fn current(&self) -> ClassRef {
        self.current
    }

    fn load(&mut self, name: &[u8]) -> JavaResult<ClassRef> {
        loading::load(self.thread, self.current.loader(), name)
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

pub(super) fn verify(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    let file = ClassFile::parse(class.bytes(), Checks::Trusted).expect("the class was parsed when it was defined");
    verify_file(thread, class, &file)
}

pub(crate) fn verify_file(thread: &mut Thread, class: ClassRef, file: &ClassFile<'_>) -> JavaResult<()> {
    merapi_verifier::verify(file, &mut Classes { thread, current: class }).map_err(|error| match error {
        Error::Verify(message) => exceptions::throw(thread, "java/lang/VerifyError", message),
        Error::Format(message) => exceptions::throw(thread, "java/lang/ClassFormatError", message),
        Error::Environment(thrown) => thrown,
    })
}
