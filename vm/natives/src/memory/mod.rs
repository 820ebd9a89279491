//! `Unsafe`, and the classes beside it that reach raw memory.

mod access;
mod blocks;
mod classes;
mod threads;

use crate::entry::Native;

/// Without vector instructions of its own, the Vector API runs as plain Java.
extern "C" fn max_lane_count() -> i32 {
    -1
}

entries! {
    /// The processor's features that the Vector API may rely on: none.
    fn vector_features(thread) -> merapi_runtime::JavaResult<merapi_runtime::Handle> {
        merapi_runtime::strings::from_str(thread, "")
    }
}

pub(crate) fn natives_of(class_name: &[u8]) -> &'static [Native] {
    match class_name {
        b"jdk/internal/misc/Unsafe" => UNSAFE,
        b"jdk/internal/misc/ScopedMemoryAccess" => natives!["closeScope0" => threads::close_scope],
        b"jdk/internal/vm/vector/VectorSupport" => {
            natives!["getMaxLaneCount" => max_lane_count, "getCPUFeatures" => vector_features]
        }
        _ => &[],
    }
}

const UNSAFE: &[Native] = natives![
    "getBoolean" => access::get_boolean,
    "getBooleanVolatile" => access::get_boolean,
    "putBoolean" => access::put::<u8>,
    "putBooleanVolatile" => access::put_volatile::<u8>,
    "getByte" => access::get::<i8>,
    "getByteVolatile" => access::get::<i8>,
    "putByte" => access::put::<i8>,
    "putByteVolatile" => access::put_volatile::<i8>,
    "getChar" => access::get::<u16>,
    "getCharVolatile" => access::get::<u16>,
    "putChar" => access::put::<u16>,
    "putCharVolatile" => access::put_volatile::<u16>,
    "getShort" => access::get::<i16>,
    "getShortVolatile" => access::get::<i16>,
    "putShort" => access::put::<i16>,
    "putShortVolatile" => access::put_volatile::<i16>,
    "getInt" => access::get::<i32>,
    "getIntVolatile" => access::get::<i32>,
    "putInt" => access::put::<i32>,
    "putIntVolatile" => access::put_volatile::<i32>,
    "getLong" => access::get::<i64>,
    "getLongVolatile" => access::get::<i64>,
    "putLong" => access::put::<i64>,
    "putLongVolatile" => access::put_volatile::<i64>,
    "getFloat" => access::get::<f32>,
    "getFloatVolatile" => access::get::<f32>,
    "putFloat" => access::put::<f32>,
    "putFloatVolatile" => access::put_volatile::<f32>,
    "getDouble" => access::get::<f64>,
    "getDoubleVolatile" => access::get::<f64>,
    "putDouble" => access::put::<f64>,
    "putDoubleVolatile" => access::put_volatile::<f64>,
    "getReference" => access::get_reference,
    "getReferenceVolatile" => access::get_reference,
    "putReference" => access::put_reference,
    "putReferenceVolatile" => access::put_volatile_reference,
    "compareAndSetInt" => access::set_int_if,
    "compareAndExchangeInt" => access::exchange_int_if,
    "compareAndSetLong" => access::set_long_if,
    "compareAndExchangeLong" => access::exchange_long_if,
    "compareAndSetReference" => access::set_reference_if,
    "compareAndExchangeReference" => access::exchange_reference_if,
    "getUncompressedObject" => access::get_uncompressed,
    "loadFence" => access::light_fence,
    "storeFence" => access::light_fence,
    "fullFence" => access::full_fence,
    "allocateMemory0" => blocks::allocate,
    "reallocateMemory0" => blocks::reallocate,
    "freeMemory0" => blocks::free,
    "setMemory0" => blocks::fill,
    "copyMemory0" => blocks::copy,
    "copySwapMemory0" => blocks::copy_swapped,
    "defineClass0" => classes::define,
    "allocateInstance" => classes::allocate,
    "objectFieldOffset0" => classes::field_offset,
    "objectFieldOffset1" => classes::named_field_offset,
    "staticFieldOffset0" => classes::field_offset,
    "staticFieldBase0" => classes::static_base,
    "shouldBeInitialized0" => classes::needs_initializing,
    "ensureClassInitialized0" => classes::initialize,
    "arrayBaseOffset0" => classes::array_base,
    "arrayIndexScale0" => classes::array_scale,
    "throwException" => threads::throw,
    "park" => threads::park,
    "unpark" => threads::unpark,
    "getLoadAverage0" => threads::load_average,
];
