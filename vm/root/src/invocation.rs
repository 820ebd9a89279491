//! JNI's invocation interface.

use std::ffi::{CStr, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use jni_sys::{JNI_EDETACHED, JNI_EEXIST, JNI_EINVAL, JNI_ENOMEM, JNI_ERR, JNI_EVERSION, JNI_OK, JNI_VERSION_1_1};
use jni_sys::{JavaVM, JavaVMAttachArgs, JavaVMInitArgs, jint, jsize};
use merapi_flags::{Host, Stop, VmOptions};
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{GlobalHandle, Handle, JavaResult, JavaThread, Thread, shutdown};

use crate::{boot, embedding};

const NOT_CREATED: u8 = 0;
const CREATING: u8 = 1;
const CREATED: u8 = 2;
const DESTROYED: u8 = 3;

static LIFE: AtomicU8 = AtomicU8::new(NOT_CREATED);
static MAIN_GROUP: OnceLock<GlobalHandle> = OnceLock::new();

/// `JNIInvokeInterface_`
#[repr(C)]
struct Functions {
    reserved: [usize; 3],
    destroy: unsafe extern "C" fn(*mut JavaVM) -> jint,
    attach: unsafe extern "C" fn(*mut JavaVM, *mut *mut c_void, *const JavaVMAttachArgs) -> jint,
    detach: unsafe extern "C" fn(*mut JavaVM) -> jint,
    get_env: unsafe extern "C" fn(*mut JavaVM, *mut *mut c_void, jint) -> jint,
    attach_as_daemon: unsafe extern "C" fn(*mut JavaVM, *mut *mut c_void, *const JavaVMAttachArgs) -> jint,
}

static JAVA_VM: &Functions = &Functions {
    reserved: [0; 3],
    destroy,
    attach: attach::<false>,
    detach,
    get_env,
    attach_as_daemon: attach::<true>,
};

fn java_vm() -> *mut JavaVM {
    (&raw const JAVA_VM).cast_mut().cast()
}

pub(crate) fn set_main_group(group: Handle) {
    MAIN_GROUP.get_or_init(|| GlobalHandle::new(group));
}

/// # Safety
/// `arguments` is a valid `JavaVMInitArgs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn JNI_GetDefaultJavaVMInitArgs(arguments: *mut JavaVMInitArgs) -> jint {
    // SAFETY: the caller's contract.
    let version = unsafe { (*arguments).version };
    if version != JNI_VERSION_1_1 && merapi_natives::supports_version(version) { JNI_OK } else { JNI_ERR }
}

/// # Safety
/// `buffer` has room for `capacity` pointers, and `count` is null or writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn JNI_GetCreatedJavaVMs(buffer: *mut *mut JavaVM, capacity: jsize, count: *mut jsize) -> jint {
    let exists = LIFE.load(Ordering::SeqCst) == CREATED;
    // SAFETY: the caller's contract.
    unsafe {
        if exists && capacity > 0 {
            *buffer = java_vm();
        }
        if let Some(count) = count.as_mut() {
            *count = exists.into();
        }
    }
    JNI_OK
}

/// # Safety
/// `vm` and `env` are writable, and `arguments` is a valid `JavaVMInitArgs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn JNI_CreateJavaVM(
    vm: *mut *mut JavaVM,
    env: *mut *mut c_void,
    arguments: *const JavaVMInitArgs,
) -> jint {
    // SAFETY: the caller's contract.
    let arguments = unsafe { &*arguments };
    if arguments.version == JNI_VERSION_1_1 || !merapi_natives::supports_version(arguments.version) {
        return JNI_EVERSION;
    }
    if let Err(life) = LIFE.compare_exchange(NOT_CREATED, CREATING, Ordering::SeqCst, Ordering::SeqCst) {
        return if life == DESTROYED { JNI_ERR } else { JNI_EEXIST };
    }
    // SAFETY: the arguments hold that many options, each with a C string and what that option calls for.
    let read_option = |index| unsafe {
        let option = &*arguments.options.add(index);
        let text = OsStr::from_bytes(CStr::from_ptr(option.optionString).to_bytes());
        embedding::take_hook(text, option);
        text.to_owned()
    };
    let texts: Vec<OsString> = (0..arguments.nOptions as usize).map(read_option).collect();
    let names_home = texts.iter().any(|text| text.as_bytes().starts_with(b"-Djava.home="));
    let java_home = if names_home { None } else { embedding::java_home() };
    let host = Host { java_home, ignores_unrecognized: arguments.ignoreUnrecognized, ..Host::detect() };
    let options = match VmOptions::start(&texts, &host) {
        Ok(options) => options,
        Err(Stop::Exit(0)) => std::process::exit(0),
        Err(Stop::Exit(status)) => {
            shutdown::announce_abort();
            std::process::exit(status)
        }
        Err(Stop::Invalid) => {
            LIFE.store(NOT_CREATED, Ordering::SeqCst);
            return JNI_EINVAL;
        }
    };
    merapi_natives::set_java_vm(java_vm());
    let thread = boot::start(options).unwrap_or_else(|cause| shutdown::fail_to_start(&cause));
    LIFE.store(CREATED, Ordering::SeqCst);
    // SAFETY: the caller's contract.
    unsafe { (*vm, *env) = (java_vm(), thread.return_to_native().address() as *mut c_void) };
    JNI_OK
}

unsafe extern "C" fn get_env(_: *mut JavaVM, env: *mut *mut c_void, version: jint) -> jint {
    if let Some(tool_interface) = merapi_natives::agents::new_environment(version) {
        // SAFETY: JNI's caller passes a writable pointer.
        unsafe { *env = tool_interface };
        return JNI_OK;
    }
    let (found, status) = match JavaThread::current().filter(|_| LIFE.load(Ordering::SeqCst) != DESTROYED) {
        None => (0, JNI_EDETACHED),
        Some(_) if !merapi_natives::supports_version(version) => (0, JNI_EVERSION),
        Some(thread) => (thread.address(), JNI_OK),
    };
    // SAFETY: JNI's caller passes a writable pointer.
    unsafe { *env = found as *mut c_void };
    status
}

fn attach_as(name: Option<&str>, group: usize, is_daemon: bool) -> Result<&'static JavaThread, jint> {
    if let Some(thread) = JavaThread::current() {
        return Ok(thread);
    }
    let mut thread = lifecycle::attach().map_err(|_| JNI_ENOMEM)?;
    let named: JavaResult<()> = thread.scope(|thread| {
        // SAFETY: the group is null or a global reference.
        let group = unsafe { merapi_natives::resolve_reference(thread, group) };
        let group = group.or_else(|| MAIN_GROUP.get().map(|main| main.local(thread))).expect("the VM has booted");
        let object = lifecycle::give_object(thread, group, name, is_daemon)?;
        lifecycle::join_group(thread, object)
    });
    if named.is_ok() {
        merapi_natives::agents::thread_attached(&mut thread);
        return Ok(thread.return_to_native());
    }
    thread.take_exception();
    lifecycle::detach(thread);
    Err(JNI_ERR)
}

unsafe extern "C" fn attach<const AS_DAEMON: bool>(
    _: *mut JavaVM,
    env: *mut *mut c_void,
    arguments: *const JavaVMAttachArgs,
) -> jint {
    if LIFE.load(Ordering::SeqCst) == DESTROYED {
        return JNI_ERR;
    }
    // SAFETY: JNI's caller passes null or valid arguments, whose name is null or a C string, and a writable pointer.
    unsafe {
        let arguments = arguments.as_ref().filter(|arguments| merapi_natives::supports_version(arguments.version));
        let name = arguments.filter(|it| !it.name.is_null()).map(|it| CStr::from_ptr(it.name).to_string_lossy());
        let attached = attach_as(name.as_deref(), arguments.map_or(0, |it| it.group as usize), AS_DAEMON);
        attached.map(|thread| *env = thread.address() as *mut c_void).err().unwrap_or(JNI_OK)
    }
}

unsafe extern "C" fn detach(_: *mut JavaVM) -> jint {
    match JavaThread::current().filter(|_| LIFE.load(Ordering::SeqCst) != DESTROYED) {
        Some(thread) if thread.head.last_frame.get() != 0 => return JNI_ERR,
        // SAFETY: the thread is current and in native code, with no call into the VM under way.
        Some(thread) => lifecycle::detach(unsafe { Thread::from_native(thread) }),
        None => {}
    }
    JNI_OK
}

unsafe extern "C" fn destroy(_: *mut JavaVM) -> jint {
    if LIFE.load(Ordering::SeqCst) != CREATED {
        return JNI_ERR;
    }
    let attached = attach_as(Some("DestroyJavaVM"), 0, false);
    // With a full heap there may be no room for a `java.lang.Thread`, but the program's threads must still be awaited.
    let Ok(thread) = attached.or_else(|_| lifecycle::attach().map(Thread::return_to_native)) else { return JNI_ERR };
    // SAFETY: the thread is current and in native code.
    unsafe { thread.enter_vm(boot::stop) };
    LIFE.store(DESTROYED, Ordering::SeqCst);
    JNI_OK
}
