//! The JNI function table.

use jni_sys::JNINativeInterface__24;

use super::{arrays, buffers, calls, classes, errors, fields, java_vm, references, strings};

const SLOT_SIZE: usize = size_of::<*const ()>();
pub(super) const SLOTS: usize = size_of::<JNINativeInterface__24>() / SLOT_SIZE;
const RESERVED_SLOTS: usize = 4;

struct Table([*const (); SLOTS]);

// SAFETY: the table never changes, and points only to code.
unsafe impl Sync for Table {}

pub(super) fn function(slot: usize) -> *const () {
    TABLE.0[slot]
}

pub(super) fn address() -> usize {
    std::ptr::from_ref(&TABLE.0) as usize
}

/// Each function takes and returns what its slots' callers pass and expect, in the same registers.
macro_rules! table {
    ($($($slot:ident)+ => $function:expr,)*) => {
        pub(super) static NAMES: [&str; SLOTS] = {
            let mut names = [""; SLOTS];
            $($(names[std::mem::offset_of!(JNINativeInterface__24, $slot) / SLOT_SIZE] = stringify!($slot);)+)*
            names
        };

        static TABLE: Table = {
            let (mut slots, mut filled) = ([std::ptr::null(); SLOTS], RESERVED_SLOTS);
            $($(
                slots[std::mem::offset_of!(JNINativeInterface__24, $slot) / SLOT_SIZE] = $function as *const ();
                filled += 1;
            )+)*
            assert!(filled == SLOTS);
            Table(slots)
        };
    };
}

table! {
    GetVersion => java_vm::version,
    GetJavaVM => java_vm::get,

    DefineClass => classes::define,
    FindClass => classes::find,
    GetSuperclass => classes::superclass,
    IsAssignableFrom => classes::is_assignable,
    GetObjectClass => classes::of_object,
    IsInstanceOf => classes::is_instance,
    GetModule => classes::module,
    AllocObject => classes::allocate_object,
    GetMethodID => classes::method_id,
    GetStaticMethodID => classes::static_method_id,
    GetFieldID => classes::field_id,
    GetStaticFieldID => classes::static_field_id,
    FromReflectedMethod => classes::from_reflected_method,
    FromReflectedField => classes::from_reflected_field,
    ToReflectedMethod => classes::to_reflected_method,
    ToReflectedField => classes::to_reflected_field,
    RegisterNatives => classes::register_natives,
    UnregisterNatives => classes::unregister_natives,

    Throw => errors::throw,
    ThrowNew => errors::throw_new,
    ExceptionOccurred => errors::occurred,
    ExceptionDescribe => errors::describe,
    ExceptionClear => errors::clear,
    ExceptionCheck => errors::check,
    FatalError => errors::fatal,

    PushLocalFrame => references::push_frame,
    PopLocalFrame => references::pop_frame,
    EnsureLocalCapacity => references::ensure_capacity,
    NewLocalRef => references::copy_local,
    DeleteLocalRef => references::delete_local,
    NewGlobalRef => references::new_global,
    NewWeakGlobalRef => references::new_weak,
    DeleteGlobalRef => references::delete_root,
    DeleteWeakGlobalRef => references::delete_root,
    IsSameObject => references::is_same,
    GetObjectRefType => references::kind,
    MonitorEnter => references::enter_monitor,
    MonitorExit => references::exit_monitor,

    NewObject => calls::new_variadic,
    NewObjectV => calls::new_list,
    NewObjectA => calls::new_array,

    CallObjectMethod CallBooleanMethod CallByteMethod CallCharMethod CallShortMethod CallIntMethod CallLongMethod
        CallFloatMethod CallDoubleMethod CallVoidMethod => calls::virtual_variadic,
    CallObjectMethodV CallBooleanMethodV CallByteMethodV CallCharMethodV CallShortMethodV CallIntMethodV
        CallLongMethodV CallFloatMethodV CallDoubleMethodV CallVoidMethodV => calls::virtual_list,
    CallObjectMethodA CallBooleanMethodA CallByteMethodA CallCharMethodA CallShortMethodA CallIntMethodA
        CallLongMethodA CallFloatMethodA CallDoubleMethodA CallVoidMethodA => calls::virtual_array,
    CallNonvirtualObjectMethod CallNonvirtualBooleanMethod CallNonvirtualByteMethod CallNonvirtualCharMethod
        CallNonvirtualShortMethod CallNonvirtualIntMethod CallNonvirtualLongMethod CallNonvirtualFloatMethod
        CallNonvirtualDoubleMethod CallNonvirtualVoidMethod => calls::special_variadic,
    CallNonvirtualObjectMethodV CallNonvirtualBooleanMethodV CallNonvirtualByteMethodV CallNonvirtualCharMethodV
        CallNonvirtualShortMethodV CallNonvirtualIntMethodV CallNonvirtualLongMethodV CallNonvirtualFloatMethodV
        CallNonvirtualDoubleMethodV CallNonvirtualVoidMethodV => calls::special_list,
    CallNonvirtualObjectMethodA CallNonvirtualBooleanMethodA CallNonvirtualByteMethodA CallNonvirtualCharMethodA
        CallNonvirtualShortMethodA CallNonvirtualIntMethodA CallNonvirtualLongMethodA CallNonvirtualFloatMethodA
        CallNonvirtualDoubleMethodA CallNonvirtualVoidMethodA => calls::special_array,
    CallStaticObjectMethod CallStaticBooleanMethod CallStaticByteMethod CallStaticCharMethod CallStaticShortMethod
        CallStaticIntMethod CallStaticLongMethod CallStaticFloatMethod CallStaticDoubleMethod CallStaticVoidMethod
        => calls::static_variadic,
    CallStaticObjectMethodV CallStaticBooleanMethodV CallStaticByteMethodV CallStaticCharMethodV
        CallStaticShortMethodV CallStaticIntMethodV CallStaticLongMethodV CallStaticFloatMethodV
        CallStaticDoubleMethodV CallStaticVoidMethodV => calls::static_list,
    CallStaticObjectMethodA CallStaticBooleanMethodA CallStaticByteMethodA CallStaticCharMethodA
        CallStaticShortMethodA CallStaticIntMethodA CallStaticLongMethodA CallStaticFloatMethodA
        CallStaticDoubleMethodA CallStaticVoidMethodA => calls::static_array,

    GetObjectField => fields::get_reference,
    GetBooleanField => fields::get::<u8>,
    GetByteField => fields::get::<i8>,
    GetCharField => fields::get::<u16>,
    GetShortField => fields::get::<i16>,
    GetIntField => fields::get::<i32>,
    GetLongField => fields::get::<i64>,
    GetFloatField => fields::get::<f32>,
    GetDoubleField => fields::get::<f64>,
    SetObjectField => fields::set_reference,
    SetBooleanField => fields::set_boolean,
    SetByteField => fields::set::<i8>,
    SetCharField => fields::set::<u16>,
    SetShortField => fields::set::<i16>,
    SetIntField => fields::set::<i32>,
    SetLongField => fields::set::<i64>,
    SetFloatField => fields::set::<f32>,
    SetDoubleField => fields::set::<f64>,
    GetStaticObjectField => fields::get_static_reference,
    GetStaticBooleanField => fields::get_static::<u8>,
    GetStaticByteField => fields::get_static::<i8>,
    GetStaticCharField => fields::get_static::<u16>,
    GetStaticShortField => fields::get_static::<i16>,
    GetStaticIntField => fields::get_static::<i32>,
    GetStaticLongField => fields::get_static::<i64>,
    GetStaticFloatField => fields::get_static::<f32>,
    GetStaticDoubleField => fields::get_static::<f64>,
    SetStaticObjectField => fields::set_static_reference,
    SetStaticBooleanField => fields::set_static_boolean,
    SetStaticByteField => fields::set_static::<i8>,
    SetStaticCharField => fields::set_static::<u16>,
    SetStaticShortField => fields::set_static::<i16>,
    SetStaticIntField => fields::set_static::<i32>,
    SetStaticLongField => fields::set_static::<i64>,
    SetStaticFloatField => fields::set_static::<f32>,
    SetStaticDoubleField => fields::set_static::<f64>,

    NewString => strings::new,
    NewStringUTF => strings::new_from_utf,
    GetStringLength => strings::length,
    GetStringUTFLength => strings::utf_length,
    GetStringChars => strings::get_chars,
    GetStringCritical => strings::get_chars,
    GetStringUTFChars => strings::get_utf,
    GetStringRegion => strings::get_region,
    GetStringUTFRegion => strings::get_utf_region,
    ReleaseStringChars ReleaseStringUTFChars ReleaseStringCritical => strings::release,

    GetArrayLength => arrays::length,
    NewObjectArray => arrays::new_of_references,
    GetObjectArrayElement => arrays::get_element,
    SetObjectArrayElement => arrays::set_element,
    GetPrimitiveArrayCritical => arrays::enter_critical,
    ReleasePrimitiveArrayCritical => arrays::exit_critical,
    NewBooleanArray => arrays::new::<u8>,
    NewByteArray => arrays::new::<i8>,
    NewCharArray => arrays::new::<u16>,
    NewShortArray => arrays::new::<i16>,
    NewIntArray => arrays::new::<i32>,
    NewLongArray => arrays::new::<i64>,
    NewFloatArray => arrays::new::<f32>,
    NewDoubleArray => arrays::new::<f64>,
    GetBooleanArrayElements => arrays::get_elements::<u8>,
    GetByteArrayElements => arrays::get_elements::<i8>,
    GetCharArrayElements => arrays::get_elements::<u16>,
    GetShortArrayElements => arrays::get_elements::<i16>,
    GetIntArrayElements => arrays::get_elements::<i32>,
    GetLongArrayElements => arrays::get_elements::<i64>,
    GetFloatArrayElements => arrays::get_elements::<f32>,
    GetDoubleArrayElements => arrays::get_elements::<f64>,
    ReleaseBooleanArrayElements => arrays::release_elements::<u8>,
    ReleaseByteArrayElements => arrays::release_elements::<i8>,
    ReleaseCharArrayElements => arrays::release_elements::<u16>,
    ReleaseShortArrayElements => arrays::release_elements::<i16>,
    ReleaseIntArrayElements => arrays::release_elements::<i32>,
    ReleaseLongArrayElements => arrays::release_elements::<i64>,
    ReleaseFloatArrayElements => arrays::release_elements::<f32>,
    ReleaseDoubleArrayElements => arrays::release_elements::<f64>,
    GetBooleanArrayRegion => arrays::get_region::<u8>,
    GetByteArrayRegion => arrays::get_region::<i8>,
    GetCharArrayRegion => arrays::get_region::<u16>,
    GetShortArrayRegion => arrays::get_region::<i16>,
    GetIntArrayRegion => arrays::get_region::<i32>,
    GetLongArrayRegion => arrays::get_region::<i64>,
    GetFloatArrayRegion => arrays::get_region::<f32>,
    GetDoubleArrayRegion => arrays::get_region::<f64>,
    SetBooleanArrayRegion => arrays::set_region::<u8>,
    SetByteArrayRegion => arrays::set_region::<i8>,
    SetCharArrayRegion => arrays::set_region::<u16>,
    SetShortArrayRegion => arrays::set_region::<i16>,
    SetIntArrayRegion => arrays::set_region::<i32>,
    SetLongArrayRegion => arrays::set_region::<i64>,
    SetFloatArrayRegion => arrays::set_region::<f32>,
    SetDoubleArrayRegion => arrays::set_region::<f64>,

    NewDirectByteBuffer => buffers::new,
    GetDirectBufferAddress => buffers::address,
    GetDirectBufferCapacity => buffers::capacity,

    IsVirtualThread => classes::is_virtual_thread,
    GetStringUTFLengthAsLong => strings::long_utf_length,
}
