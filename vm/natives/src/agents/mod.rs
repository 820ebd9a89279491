//! Agents, and the JVM Tool Interface through which they see the VM. `-javaagent` is the JDK's `libinstrument`, which
//! is an agent like any other.

#[macro_use]
mod interface;

mod breakpoints;
mod classes;
mod environment;
mod events;
mod groups;
mod instrumentation;
mod locals;
mod members;
mod raw_monitors;
mod suspension;
mod system;
mod tags;
mod threads;
mod watchpoints;

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use environment::new_environment;
use environment::{Phase, set_phase};
pub use events::thread_attached;
pub(crate) use instrumentation::unprefixed;
use jni_sys::JavaVM;
use merapi_flags::Agent;
use merapi_runtime::loading::modules;
use merapi_runtime::{Thread, exceptions, options, shutdown};
use parking_lot::Mutex;
pub(crate) use system::properties;

use crate::jni::java_vm::java_vm;
use crate::library::Library;

const INSTRUMENT: &str = "instrument";

static LIBRARIES: Mutex<Vec<Library>> = Mutex::new(Vec::new());

/// A native method's function, if an agent's library has it.
pub(crate) fn find_symbol(symbol: &CStr) -> Option<usize> {
    let libraries = LIBRARIES.lock().clone();
    libraries.into_iter().find_map(|library| library.find(symbol))
}

/// A library that is given by name is the JDK's, or else on the system's library path.
fn open(library: &OsStr, is_path: bool) -> Result<Library, String> {
    if is_path {
        return Library::open_path(library.as_ref());
    }
    let file = [b"lib", library.as_bytes(), b".so"].concat();
    let file = Path::new(OsStr::from_bytes(&file));
    let in_jdk = options().java_home.join("lib").join(file);
    Library::open_path(if in_jdk.exists() { &in_jdk } else { file })
}

/// Calls `Agent_OnLoad` or `Agent_OnAttach`, if the library has it.
fn start(thread: &mut Thread, library: Library, function: &CStr, options: Option<&OsStr>) -> Option<i32> {
    type Start = unsafe extern "C" fn(*mut JavaVM, *const c_char, *mut c_void) -> i32;
    // SAFETY: JVMTI gives both functions this signature.
    let start = unsafe { std::mem::transmute::<usize, Start>(library.find(function)?) };
    // Agents keep the pointer, and some cut the text up in place.
    let options = options.and_then(|text| CString::new(text.as_bytes()).ok());
    let options = options.map_or(std::ptr::null_mut(), CString::into_raw);
    LIBRARIES.lock().push(library);
    // SAFETY: the arguments are what JVMTI promises.
    let status = thread.scope(|thread| thread.in_native(|| unsafe { start(java_vm(), options, std::ptr::null_mut()) }));
    thread.take_exception();
    Some(status)
}

/// Starts the agents that the options name, before any class is loaded.
pub fn load(thread: &mut Thread) -> Result<(), String> {
    for agent in &options().agents {
        let (name, is_path, options) = match agent {
            Agent::Java(jar) => (INSTRUMENT.as_ref(), false, Some(&**jar)),
            Agent::Library { name, options } => (&**name, false, options.as_deref()),
            Agent::Path { path, options } => (path.as_os_str(), true, options.as_deref()),
        };
        let (shown, place) = (name.display(), if is_path { "in absolute path" } else { "on the library path" });
        let missing = |error| format!("Could not find agent library {shown} {place}, with error: {error}");
        match start(thread, open(name, is_path).map_err(missing)?, c"Agent_OnLoad", options) {
            Some(0) => {}
            Some(_) => return Err(format!("agent library {}: {shown}", merapi_runtime::release().agent_failure)),
            None => return Err(format!("Could not find Agent_OnLoad function in the agent library: {shown}")),
        }
    }
    set_phase(Phase::Primordial);
    shutdown::at_exit(unload);
    Ok(())
}

/// The module system is up, so agents may use JNI.
pub fn vm_started(thread: &mut Thread) {
    set_phase(Phase::Start);
    events::vm_started(thread);
}

/// The VM is ready to run a program. This is when Java agents' `premain` methods run.
pub fn vm_initialized(thread: &mut Thread) {
    set_phase(Phase::Live);
    events::vm_initialized(thread);
}

fn unload(thread: &mut Thread) {
    events::vm_dying(thread);
    set_phase(Phase::Dead);
    let libraries = LIBRARIES.lock().clone();
    for function in libraries.into_iter().filter_map(|library| library.find(c"Agent_OnUnload")) {
        // SAFETY: JVMTI gives the function this signature.
        thread.in_native(|| unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(*mut JavaVM)>(function)(java_vm())
        });
    }
}

pub(crate) fn attach(thread: &mut Thread, name: &str, is_path: bool, options: &str) -> Result<i32, String> {
    if name == INSTRUMENT {
        let loaded = modules::load(thread, "java.instrument");
        loaded.map_err(|thrown| exceptions::describe(thread, thread.catch(thrown)))?;
    }
    let library = thread.in_native(|| open(name.as_ref(), is_path));
    let library = library.map_err(|error| format!("{name} was not loaded.\n{error}"))?;
    let status = start(thread, library, c"Agent_OnAttach", Some(options.as_ref()));
    status.ok_or_else(|| format!("Agent_OnAttach is not available in {name}"))
}
