//! The part of JNI that the launcher needs, made safe to call.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{mem, ptr};

use jni_sys::{
    JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, JavaVMInitArgs, JavaVMOption, jint, jmethodID, jobject, jvalue,
};

use super::jvm_cfg::Vm;
use crate::Result;

type CreateJavaVm = unsafe extern "system" fn(*mut *mut JavaVM, *mut *mut c_void, *mut c_void) -> jint;

const NOT_CREATED: &str = "Error: Could not create the Java Virtual Machine.\n\
                           Error: A fatal exception has occurred. Program will exit.";

/// A Java exception is pending.
pub struct Thrown;

/// A local reference, which lives until the thread detaches.
#[derive(Clone, Copy)]
pub struct Object(jobject);

#[derive(Clone, Copy)]
pub enum Value {
    Boolean(bool),
    Int(i32),
    Long(i64),
    Object(Object),
}

fn raw(values: &[Value]) -> Vec<jvalue> {
    let convert = |value: &Value| match *value {
        Value::Boolean(z) => jvalue { z },
        Value::Int(i) => jvalue { i },
        Value::Long(j) => jvalue { j },
        Value::Object(Object(l)) => jvalue { l },
    };
    values.iter().map(convert).collect()
}

/// A VM, on the thread that created it.
pub struct Jvm {
    vm: *mut JavaVM,
    env: *mut JNIEnv,
}

macro_rules! jni {
    ($jvm:expr, $function:ident $(, $argument:expr)*) => {
        ((**$jvm.env).v1_2.$function)($jvm.env $(, $argument)*)
    };
}

impl Jvm {
    pub fn create<'a>(vm: &Vm, options: impl Iterator<Item = &'a OsStr>) -> Result<Jvm> {
        let create = entry_point(vm)?;
        let texts = options.map(|option| CString::new(option.as_bytes())).collect::<std::result::Result<Vec<_>, _>>();
        let texts = texts.map_err(|_| "Error: An option contains a NUL byte; is an argument file saved as UTF-16?")?;
        let option =
            |text: &CString| JavaVMOption { optionString: text.as_ptr().cast_mut(), extraInfo: ptr::null_mut() };
        let mut options: Vec<_> = texts.iter().map(option).collect();
        let mut arguments = JavaVMInitArgs {
            version: JNI_VERSION_1_2,
            nOptions: options.len() as jint,
            options: options.as_mut_ptr(),
            ignoreUnrecognized: false,
        };
        let mut jvm = Jvm { vm: ptr::null_mut(), env: ptr::null_mut() };
        // SAFETY: the arguments and the strings behind them outlive the call.
        let status = unsafe { create(&raw mut jvm.vm, (&raw mut jvm.env).cast(), (&raw mut arguments).cast()) };
        if status == JNI_OK { Ok(jvm) } else { Err(NOT_CREATED.to_owned()) }
    }

    /// Reports a pending exception as uncaught, waits for the other non-daemon threads, and shuts down.
    pub fn destroy(self) {
        // SAFETY: this thread is attached and has no Java frames; `self` is consumed, so `env` is not used again.
        unsafe {
            ((**self.vm).v1_2.DetachCurrentThread)(self.vm);
            ((**self.vm).v1_2.DestroyJavaVM)(self.vm);
        }
    }

    pub fn class(&self, name: &CStr) -> std::result::Result<Object, Thrown> {
        // SAFETY: `env` is this thread's, and the name is a C string.
        self.checked(Object(unsafe { jni!(self, FindClass, name.as_ptr()) }))
    }

    /// Calls a static method that returns nothing or an object.
    ///
    /// # Safety
    /// `class` must be a class, and `arguments` must fit `descriptor`.
    pub unsafe fn call(
        &self,
        class: Object,
        name: &CStr,
        descriptor: &CStr,
        arguments: &[Value],
    ) -> std::result::Result<Object, Thrown> {
        let arguments = raw(arguments);
        // SAFETY: `env` is this thread's; the caller vouches for the class and the arguments.
        unsafe {
            let method: jmethodID =
                self.checked(jni!(self, GetStaticMethodID, class.0, name.as_ptr(), descriptor.as_ptr()))?;
            if descriptor.to_bytes().ends_with(b")V") {
                jni!(self, CallStaticVoidMethodA, class.0, method, arguments.as_ptr());
                return self.checked(Object(ptr::null_mut()));
            }
            self.checked(Object(jni!(self, CallStaticObjectMethodA, class.0, method, arguments.as_ptr())))
        }
    }

    /// # Safety
    /// `class` must be a class, and `arguments` must fit `descriptor`.
    pub unsafe fn construct(
        &self,
        class: Object,
        descriptor: &CStr,
        arguments: &[Value],
    ) -> std::result::Result<Object, Thrown> {
        // SAFETY: `env` is this thread's; the caller vouches for the class and the arguments.
        unsafe {
            let constructor =
                self.checked(jni!(self, GetMethodID, class.0, c"<init>".as_ptr(), descriptor.as_ptr()))?;
            self.checked(Object(jni!(self, NewObjectA, class.0, constructor, raw(arguments).as_ptr())))
        }
    }

    /// Calls an instance method that returns nothing, null or an object.
    ///
    /// # Safety
    /// `arguments` must fit `descriptor`.
    pub unsafe fn invoke(
        &self,
        Object(object): Object,
        name: &CStr,
        descriptor: &CStr,
        arguments: &[Value],
    ) -> std::result::Result<Option<Object>, Thrown> {
        let arguments = raw(arguments);
        // SAFETY: `env` is this thread's; the caller vouches for the arguments.
        unsafe {
            let class = jni!(self, GetObjectClass, object);
            let method = self.checked(jni!(self, GetMethodID, class, name.as_ptr(), descriptor.as_ptr()))?;
            if descriptor.to_bytes().ends_with(b")V") {
                jni!(self, CallVoidMethodA, object, method, arguments.as_ptr());
                return self.checked(None);
            }
            let result = jni!(self, CallObjectMethodA, object, method, arguments.as_ptr());
            self.checked((!result.is_null()).then_some(Object(result)))
        }
    }

    /// # Safety
    /// `array` must be an array of bytes.
    pub unsafe fn bytes(&self, Object(array): Object) -> Vec<u8> {
        // SAFETY: `env` is this thread's, and the vector is as long as the array.
        unsafe {
            let mut bytes = vec![0u8; jni!(self, GetArrayLength, array) as usize];
            jni!(self, GetByteArrayRegion, array, 0, bytes.len() as jint, bytes.as_mut_ptr().cast());
            bytes
        }
    }

    pub fn clear(&self, _: Thrown) {
        // SAFETY: `env` is this thread's.
        unsafe { jni!(self, ExceptionClear) }
    }

    /// Reads a static field whose descriptor is `I` or `Z`.
    pub fn static_number(&self, class: &CStr, name: &CStr, descriptor: &CStr) -> std::result::Result<i32, Thrown> {
        let Object(class) = self.class(class)?;
        // SAFETY: `env` is this thread's, `class` is a class, and the field is read as the type that it was found by.
        unsafe {
            let field = self.checked(jni!(self, GetStaticFieldID, class, name.as_ptr(), descriptor.as_ptr()))?;
            Ok(if descriptor == c"Z" {
                jni!(self, GetStaticBooleanField, class, field).into()
            } else {
                jni!(self, GetStaticIntField, class, field)
            })
        }
    }

    /// Decodes text as the platform's encoding.
    pub fn string(&self, text: &OsStr) -> std::result::Result<Object, Thrown> {
        let bytes = text.as_bytes();
        if let (true, Ok(ascii)) = (bytes.is_ascii(), CString::new(bytes)) {
            // SAFETY: `env` is this thread's, and ASCII without NUL is modified UTF-8.
            return self.checked(Object(unsafe { jni!(self, NewStringUTF, ascii.as_ptr()) }));
        }
        let (helper, length) = (self.class(super::run::HELPER)?, bytes.len() as jint);
        // SAFETY: `env` is this thread's, the array is as long as `bytes`, and the arguments fit the descriptor.
        unsafe {
            let array = self.checked(jni!(self, NewByteArray, length))?;
            jni!(self, SetByteArrayRegion, array, 0, length, bytes.as_ptr().cast());
            let arguments = [Value::Boolean(true), Value::Object(Object(array))];
            self.call(helper, c"makePlatformString", c"(Z[B)Ljava/lang/String;", &arguments)
        }
    }

    pub fn strings(&self, texts: &[impl AsRef<OsStr>]) -> std::result::Result<Object, Thrown> {
        let class = self.class(c"java/lang/String")?;
        // SAFETY: `env` is this thread's, and `class` is a class.
        let array =
            self.checked(unsafe { jni!(self, NewObjectArray, texts.len() as jint, class.0, ptr::null_mut()) })?;
        for (index, text) in texts.iter().enumerate() {
            let string = self.string(text.as_ref())?;
            // SAFETY: the index is within the array, and `string` is not used again.
            unsafe {
                jni!(self, SetObjectArrayElement, array, index as jint, string.0);
                jni!(self, DeleteLocalRef, string.0);
            }
        }
        Ok(Object(array))
    }

    fn checked<T>(&self, result: T) -> std::result::Result<T, Thrown> {
        // SAFETY: `env` is this thread's.
        if unsafe { jni!(self, ExceptionCheck) } { Err(Thrown) } else { Ok(result) }
    }
}

fn entry_point(vm: &Vm) -> Result<CreateJavaVm> {
    let path = match vm {
        Vm::Server | Vm::Client => None,
        Vm::Library { name, path } if !path.exists() => {
            return Err(format!(
                "Error: missing `{name}' JVM at `{}'.\n\
                 Please install or use the JRE or JDK that contains these missing components.",
                path.display()
            ));
        }
        Vm::Library { path, .. } => Some(CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?),
    };
    // SAFETY: the strings are C strings, a null path means this executable, and a library that exports
    // `JNI_CreateJavaVM` gives it the type that JNI specifies. `dlerror` is non-null after either call fails.
    unsafe {
        let library =
            libc::dlopen(path.as_ref().map_or(ptr::null(), |path| path.as_ptr()), libc::RTLD_NOW | libc::RTLD_GLOBAL);
        let create = if library.is_null() { library } else { libc::dlsym(library, c"JNI_CreateJavaVM".as_ptr()) };
        if create.is_null() {
            return Err(format!("Error: Cannot load the VM: {}", CStr::from_ptr(libc::dlerror()).to_string_lossy()));
        }
        Ok(mem::transmute::<*mut c_void, CreateJavaVm>(create))
    }
}
