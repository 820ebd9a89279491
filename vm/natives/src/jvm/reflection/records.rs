//! The components of records.

use merapi_classfile::attributes::RecordComponent;
use merapi_runtime::metadata::Version;
use merapi_runtime::{ClassRef, Handle, JavaResult, Reference, Thread, known, linking, loading, objects, strings};

use super::members::{self, attribute_bytes, generic_signature};
use crate::jvm::optional_string;

const FIRST_VERSION_WITH_RECORDS: u16 = 60;

known! {
    COMPONENT = "java/lang/reflect/RecordComponent" {
        CLASS: Reference = "clazz",
        NAME: Reference = "name",
        TYPE: Reference = "type",
        ACCESSOR: Reference = "accessor",
        SIGNATURE: Reference = "signature",
        ANNOTATIONS: Reference = "annotations",
        TYPE_ANNOTATIONS: Reference = "typeAnnotations",
    }
}

fn components(class: ClassRef) -> Option<impl Iterator<Item = RecordComponent<'static>>> {
    (class.major_version() >= FIRST_VERSION_WITH_RECORDS).then(|| class.attributes().record(class.pool()))?
}

fn reflect(
    thread: &mut Thread,
    version: &'static Version,
    component: RecordComponent<'_>,
) -> JavaResult<Option<Handle>> {
    let RecordComponent { name_index, descriptor_index, attributes } = component;
    let (class, name, descriptor) =
        (version.class(), version.pool().utf8(name_index), version.pool().utf8(descriptor_index));
    let object = objects::new_instance(thread, COMPONENT.get())?;
    object.set_reference(&CLASS, class.mirror(thread));
    object.set_reference(&NAME, strings::interned(thread, name)?);
    object.set_reference(&TYPE, loading::load_type(thread, class, descriptor)?.mirror(thread));
    if let Some(accessor) = class.declared_method(name, &[b"()", descriptor].concat()) {
        object.set_reference(&ACCESSOR, members::method_object(thread, accessor)?);
    }
    object.set_reference(&SIGNATURE, optional_string(thread, generic_signature(version, attributes))?);
    object.set_reference(&ANNOTATIONS, attribute_bytes(thread, version, attributes, members::ANNOTATIONS)?);
    object.set_reference(&TYPE_ANNOTATIONS, attribute_bytes(thread, version, attributes, members::TYPE_ANNOTATIONS)?);
    Ok(Some(object))
}

exports! {
    fn JVM_IsRecord(_, class: ClassRef) -> bool {
        components(class).is_some()
    }

    fn JVM_GetRecordComponents(thread, class: ClassRef) -> JavaResult<Option<Handle>> {
        let Some(components) = components(class).map(Vec::from_iter) else { return Ok(None) };
        let version = class.version();
        linking::link(thread, class)?;
        let component = COMPONENT.load(thread)?;
        objects::array_mapped(thread, component, components, |thread, it| reflect(thread, version, it)).map(Some)
    }
}
