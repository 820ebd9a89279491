//! Finding and defining classes, and naming their members.

use std::ffi::CStr;

use jni_sys::{JNI_OK, JNINativeMethod};
use merapi_classfile::{descriptor, mutf8};
use merapi_flags::log;
use merapi_runtime::loading::define::{self, Bytes, Definition};
use merapi_runtime::{
    ClassRef, FieldRef, Handle, JavaResult, Loader, MethodRef, Thread, exceptions, invoke, known, linking, loading,
    mirror, objects,
};

use super::despite_exception;
use crate::entry::Unused;
use crate::jvm::reflection;
use crate::library::binding;

const NO_SUCH_METHOD: &str = "java/lang/NoSuchMethodError";

known! {
    VIRTUAL_THREAD = "java/lang/BaseVirtualThread" {}
    NATIVE_LIBRARIES = "jdk/internal/loader/NativeLibraries" {}
    CLASS_LOADER = "java/lang/ClassLoader" { SYSTEM_LOADER: merapi_runtime::Reference = "scl" }
}

/// The loader of the native method that is running, of the class that is loading a library, or else the system's.
fn context_loader(thread: &mut Thread) -> JavaResult<&'static Loader> {
    let mut class = thread.find_activation(|activation| Some(activation.method.class()));
    if let Some(libraries) = class.filter(|&class| NATIVE_LIBRARIES.is(class)) {
        let loading = invoke::call_named(thread, libraries, "getFromClass", "()Ljava/lang/Class;", &[])?;
        class = loading.object().map(mirror::class_of);
    }
    let system = || CLASS_LOADER.loaded().and_then(|class| class.mirror(thread).reference(thread, &SYSTEM_LOADER));
    Ok(class.map_or_else(|| Loader::of(system()), |class| class.loader()))
}

/// An instance whose constructor has not run, with the exceptions of reflection.
pub(crate) fn allocate(thread: &mut Thread, class: ClassRef) -> JavaResult<Handle> {
    if class.is_primitive() {
        return Err(exceptions::throw_plain(thread, "java/lang/InstantiationException"));
    }
    if class.is_array() || !objects::is_instantiable(class) {
        let is_mirror = known::CLASS.is(class);
        let exception = if is_mirror { "java/lang/IllegalAccessException" } else { "java/lang/InstantiationException" };
        return Err(exceptions::throw(thread, exception, class.external_name()));
    }
    despite_exception(thread, |thread| objects::new_instance(thread, class))
}

fn initialize(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    despite_exception(thread, |thread| linking::initialize(thread, class))
}

fn find_method(
    thread: &mut Thread,
    class: ClassRef,
    name: &CStr,
    signature: &CStr,
    is_static: bool,
) -> JavaResult<MethodRef> {
    initialize(thread, class)?;
    let (name, signature) = (name.to_bytes(), signature.to_bytes());
    let found = match name {
        b"<init>" | b"<clinit>" => class.declared_method(name, signature),
        _ => (class.ancestry().find_map(|class| class.declared_method(name, signature)))
            .or_else(|| linking::members::look_up_method(class, name, signature)),
    };
    found.filter(|method| method.is_static() == is_static).ok_or_else(|| {
        // HotSpot gives the bare name when no class has ever mentioned it, which is when it is usually misspelt.
        let is_known = class.ancestry().any(|class| class.methods().iter().any(|method| method.name() == name));
        let prefix: &[u8] = if is_static { b"static " } else { b"" };
        let message =
            if is_known { [prefix, &class.descriptor(), b".", name, signature].concat() } else { name.to_vec() };
        exceptions::throw(thread, NO_SUCH_METHOD, mutf8::to_string(&message))
    })
}

fn find_field(
    thread: &mut Thread,
    class: ClassRef,
    name: &CStr,
    signature: &CStr,
    is_static: bool,
) -> JavaResult<FieldRef> {
    initialize(thread, class)?;
    let mut holders = class.ancestry().chain(class.all_interfaces());
    let declared = |holder: ClassRef| holder.declared_field(name.to_bytes(), signature.to_bytes());
    holders.find_map(|holder| declared(holder).filter(|field| field.is_static() == is_static)).ok_or_else(|| {
        let (name, signature) = (name.to_string_lossy(), signature.to_string_lossy());
        let message = if is_static { name.into_owned() } else { format!("{}.{name} {signature}", *class) };
        exceptions::throw(thread, "java/lang/NoSuchFieldError", message)
    })
}

fn register(thread: &mut Thread, class: ClassRef, native: &JNINativeMethod) -> JavaResult<()> {
    // SAFETY: JNI requires two C strings.
    let [name, signature] = [native.name, native.signature].map(|text| unsafe { CStr::from_ptr(text) }.to_bytes());
    let problem = match class.ancestry().find_map(|class| class.declared_method(name, signature)) {
        Some(method) if method.access().is_native() => {
            log::debug!([Jni, Resolve], "[Registering JNI native method {}]", binding::dotted_name(method));
            method.set_native_binding((!native.fnPtr.is_null()).then(|| binding::to(native.fnPtr as usize)));
            return Ok(());
        }
        Some(_) => "is not declared as native",
        None => "name or signature does not match",
    };
    let method = descriptor::external_method(class.name(), name, signature);
    Err(exceptions::throw(thread, NO_SUCH_METHOD, format!("Method '{method}' {problem}")))
}

entries! {
    pub fn is_virtual_thread(_, object: Option<Handle>) -> bool {
        object.is_some_and(|object| VIRTUAL_THREAD.is_supertype_of(object.class()))
    }

    pub fn define(thread, name: Option<&CStr>, loader: Option<Handle>, bytes: *const u8, length: i32) -> JavaResult<ClassRef> {
        // SAFETY: JNI requires that many bytes.
        let bytes = if length > 0 { unsafe { std::slice::from_raw_parts(bytes, length as usize) } } else { &[] };
        let definition = Definition::new(Loader::of(loader), name.map(CStr::to_bytes), Bytes::Borrowed(bytes));
        despite_exception(thread, |thread| define::define(thread, &definition))
    }

    pub fn find(thread, name: Option<&CStr>) -> JavaResult<ClassRef> {
        let name = name.ok_or_else(|| exceptions::throw(thread, "java/lang/NoClassDefFoundError", "No class name given"))?;
        // Much native code relies on HotSpot's accepting a descriptor.
        let name = match name.to_bytes() {
            [b'L', name @ .., b';'] | name => name,
        };
        despite_exception(thread, |thread| {
            let loader = context_loader(thread)?;
            let class = loading::load(thread, loader, name)?;
            linking::initialize(thread, class).map(|()| class)
        })
    }

    pub fn superclass(_, class: ClassRef) -> Option<ClassRef> {
        class.superclass().filter(|_| !class.is_interface())
    }

    pub fn is_assignable(_, from: ClassRef, to: ClassRef) -> bool {
        from.is_subtype_of(to)
    }

    pub fn of_object(_, object: Handle) -> ClassRef {
        object.class()
    }

    pub fn is_instance(_, object: Option<Handle>, class: ClassRef) -> bool {
        object.is_none_or(|object| object.is_instance_of(class))
    }

    pub fn module(thread, class: Option<Handle>) -> JavaResult<Option<Handle>> {
        let class = class.ok_or_else(|| exceptions::throw(thread, "java/lang/NullPointerException", "class is null"))?;
        if !known::CLASS.is(class.class()) {
            return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", "Invalid class"));
        }
        Ok(class.reference(thread, &known::CLASS_MODULE))
    }

    pub fn allocate_object(thread, class: ClassRef) -> JavaResult<Handle> {
        allocate(thread, class)
    }

    pub fn method_id(thread, class: ClassRef, name: Option<&CStr>, signature: &CStr) -> JavaResult<MethodRef> {
        find_method(thread, class, name.unwrap_or(c"<init>"), signature, false)
    }

    pub fn static_method_id(thread, class: ClassRef, name: &CStr, signature: &CStr) -> JavaResult<MethodRef> {
        find_method(thread, class, name, signature, true)
    }

    pub fn field_id(thread, class: ClassRef, name: &CStr, signature: &CStr) -> JavaResult<FieldRef> {
        find_field(thread, class, name, signature, false)
    }

    pub fn static_field_id(thread, class: ClassRef, name: &CStr, signature: &CStr) -> JavaResult<FieldRef> {
        find_field(thread, class, name, signature, true)
    }

    pub fn from_reflected_method(thread, reflected: Handle) -> JavaResult<MethodRef> {
        let method = reflection::method_of(thread, reflected);
        initialize(thread, method.class()).map(|()| method)
    }

    pub fn from_reflected_field(thread, reflected: Handle) -> JavaResult<FieldRef> {
        let field = reflection::field_of(thread, reflected);
        initialize(thread, field.class()).map(|()| field)
    }

    pub fn to_reflected_method(thread, _class: Unused, method: MethodRef) -> JavaResult<Handle> {
        despite_exception(thread, |thread| reflection::method_object(thread, method))
    }

    pub fn to_reflected_field(thread, _class: Unused, field: FieldRef) -> JavaResult<Handle> {
        despite_exception(thread, |thread| reflection::field_object(thread, field))
    }

    pub fn register_natives(thread, class: ClassRef, natives: *const JNINativeMethod, count: i32) -> i32 {
        // SAFETY: JNI requires that many records.
        let mut natives = (0..count).map(|index| unsafe { &*natives.add(index as usize) });
        super::status(natives.try_for_each(|native| register(thread, class, native)))
    }

    pub fn unregister_natives(_, class: ClassRef) -> i32 {
        let natives = class.methods().pointers().filter(|method| method.access().is_native());
        natives.for_each(|method| method.set_native_binding(None));
        JNI_OK
    }
}
