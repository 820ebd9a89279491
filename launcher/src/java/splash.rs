//! The splash screen, which the JDK's `libsplashscreen` draws and `java.awt.SplashScreen` finds again.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs, ptr};

use super::Launch;
use super::command::Mode;
use super::jni::{Jvm, Object, Thrown, Value};

/// Shows the image that `-splash:` or the jar's manifest names. As on HotSpot, one that cannot be shown is passed over.
pub(super) fn show(jvm: &Jvm, launch: &Launch, mode: Mode, what: &OsStr) {
    let options = launch.command.vm_options.iter().rev();
    let headless = options.filter_map(|option| merapi_flags::after(&option.text, "-Djava.awt.headless=")).next();
    if env::var_os("DISPLAY").is_none() || headless.is_some_and(|value| value == "true") {
        return;
    }
    if let Some(file) = &launch.command.splash {
        fs::read(file).ok().and_then(|image| draw(&launch.jdk, &image, file, None));
    } else if mode == Mode::Jar {
        match image_in_jar(jvm, what) {
            Ok(found) => drop(found.and_then(|(name, image)| draw(&launch.jdk, &image, &name, Some(what)))),
            Err(thrown) => jvm.clear(thrown),
        }
    }
}

/// The class library has the jar open already, so this reads no directory.
fn image_in_jar(jvm: &Jvm, path: &OsStr) -> Result<Option<(OsString, Vec<u8>)>, Thrown> {
    let (class, path) = (jvm.class(c"java/util/jar/JarFile")?, Value::Object(jvm.string(path)?));
    let key = jvm.string("SplashScreen-Image".as_ref())?;
    // SAFETY: each call has the argument that its descriptor names, and the last two return arrays of bytes.
    unsafe {
        let ask = |object, name, descriptor, argument: Option<Object>| {
            jvm.invoke(object, name, descriptor, argument.map(Value::Object).as_slice())
        };
        let jar = jvm.construct(class, c"(Ljava/lang/String;)V", &[path])?;
        let Some(manifest) = ask(jar, c"getManifest", c"()Ljava/util/jar/Manifest;", None)? else { return Ok(None) };
        let main = ask(manifest, c"getMainAttributes", c"()Ljava/util/jar/Attributes;", None)?.ok_or(Thrown)?;
        let Some(name) = ask(main, c"getValue", c"(Ljava/lang/String;)Ljava/lang/String;", Some(key))? else {
            return ask(jar, c"close", c"()V", None).map(|_| None);
        };
        let entry = ask(jar, c"getEntry", c"(Ljava/lang/String;)Ljava/util/zip/ZipEntry;", Some(name))?;
        let Some(entry) = entry else { return Ok(None) };
        let stream = ask(jar, c"getInputStream", c"(Ljava/util/zip/ZipEntry;)Ljava/io/InputStream;", Some(entry))?;
        let image = ask(stream.ok_or(Thrown)?, c"readAllBytes", c"()[B", None)?.ok_or(Thrown)?;
        let name = ask(name, c"getBytes", c"()[B", None)?.ok_or(Thrown)?;
        ask(jar, c"close", c"()V", None)?;
        Ok(Some((OsString::from_vec(jvm.bytes(name)), jvm.bytes(image))))
    }
}

fn draw(jdk: &Path, image: &[u8], name: &OsStr, jar: Option<&OsStr>) -> Option<()> {
    let c_string = |text: &OsStr| CString::new(text.as_bytes()).ok();
    let path = c_string(jdk.join("lib/libsplashscreen.so").as_os_str())?;
    let (name, jar, size) = (c_string(name)?, jar.and_then(c_string), c_int::try_from(image.len()).ok()?);
    // SAFETY: these are the functions' types in every supported JDK, and they copy what they keep.
    unsafe {
        let library = Some(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY)).filter(|it| !it.is_null())?;
        let function = |name: &CStr| Some(libc::dlsym(library, name.as_ptr())).filter(|it| !it.is_null());
        transmute::<*mut c_void, extern "C" fn()>(function(c"SplashInit")?)();
        let load = transmute::<*mut c_void, extern "C" fn(*const u8, c_int) -> c_int>(function(c"SplashLoadMemory")?);
        load(image.as_ptr(), size);
        let set_names = function(c"SplashSetFileJarName")?;
        let set_names = transmute::<*mut c_void, extern "C" fn(*const c_char, *const c_char)>(set_names);
        set_names(name.as_ptr(), jar.as_deref().map_or(ptr::null(), CStr::as_ptr));
    }
    Some(())
}
