//! Conversions between members and their `java.lang.reflect` objects.

use merapi_runtime::{
    ClassRef, FieldRef, Handle, JavaResult, KnownField, MethodRef, Reference, Thread, exceptions, invoke, known, mirror,
};

known! {
    METHOD = "java/lang/reflect/Method" { METHOD_CLASS: Reference = "clazz", METHOD_SLOT: i32 = "slot" }
    CONSTRUCTOR = "java/lang/reflect/Constructor" {
        CONSTRUCTOR_CLASS: Reference = "clazz",
        CONSTRUCTOR_SLOT: i32 = "slot",
    }
    FIELD = "java/lang/reflect/Field" { FIELD_CLASS: Reference = "clazz", FIELD_SLOT: i32 = "slot" }
}

fn holder(thread: &Thread, reflected: Handle, field: &KnownField<Reference>) -> ClassRef {
    mirror::class_of(reflected.reference(thread, field).expect("a member has a class"))
}

pub(crate) fn method_of(thread: &Thread, reflected: Handle) -> MethodRef {
    let (class, slot) = if METHOD.is(reflected.class()) {
        (&METHOD_CLASS, &METHOD_SLOT)
    } else {
        (&CONSTRUCTOR_CLASS, &CONSTRUCTOR_SLOT)
    };
    holder(thread, reflected, class).methods().at(reflected.read(slot) as usize)
}

pub(crate) fn field_of(thread: &Thread, reflected: Handle) -> FieldRef {
    holder(thread, reflected, &FIELD_CLASS).fields().at(reflected.read(&FIELD_SLOT) as usize)
}

fn declared(
    thread: &mut Thread,
    class: ClassRef,
    sort: &str,
    is_wanted: impl Fn(&Thread, Handle) -> bool,
) -> JavaResult<Handle> {
    let (name, descriptor) = (format!("getDeclared{sort}s0"), format!("(Z)[Ljava/lang/reflect/{sort};"));
    let arguments = [class.mirror(thread).into(), false.into()];
    let all = invoke::call_named(thread, known::CLASS.get(), &name, &descriptor, &arguments)?.object();
    let mut members = all.into_iter().flat_map(|all| (0..all.length()).map(move |index| (all, index)));
    let found = members.find_map(|(all, index)| all.element(thread, index).filter(|&member| is_wanted(thread, member)));
    found.ok_or_else(|| exceptions::throw(thread, "java/lang/InternalError", "the member has no reflective object"))
}

pub(crate) fn method_object(thread: &mut Thread, method: MethodRef) -> JavaResult<Handle> {
    let sort = if method.is_constructor() { "Constructor" } else { "Method" };
    declared(thread, method.class(), sort, |thread, member| method_of(thread, member) == method)
}

pub(crate) fn field_object(thread: &mut Thread, field: FieldRef) -> JavaResult<Handle> {
    declared(thread, field.class(), "Field", |thread, member| field_of(thread, member) == field)
}
