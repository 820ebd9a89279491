//! The management interface: the table of functions through which `libmanagement` serves the platform beans.

mod attributes;
mod diagnostic;
mod memory;
mod notifications;
mod threads;

use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, JavaResult, JavaThread, Thread, Thrown, exceptions, known, objects, release, strings};

use self::diagnostic::{ArgumentInfo, CommandInfo, FlagInfo};
use self::memory::{ExtraAttribute, LastCollection};

/// A local JNI reference, which is a handle. The library passes no other kind.
type Nullable = Option<Handle>;

/// Declares the table. Each entry is its slot, its arguments after the `JNIEnv*`, its result, and a body that may
/// throw. Bodies run in the VM; a handle that one returns is a local reference of the calling native method.
macro_rules! interface {
    ($($($slot:literal)|+ => |$thread:pat_param $(, $argument:ident: $type:ty)*| -> $result:ty $body:block)*) => {
        static TABLE: Table = {
            let mut table = [ptr::null(); 40];
            $({
                unsafe extern "C" fn entry(thread: &'static JavaThread $(, $argument: $type)*) -> $result {
                    let work = |$thread: &mut Thread| -> JavaResult<$result> { $body };
                    // SAFETY: the library calls with its own thread's `JNIEnv*`, from native code.
                    unsafe { thread.enter_vm(work) }.unwrap_or_default()
                }
                $(table[$slot] = entry as *const c_void;)+
            })*
            Table(table)
        };
    };
}

struct Table([*const c_void; 40]);

// SAFETY: the pointers are to functions.
unsafe impl Sync for Table {}

#[unsafe(no_mangle)]
pub extern "C" fn JVM_GetManagement(version: i32) -> *const c_void {
    /// This version moved one function forward, and so shifted all that follow its new slot.
    const VERSION_4: i32 = 0x2004_0000;
    static TABLE_4: LazyLock<Vec<usize>> = LazyLock::new(|| {
        let mut slots = TABLE.0.map(|function| function as usize).to_vec();
        slots.insert(9, slots[32]);
        slots
    });
    match version {
        _ if version != release().management_version => ptr::null(),
        VERSION_4 => TABLE_4.as_ptr().cast(),
        _ => TABLE.0.as_ptr().cast(),
    }
}

// The slots left empty are those that JDK 17's library never calls.
interface! {
    2 => |_| -> i32 { Ok(release().management_version) }
    3 => |_, support: &mut u32| -> i32 {
        *support = attributes::SUPPORTED;
        Ok(0)
    }
    4 => |thread, ids: Handle, depth: i32, infos: Handle| -> i32 { threads::fill_infos(thread, ids, depth, infos).map(|()| 0) }
    5 => |thread, manager: Nullable| -> Nullable { memory::pools_of(thread, manager).map(Some) }
    6 => |thread, pool: Nullable| -> Nullable { memory::managers_of(thread, pool).map(Some) }
    7 => |thread, pool: Handle| -> Nullable { memory::usage(thread, pool).map(Some) }
    8 => |thread, pool: Handle| -> Nullable { memory::peak_usage(thread, pool).map(Some) }
    9 => |thread, id: i64| -> i64 { Ok(threads::allocated_bytes(thread, &[id])[0]) }
    10 => |thread, ids: Handle, sizes: Handle| -> () {
        sizes.get(thread).write_elements(0, &threads::allocated_bytes(thread, ids.get(thread).elements()));
        Ok(())
    }
    // Builds of JDK 17 differ in where they expect this one.
    1 | 32 => |thread| -> i64 { Ok(lifecycle::total_allocated_bytes(thread) as i64) }
    11 => |thread, of_heap: bool| -> Nullable { memory::total_usage(thread, of_heap).map(Some) }
    12 => |thread, bean: Nullable, attribute: i32| -> i64 { attributes::long(thread, bean, attribute) }
    13 => |_, attribute: i32| -> bool { Ok(attributes::boolean(attribute)) }
    14 => |_, attribute: i32, value: bool| -> bool { Ok(attributes::set_boolean(attribute, value)) }
    16 => |thread| -> Nullable { threads::deadlocked(thread, false) }
    18 => |thread| -> Nullable { diagnostic::flag_names(thread).map(Some) }
    19 => |thread, names: Nullable, infos: *mut FlagInfo, count: i32| -> i32 {
        // SAFETY: the library passes a zeroed array of that length, and all zeros is a valid `FlagInfo`.
        diagnostic::fill_flags(thread, names, unsafe { std::slice::from_raw_parts_mut(infos, count as usize) })
    }
    20 => |thread| -> i32 { Err(unsupported(thread, "Merapi does not time its internal threads")) }
    21 => |thread, subject: u64, statistic: i32| -> bool { attributes::reset(thread, subject, statistic) }
    22 => |thread, pool: Handle, kind: i32, sensor: Handle| -> () { notifications::set_sensor(thread, pool, kind, sensor) }
    23 => |thread, pool: Handle, kind: i32, bytes: i64| -> i64 { notifications::set_threshold(thread, pool, kind, bytes) }
    24 => |thread, pool: Handle| -> Nullable { memory::collection_usage(thread, pool) }
    25 => |_, _collector: Handle, first: &mut std::mem::MaybeUninit<ExtraAttribute>| -> i32 {
        first.write(memory::THREAD_COUNT);
        Ok(1)
    }
    26 => |thread, collector: Handle, last: &mut LastCollection| -> () { memory::fill_last_collection(thread, collector, last) }
    27 => |thread, id: i64, with_system: bool| -> i64 { Ok(threads::cpu_times(thread, &[id], with_system)[0]) }
    28 => |thread, ids: Handle, times: Handle, with_system: bool| -> () {
        times.get(thread).write_elements(0, &threads::cpu_times(thread, ids.get(thread).elements(), with_system));
        Ok(())
    }
    29 => |thread, path: Nullable, only_live: bool| -> i32 { crate::heap_dump::for_bean(thread, path, only_live).map(|()| 0) }
    30 => |thread, monitors_only: bool| -> Nullable { threads::deadlocked(thread, !monitors_only) }
    31 => |thread, name: Nullable, value: u64| -> () { diagnostic::set_flag(thread, name, value) }
    33 => |thread, ids: Nullable, monitors: bool, synchronizers: bool, depth: i32| -> Nullable {
        threads::dump(thread, ids, monitors, synchronizers, depth).map(Some)
    }
    34 => |thread, collector: Handle, enabled: bool| -> () { notifications::enable(thread, collector, enabled) }
    35 => |thread| -> Nullable { diagnostic::command_names(thread).map(Some) }
    36 => |thread, names: Handle, infos: *mut CommandInfo| -> () {
        let described = diagnostic::describe_commands(thread, names)?;
        // SAFETY: the library has made room for one entry for each name.
        unsafe { infos.copy_from_nonoverlapping(described.as_ptr(), described.len()) };
        Ok(())
    }
    37 => |thread, name: Nullable, first: *mut ArgumentInfo| -> () {
        if diagnostic::argument_count(thread, name)? > 0 {
            // SAFETY: the library has made room for as many arguments as the command was said to have.
            unsafe { first.write(diagnostic::ARGUMENTS) };
        }
        Ok(())
    }
    38 => |thread, line: Nullable| -> Nullable { diagnostic::execute(thread, line).map(Some) }
    // Listeners would hear when the set of commands changes, which it never does.
    39 => |_| -> () { Ok(()) }
}

/// # Safety
/// `bits` is a `jvalue` that holds a reference.
unsafe fn reference_in(bits: u64) -> Nullable {
    // SAFETY: the caller's contract.
    ptr::NonNull::new(bits as *mut _).map(|slot| unsafe { Handle::from_slot(slot) })
}

fn unsupported(thread: &mut Thread, message: &str) -> Thrown {
    exceptions::throw(thread, "java/lang/UnsupportedOperationException", message)
}

fn illegal_argument(thread: &mut Thread, message: impl AsRef<str>) -> Thrown {
    exceptions::throw(thread, "java/lang/IllegalArgumentException", message)
}

fn text_of(thread: &mut Thread, string: Nullable) -> JavaResult<String> {
    string.map(|string| strings::to_string(string.get(thread))).ok_or_else(|| exceptions::null_pointer(thread))
}

fn string_array(thread: &mut Thread, texts: Vec<impl AsRef<str>>) -> JavaResult<Handle> {
    objects::array_mapped(thread, known::STRING.get(), texts, |thread, text| {
        strings::from_str(thread, text.as_ref()).map(Some)
    })
}
