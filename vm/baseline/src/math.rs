//! The methods of `Math` whose bytecode never runs. Every level calls one function instead, so all give the same result.
//!
//! The functions are the C library's, which keep to `Math`'s error bounds and nearly always round correctly. That
//! library is opened when one is first called, which most programs never do.

use std::ffi::CStr;
use std::sync::LazyLock;

use merapi_classfile::Kind;
use merapi_layout::intrinsic::Intrinsic;
use merapi_runtime::Method;

/// The address of the C function of that name, which for these arguments takes the Java convention too.
fn from_c_library(name: &CStr) -> usize {
    // SAFETY: both names are C strings, and the library stays open.
    let function = unsafe { libc::dlsym(libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_LAZY), name.as_ptr()) };
    if function.is_null() {
        merapi_runtime::fatal(&format!("cannot find {} in libm.so.6", name.to_string_lossy()));
    }
    function as usize
}

extern "C" fn power(base: f64, exponent: f64) -> f64 {
    type Pow = extern "C" fn(f64, f64) -> f64;
    // SAFETY: that is the function's signature.
    static POW: LazyLock<Pow> = LazyLock::new(|| unsafe { std::mem::transmute::<usize, Pow>(from_c_library(c"pow")) });
    match exponent {
        // Optimised code multiplies when it knows the exponent.
        2.0 => base * base,
        0.5 if base > 0.0 => base.sqrt(),
        // C gives 1.
        _ if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
        _ => POW(base, exponent),
    }
}

/// The GNU library's can be two units off.
extern "C" fn log10(number: f64) -> f64 {
    libm::log10(number)
}

pub fn is_replaced(method: &Method) -> bool {
    matches!(method.intrinsic(), Some(Intrinsic::Elementary | Intrinsic::Pow | Intrinsic::Fma))
}

/// The function that every level calls for the method of `Math` with this name.
pub fn function_named(name: &[u8]) -> usize {
    match name {
        b"pow" => power as *const () as usize,
        b"log10" => log10 as *const () as usize,
        _ => from_c_library(&std::ffi::CString::new(name).expect("a name holds no zero")),
    }
}

/// The entry of a method that [`is_replaced`].
pub(crate) fn function_for(method: &Method) -> usize {
    function_named(if method.result_kind() == Kind::Float { b"fmaf" } else { method.name() })
}
