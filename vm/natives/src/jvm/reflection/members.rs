//! Fields and methods as `Field`, `Method` and `Constructor` objects, and back.

use merapi_classfile::{Attributes, Kind};
use merapi_runtime::metadata::Version;
use merapi_runtime::{
    ClassRef, FieldRef, Handle, JavaResult, KnownClass, KnownField, MethodRef, Reference, Thread, Value, invoke, known,
    linking, loading, mirror, objects, strings,
};
use smallvec::SmallVec;

use super::stable_pool;
use crate::jvm::optional_string;

pub(in crate::jvm) const ANNOTATIONS: &str = "RuntimeVisibleAnnotations";
pub(in crate::jvm) const TYPE_ANNOTATIONS: &str = "RuntimeVisibleTypeAnnotations";
pub(super) const PARAMETER_ANNOTATIONS: &str = "RuntimeVisibleParameterAnnotations";
pub(super) const ANNOTATION_DEFAULT: &str = "AnnotationDefault";
const FIRST_VERSION_WITH_GENERICS: u16 = 49;

known! {
    FIELD = "java/lang/reflect/Field" {
        FIELD_CLASS: Reference = "clazz",
        FIELD_SLOT: i32 = "slot",
        FIELD_NAME: Reference = "name",
        FIELD_TYPE: Reference = "type",
        FIELD_MODIFIERS: i32 = "modifiers",
        FIELD_IS_TRUSTED_FINAL: u8 = "trustedFinal",
        FIELD_SIGNATURE: Reference = "signature",
        FIELD_ANNOTATIONS: Reference = "annotations",
    }
    PARAMETER = "java/lang/reflect/Parameter" {}
}

/// `Method` and `Constructor` each declare these for themselves.
struct Executable {
    class: &'static KnownClass,
    holder: KnownField<Reference>,
    slot: KnownField<i32>,
    parameter_types: KnownField<Reference>,
    exception_types: KnownField<Reference>,
    modifiers: KnownField<i32>,
    signature: KnownField<Reference>,
    annotations: KnownField<Reference>,
    parameter_annotations: KnownField<Reference>,
}

impl Executable {
    const fn new(class: &'static KnownClass) -> Self {
        Self {
            class,
            holder: KnownField::new(class, "clazz"),
            slot: KnownField::new(class, "slot"),
            parameter_types: KnownField::new(class, "parameterTypes"),
            exception_types: KnownField::new(class, "exceptionTypes"),
            modifiers: KnownField::new(class, "modifiers"),
            signature: KnownField::new(class, "signature"),
            annotations: KnownField::new(class, "annotations"),
            parameter_annotations: KnownField::new(class, "parameterAnnotations"),
        }
    }

    fn of(object: Handle) -> &'static Self {
        if METHOD.is(object.class()) { &IN_METHOD } else { &IN_CONSTRUCTOR }
    }
}

known! {
    METHOD = "java/lang/reflect/Method" {
        METHOD_NAME: Reference = "name",
        METHOD_RETURN_TYPE: Reference = "returnType",
        METHOD_ANNOTATION_DEFAULT: Reference = "annotationDefault",
    }
    CONSTRUCTOR = "java/lang/reflect/Constructor" {}
}

static IN_METHOD: Executable = Executable::new(&METHOD);
static IN_CONSTRUCTOR: Executable = Executable::new(&CONSTRUCTOR);

pub(crate) fn generic_signature(version: &Version, attributes: Attributes<'_>) -> Option<&'static [u8]> {
    (version.major() >= FIRST_VERSION_WITH_GENERICS).then(|| attributes.signature(version.pool()))?
}

/// The body of one of the annotation attributes, as a `byte[]`.
pub(in crate::jvm) fn attribute_bytes(
    thread: &mut Thread,
    version: &'static Version,
    attributes: Attributes<'_>,
    name: &str,
) -> JavaResult<Option<Handle>> {
    let body = attributes.find(version.pool(), name).filter(|_| version.major() >= FIRST_VERSION_WITH_GENERICS);
    let translated = body.and_then(|body| stable_pool::translated(version, name, body));
    translated.as_deref().or(body).map(|body| objects::array_from(thread, Kind::Byte, body)).transpose()
}

pub(crate) fn is_field(object: Handle) -> bool {
    FIELD.is(object.class())
}

/// The field behind a `Field`.
pub(crate) fn field_of(thread: &Thread, object: Handle) -> FieldRef {
    let class = object.reference(thread, &FIELD_CLASS).expect("a field has a class");
    mirror::class_of(class).fields().at(object.read(&FIELD_SLOT) as usize)
}

/// The method behind a `Method` or `Constructor`.
pub(crate) fn method_of(thread: &Thread, object: Handle) -> MethodRef {
    let layout = Executable::of(object);
    let class = object.reference(thread, &layout.holder).expect("a method has a class");
    mirror::class_of(class).methods().at(object.read(&layout.slot) as usize)
}

/// The `Class[]` of a `Method` or `Constructor`.
pub(super) fn parameter_types(thread: &Thread, object: Handle) -> Handle {
    object.reference(thread, &Executable::of(object).parameter_types).expect("a method has parameter types")
}

/// A new `Field`.
pub(crate) fn field_object(thread: &mut Thread, field: FieldRef) -> JavaResult<Handle> {
    let (class, version, attributes) = (field.class(), field.class().version(), field.attributes());
    let field_class = FIELD.load(thread)?;
    let object = objects::new_instance(thread, field_class)?;
    object.set_reference(&FIELD_CLASS, class.mirror(thread));
    object.write(&FIELD_SLOT, field.slot() as i32);
    object.set_reference(&FIELD_NAME, strings::interned(thread, field.name())?);
    object.set_reference(&FIELD_TYPE, loading::load_type(thread, class, field.descriptor())?.mirror(thread));
    object.write(&FIELD_MODIFIERS, field.access().bits().into());
    object.write(&FIELD_IS_TRUSTED_FINAL, field.is_trusted_final().into());
    object.set_reference(&FIELD_SIGNATURE, optional_string(thread, generic_signature(version, attributes))?);
    object.set_reference(&FIELD_ANNOTATIONS, attribute_bytes(thread, version, attributes, ANNOTATIONS)?);
    Ok(object)
}

/// A new `Method` or `Constructor`.
pub(crate) fn method_object(thread: &mut Thread, method: MethodRef) -> JavaResult<Handle> {
    let no_classes = objects::class_array(thread, &[])?;
    method_object_sharing(thread, method, no_classes)
}

/// The library never lets a method's own arrays out, so the empty ones can all be `no_classes`.
fn method_object_sharing(thread: &mut Thread, method: MethodRef, no_classes: Handle) -> JavaResult<Handle> {
    let (class, version, attributes) = (method.class(), method.class().version(), method.attributes());
    let layout = if method.is_constructor() { &IN_CONSTRUCTOR } else { &IN_METHOD };
    let object_class = layout.class.load(thread)?;
    let object = objects::new_instance(thread, object_class)?;
    let array = |thread: &mut Thread, classes: SmallVec<ClassRef, 8>| {
        if classes.is_empty() { Ok(no_classes) } else { objects::class_array(thread, &classes) }
    };
    let parameters = method.signature().parameters().map(|parameter| loading::load_type(thread, class, parameter));
    let parameters = parameters.collect::<JavaResult<_>>()?;
    object.set_reference(&layout.parameter_types, array(thread, parameters)?);
    if !method.is_constructor() {
        let result = loading::load_type(thread, class, method.signature().return_type())?;
        object.set_reference(&METHOD_RETURN_TYPE, result.mirror(thread));
        object.set_reference(&METHOD_NAME, strings::interned(thread, method.name())?);
        object.set_reference(
            &METHOD_ANNOTATION_DEFAULT,
            attribute_bytes(thread, version, attributes, ANNOTATION_DEFAULT)?,
        );
    }
    let thrown = attributes.exceptions(version.pool()).map(|index| linking::resolve_class(thread, version, index));
    let thrown = thrown.collect::<JavaResult<_>>()?;
    object.set_reference(&layout.exception_types, array(thread, thrown)?);
    object.set_reference(&layout.holder, class.mirror(thread));
    object.write(&layout.slot, method.slot().expect("only declared methods are reflected") as i32);
    object.write(&layout.modifiers, method.access().bits().into());
    object.set_reference(&layout.signature, optional_string(thread, generic_signature(version, attributes))?);
    object.set_reference(&layout.annotations, attribute_bytes(thread, version, attributes, ANNOTATIONS)?);
    object.set_reference(
        &layout.parameter_annotations,
        attribute_bytes(thread, version, attributes, PARAMETER_ANNOTATIONS)?,
    );
    Ok(object)
}

fn declared_executables(
    thread: &mut Thread,
    class: ClassRef,
    layout: &Executable,
    is_wanted: impl Fn(&MethodRef) -> bool,
) -> JavaResult<Handle> {
    linking::link(thread, class)?;
    let methods: Vec<_> = class.methods().pointers().filter(is_wanted).collect();
    let (component, no_classes) = (layout.class.load(thread)?, objects::class_array(thread, &[])?);
    objects::array_mapped(thread, component, methods, |thread, it| {
        method_object_sharing(thread, it, no_classes).map(Some)
    })
}

exports! {
    fn JVM_GetClassDeclaredFields(thread, class: ClassRef, only_public: bool) -> JavaResult<Handle> {
        linking::link(thread, class)?;
        let fields: Vec<_> = class.fields().pointers().filter(|field| !only_public || field.access().is_public()).collect();
        let component = FIELD.load(thread)?;
        objects::array_mapped(thread, component, fields, |thread, field| field_object(thread, field).map(Some))
    }

    fn JVM_GetClassDeclaredMethods(thread, class: ClassRef, only_public: bool) -> JavaResult<Handle> {
        let is_wanted = |method: &MethodRef| !method.name().starts_with(b"<") && (!only_public || method.access().is_public());
        declared_executables(thread, class, &IN_METHOD, is_wanted)
    }

    fn JVM_GetClassDeclaredConstructors(thread, class: ClassRef, only_public: bool) -> JavaResult<Handle> {
        let is_wanted = |method: &MethodRef| method.is_constructor() && (!only_public || method.access().is_public());
        declared_executables(thread, class, &IN_CONSTRUCTOR, is_wanted)
    }

    fn JVM_GetFieldTypeAnnotations(thread, field: Handle) -> JavaResult<Option<Handle>> {
        let field = field_of(thread, field);
        attribute_bytes(thread, field.class().version(), field.attributes(), TYPE_ANNOTATIONS)
    }

    fn JVM_GetMethodTypeAnnotations(thread, executable: Handle) -> JavaResult<Option<Handle>> {
        let method = method_of(thread, executable);
        attribute_bytes(thread, method.class().version(), method.attributes(), TYPE_ANNOTATIONS)
    }

    fn JVM_GetMethodParameters(thread, executable: Handle) -> JavaResult<Option<Handle>> {
        let method = method_of(thread, executable);
        let pool = method.class().pool();
        let Some(parameters) = method.attributes().method_parameters(pool) else { return Ok(None) };
        let class = PARAMETER.load(thread)?;
        let parameters = objects::array_mapped(thread, class, parameters.enumerate(), |thread, (position, parameter)| {
            let name = pool.try_utf8(parameter.name_index);
            if name.is_none() && parameter.name_index != 0 {
                return Err(super::constant_pool::bad_index(thread, pool, parameter.name_index.into()));
            }
            let name = optional_string(thread, name)?;
            let arguments: [Value; 4] = [name.into(), i32::from(parameter.access).into(), executable.into(), (position as i32).into()];
            invoke::construct(thread, class, "(Ljava/lang/String;ILjava/lang/reflect/Executable;I)V", &arguments).map(Some)
        });
        parameters.map(Some)
    }
}
