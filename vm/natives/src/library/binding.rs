//! Finding the function behind a native method.

use std::ffi::{CStr, CString};
use std::io::Write;
use std::sync::OnceLock;

use merapi_classfile::mutf8;
use merapi_flags::log;
use merapi_runtime::hooks::{NativeBinding, NativeKind};
use merapi_runtime::{JavaResult, MethodRef, Thread, Value, exceptions, invoke, known, release, strings};

use super::Library;
use crate::agents;
use crate::entry::Native;

static LIBJAVA: OnceLock<Library> = OnceLock::new();

/// Opens the library whose natives boot needs before it can load any other.
pub(crate) fn open_libjava() -> Result<(), String> {
    let library = Library::open_path(&merapi_runtime::options().java_home.join("lib/libjava.so"))?;
    LIBJAVA.get_or_init(|| library);
    Ok(())
}

/// Callers block, since the linker's lock may be held by a library's constructor that is waiting for the VM.
pub(crate) fn find_in_libjava(symbol: &CStr) -> Option<usize> {
    LIBJAVA.get()?.find(symbol)
}

/// The VM's own functions are called directly, even when a library registers them.
pub(crate) fn to(address: usize) -> NativeBinding {
    NativeBinding {
        address,
        kind: if merapi_runtime::is_in_vm(address) { NativeKind::Direct } else { NativeKind::Jni },
    }
}

/// The VM's natives are found when they are first called, so there is nothing to register.
extern "C" fn register_nothing() -> i32 {
    0
}

fn built_in(method: MethodRef) -> Option<usize> {
    let class = method.class().name();
    let tables: [&[Native]; _] = [
        crate::inflater::natives_of(class),
        crate::foreign::natives_of(class),
        crate::memory::natives_of(class),
        crate::system::natives_of(class),
        crate::invoke::natives_of(class),
        crate::jvm::natives_of(class),
    ];
    let is_for_method = |native: &&Native| {
        let rest = native.signature.as_bytes().strip_prefix(method.name());
        rest.is_some_and(|descriptor| descriptor.is_empty() || descriptor == method.descriptor())
    };
    let registers = method.name() == b"registerNatives" && tables.iter().any(|table| !table.is_empty());
    let found = tables.into_iter().flatten().find(is_for_method).map(|native| native.function);
    found.or(registers.then_some(register_nothing as *const ())).map(|function| function as usize)
}

pub(crate) fn dotted_name(method: MethodRef) -> String {
    format!("{}.{}", *method.class(), mutf8::to_string(method.name()))
}

fn escape(symbol: &mut Vec<u8>, text: &[u8]) {
    for unit in mutf8::units(text) {
        match u8::try_from(unit) {
            Ok(b'/') => symbol.push(b'_'),
            Ok(b'_') => symbol.extend(b"_1"),
            Ok(b';') => symbol.extend(b"_2"),
            Ok(b'[') => symbol.extend(b"_3"),
            Ok(plain) if plain.is_ascii_alphanumeric() => symbol.push(plain),
            _ => write!(symbol, "_0{unit:04x}").expect("a vector takes any bytes"),
        }
    }
}

/// A method's symbol without its parameter types, and with them.
fn symbols(class: &[u8], name: &[u8], descriptor: &[u8]) -> [CString; 2] {
    let mut short = b"Java_".to_vec();
    escape(&mut short, class);
    short.push(b'_');
    escape(&mut short, name);
    let mut long = [&short[..], b"__"].concat();
    merapi_classfile::MethodDescriptor::new(descriptor).parameters().for_each(|parameter| escape(&mut long, parameter));
    [short, long].map(|symbol| CString::new(symbol).expect("NUL is escaped"))
}

fn search(thread: &mut Thread, method: MethodRef) -> JavaResult<Option<usize>> {
    let loader = method.class().loader();
    if loader.is_boot()
        && let Some(address) = built_in(method)
    {
        return Ok(Some(address));
    }
    let symbols = symbols(method.class().name(), agents::unprefixed(method), method.descriptor());
    if loader.is_boot()
        && let Some(address) = thread.blocked(|| symbols.iter().find_map(|symbol| find_in_libjava(symbol)))
    {
        return Ok(Some(address));
    }
    for symbol in &symbols {
        let symbol = strings::from_modified_utf8(thread, symbol.to_bytes())?;
        let (descriptor, arguments) = if release().native_search_takes_method {
            let (class, name) = (method.class().mirror(thread), strings::from_modified_utf8(thread, method.name())?);
            let arguments = vec![loader.object(thread).into(), class.into(), symbol.into(), name.into()];
            ("(Ljava/lang/ClassLoader;Ljava/lang/Class;Ljava/lang/String;Ljava/lang/String;)J", arguments)
        } else {
            ("(Ljava/lang/ClassLoader;Ljava/lang/String;)J", vec![loader.object(thread).into(), symbol.into()])
        };
        if let Value::Long(address @ 1..) =
            invoke::call_named(thread, known::CLASS_LOADER.get(), "findNative", descriptor, &arguments)?
        {
            return Ok(Some(address as usize));
        }
    }
    Ok(thread.blocked(|| symbols.iter().find_map(|symbol| agents::find_symbol(symbol))))
}

pub(crate) fn look_up(thread: &mut Thread, method: MethodRef) -> JavaResult<NativeBinding> {
    let address = thread.scope(|thread| search(thread, method))?;
    log::debug!([Jni, Resolve], "[Dynamic-linking native method {} ... JNI]", dotted_name(method));
    let missing = || format!("'{}'", method.external_name());
    address.map(to).ok_or_else(|| exceptions::throw(thread, "java/lang/UnsatisfiedLinkError", missing()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn symbols_escape_as_the_specification_says() {
        let [short, long] = super::symbols(b"p/q_r/A$B", "f\u{e9}".as_bytes(), b"(I[Ljava/lang/String;)D");
        assert_eq!(short, c"Java_p_q_1r_A_00024B_f_000e9");
        assert_eq!(long, c"Java_p_q_1r_A_00024B_f_000e9__I_3Ljava_lang_String_2");
    }
}
