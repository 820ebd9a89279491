//! What `java.lang.Class` asks about a class itself.

use merapi_classfile::{ClassAccess, Kind, Reader, mutf8};
use merapi_runtime::known::hidden;
use merapi_runtime::{ClassRef, Handle, JavaResult, Reference, Thread, known, objects, strings};

use super::reflection::members;
use super::{optional_string, string_array};
use crate::entry::Unused;

known! {
    MIRROR = "java/lang/Class" { NAME: Reference = "name" }
    DIRECTIVES = "java/lang/AssertionStatusDirectives" {
        CLASSES: Reference = "classes",
        CLASS_ENABLED: Reference = "classEnabled",
        PACKAGES: Reference = "packages",
        PACKAGE_ENABLED: Reference = "packageEnabled",
        DEFAULT: u8 = "deflt",
    }
}

/// `Class.getName`, which the mirror remembers.
pub(super) fn name_of(thread: &mut Thread, class: ClassRef) -> JavaResult<Handle> {
    let mirror = class.mirror(thread);
    if let Some(name) = mirror.reference(thread, &NAME) {
        return Ok(name);
    }
    let name = strings::interned(thread, &mutf8::from_str(&class.external_name()))?;
    mirror.set_reference(&NAME, name);
    Ok(name)
}

pub(super) fn protection_domain(thread: &Thread, class: ClassRef) -> Option<Handle> {
    class.mirror(thread).reference(thread, hidden::MIRROR_PROTECTION_DOMAIN)
}

exports! {
    fn JVM_InitClassName(thread, class: ClassRef) -> JavaResult<Handle> {
        name_of(thread, class)
    }

    fn JVM_IsInterface(_, class: ClassRef) -> bool {
        ClassAccess::from_bits_retain((class.reflected_flags() >> 16) as u16).is_interface()
    }

    fn JVM_IsArrayClass(_, class: ClassRef) -> bool {
        class.is_array()
    }

    fn JVM_IsPrimitiveClass(_, class: ClassRef) -> bool {
        class.is_primitive()
    }

    fn JVM_IsHiddenClass(_, class: ClassRef) -> bool {
        class.is_hidden()
    }

    fn JVM_GetClassModifiers(_, class: ClassRef) -> i32 {
        class.modifiers().bits().into()
    }

    fn JVM_GetClassAccessFlags(_, class: ClassRef) -> i32 {
        (class.reflected_flags() >> 16) as i32
    }

    /// The minor version above the major one. Types without a class file have the newest.
    fn JVM_GetClassFileVersion(_, class: ClassRef) -> u32 {
        let mut header = Reader::new(if class.is_primitive() { known::OBJECT.get() } else { class }.bytes());
        header.u32().and(header.u32()).unwrap_or_default()
    }

    fn JVM_GetClassInterfaces(thread, class: ClassRef) -> JavaResult<Handle> {
        objects::class_array(thread, class.interfaces())
    }

    fn JVM_GetClassSignature(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        optional_string(thread, members::generic_signature(class.version(), class.attributes()))
    }

    fn JVM_GetClassAnnotations(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        members::attribute_bytes(thread, class.version(), class.attributes(), members::ANNOTATIONS)
    }

    fn JVM_GetClassTypeAnnotations(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        members::attribute_bytes(thread, class.version(), class.attributes(), members::TYPE_ANNOTATIONS)
    }

    fn JVM_GetProtectionDomain(thread, class: ClassRef) -> Option<Handle> {
        protection_domain(thread, class)
    }

    fn JVM_GetClassSigners(thread, mirror: Handle) -> JavaResult<Option<Handle>> {
        mirror.reference(thread, hidden::MIRROR_SIGNERS).map(|signers| objects::clone(thread, signers)).transpose()
    }

    fn JVM_SetClassSigners(thread, class: ClassRef, signers: Option<Handle>) {
        if !class.is_primitive() && !class.is_array() {
            class.mirror(thread).set_reference(hidden::MIRROR_SIGNERS, signers);
        }
    }

    fn JVM_DesiredAssertionStatus(_, _class_class: Unused, class: ClassRef) -> bool {
        let assertions = &merapi_runtime::options().assertions;
        !class.is_primitive() && assertions.enabled(&class.external_name(), class.loader().is_boot())
    }

    fn JVM_AssertionStatusDirectives(thread, _loader_class: Unused) -> JavaResult<Handle> {
        let assertions = &merapi_runtime::options().assertions;
        let class = DIRECTIVES.load(thread)?;
        let directives = objects::new_instance(thread, class)?;
        let lists = [(&assertions.classes, &CLASSES, &CLASS_ENABLED), (&assertions.packages, &PACKAGES, &PACKAGE_ENABLED)];
        for (list, names, settings) in lists {
            directives.set_reference(names, string_array(thread, list.iter().map(|(name, _)| mutf8::from_str(name)))?);
            let enabled: Vec<u8> = list.iter().map(|&(_, is_enabled)| is_enabled.into()).collect();
            directives.set_reference(settings, objects::array_from(thread, Kind::Boolean, &enabled)?);
        }
        directives.write(&DEFAULT, assertions.user_default.into());
        Ok(directives)
    }
}
