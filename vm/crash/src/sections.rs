//! What the report says. Its first lines and headings are those that tools look for in HotSpot's.

use std::backtrace::Backtrace;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::ops::ControlFlow;

use merapi_layout::thread::state;
use merapi_runtime::frames::Frame;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{JavaThread, Loader, Object, code_cache, gc, known, options, safepoint, strings};

use crate::{FAULTS, Fault, PANIC, places};

const MAX_FRAMES: usize = 200;
const RECENT_CLASSES: usize = 10;

type Section = fn(&mut dyn Write, &Fault) -> io::Result<()>;

pub(crate) const ALL: &[Section] = &[
    summary,
    command_line,
    current_thread,
    native_frames,
    faulting_java_frame,
    java_frames,
    vm_frames,
    registers,
    stack_top,
    instructions,
    threads,
    memory,
    events,
    flags,
    mappings,
];

fn heading(out: &mut dyn Write, title: &str) -> io::Result<()> {
    let spaced: Vec<_> = title.chars().map(String::from).collect();
    writeln!(out, "\n---------------  {}  ---------------\n", spaced.join(" "))
}

pub(crate) fn summary(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    let (options, pc) = (options(), fault.registers.pc());
    // SAFETY: the call has no preconditions.
    let ids = format!("pid={}, tid={}", std::process::id(), unsafe { libc::gettid() });
    writeln!(out, "#\n# A fatal error has been detected by the Java Runtime Environment:\n#")?;
    let signal = FAULTS.iter().find(|(signal, _)| *signal == fault.signal);
    if let Some((number, name)) = signal {
        writeln!(out, "#  {name} ({number:#x}) at pc={pc:#018x}, {ids}")?;
    } else if let Some((place, message)) = PANIC.get() {
        writeln!(out, "#  Internal Error ({place}), {ids}\n#  fatal error: {}", message.replace('\n', "\n#  "))?;
    }
    writeln!(out, "#\n# JRE version: {}", options.jdk.runtime_version)?;
    writeln!(out, "# Java VM: {} ({}, {})", options.vm_name(), options.vm_version(), options.vm_info())?;
    if signal.is_some() {
        writeln!(out, "# Problematic frame:\n# {}", places::describe(pc))?;
        if JavaThread::current().is_some_and(|thread| thread.state() == state::NATIVE) {
            writeln!(out, "#\n# The crash happened outside the Java Virtual Machine in native code.")?;
        }
    }
    writeln!(out, "#")
}

fn command_line(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    heading(out, "SUMMARY")?;
    let words: Vec<_> =
        options().input_arguments.iter().chain(options().property("sun.java.command")).cloned().collect();
    writeln!(out, "Command Line: {}", words.join(OsStr::new(" ")).display())?;
    writeln!(out, "Host: {} cores, {}M", options().processors, options().memory >> 20)?;
    writeln!(out, "Elapsed time: {:.3} seconds", merapi_flags::log::uptime().as_secs_f64())
}

fn describe_thread(thread: &JavaThread) -> String {
    // SAFETY: if a collection is moving the object, the step faults and is given up.
    let name = thread.raw_object().and_then(|object| unsafe { Object::new(object) }.reference(&known::THREAD_NAME));
    let kind = name.map_or_else(|| "VMThread".to_owned(), |name| format!("JavaThread {:?}", strings::to_string(name)));
    let state = match thread.state() {
        state::RUNNING => "running",
        state::NATIVE => "in native code",
        _ => "blocked",
    };
    format!("{kind} [{state}, id={}]", thread.os_id())
}

fn current_thread(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    heading(out, "THREAD")?;
    match JavaThread::current() {
        Some(thread) => writeln!(out, "Current thread ({:#018x}):  {}", thread.address(), describe_thread(thread)),
        None => writeln!(out, "Current thread is not attached to the VM"),
    }
}

fn native_frames(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    let pc = fault.registers.pc();
    writeln!(out, "\nNative frames: (J=generated code, V=VM code, C=native code)\n{}", places::describe(pc))?;
    let mut addresses = [std::ptr::null_mut(); MAX_FRAMES];
    // SAFETY: the buffer has that much room.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), MAX_FRAMES as i32) };
    let addresses = addresses.iter().take(count as usize).map(|&address| address as usize);
    let mut callers = addresses.skip_while(|&address| address != pc).skip(1);
    callers.try_for_each(|address| writeln!(out, "{}", places::describe(address)))
}

fn write_activations(out: &mut dyn Write, frame: &Frame) -> io::Result<()> {
    let mut result = Ok(());
    let _ = frame.format().visit_activations(frame, &mut |activation| {
        result = writeln!(out, "j  {activation} bci={} pc={:#x}", activation.bci, frame.pc);
        ControlFlow::Continue(())
    });
    result
}

/// Generated code describes itself only where it calls, so this frame may be unreadable.
fn faulting_java_frame(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    writeln!(out, "\nJava frames:")?;
    let (pc, fp, sp) = (fault.registers.pc(), fault.registers.fp(), fault.registers.sp());
    code_cache::find_blob(pc + 1).map_or(Ok(()), |blob| write_activations(out, &Frame { pc, fp, sp, blob }))
}

fn java_frames(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    let top = if places::is_generated(fault.registers.pc()) {
        // SAFETY: generated code keeps the frame pointer. If it is wrong, the step faults and is given up.
        Some(unsafe { Frame::above(fault.registers.fp()) })
    } else {
        JavaThread::current().and_then(|thread| thread.frames().next())
    };
    let frames = std::iter::successors(top, |frame| frame.format().caller(frame));
    frames.take(MAX_FRAMES).try_for_each(|frame| write_activations(out, &frame))
}

fn vm_frames(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    writeln!(out, "\nNative frames with their sources, from the report's own on:\n{}", Backtrace::force_capture())
}

fn registers(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    writeln!(out, "siginfo: si_signo: {}, si_code: {}, si_addr: {:#018x}", fault.signal, fault.code, fault.address)?;
    write!(out, "\nRegisters:\n{}", fault.registers)
}

/// Writes `rows` rows of `N` values each, from `start` on.
fn dump<T: Copy + std::fmt::LowerHex, const N: usize>(
    out: &mut dyn Write,
    start: usize,
    rows: usize,
) -> io::Result<()> {
    (start..).step_by(size_of::<[T; N]>()).take(rows).try_for_each(|address| {
        // SAFETY: if the memory is not readable, the step faults and is given up.
        let row = unsafe { (address as *const [T; N]).read_unaligned() };
        writeln!(out, "{address:#018x}:   {}", row.map(|value| format!("{value:00$x}", 2 * size_of::<T>())).join(" "))
    })
}

fn stack_top(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    writeln!(out, "\nTop of Stack: (sp={:#018x})", fault.registers.sp())?;
    dump::<usize, 2>(out, fault.registers.sp(), 16)
}

fn instructions(out: &mut dyn Write, fault: &Fault) -> io::Result<()> {
    writeln!(out, "\nInstructions: (pc={:#018x})", fault.registers.pc())?;
    dump::<u8, 16>(out, fault.registers.pc().saturating_sub(64), 8)
}

fn threads(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    heading(out, "PROCESS")?;
    writeln!(out, "Java Threads: ( => current thread )")?;
    lifecycle::all_threads().into_iter().try_for_each(|thread| {
        let mark = if JavaThread::current().is_some_and(|own| std::ptr::eq(own, thread)) { "=>" } else { "" };
        writeln!(out, "{mark:2}{:#018x} {}", thread.address(), describe_thread(thread))
    })
}

fn memory(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    writeln!(out, "\n{}", gc::describe_heap())
}

fn events(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    let (safepoints, stopped) = safepoint::totals();
    writeln!(out, "Safepoints: {safepoints}, for {stopped:?} in all")?;
    writeln!(out, "\nClasses that each loader defined last:")?;
    for classes in Loader::all().into_iter().rev().take(RECENT_CLASSES).map(Loader::classes) {
        classes.iter().rev().take(RECENT_CLASSES).try_for_each(|class| writeln!(out, "  {}", **class))?;
    }
    Ok(())
}

fn flags(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    writeln!(out, "\nVM flags: {}", options().flags.command_line())
}

fn mappings(out: &mut dyn Write, _: &Fault) -> io::Result<()> {
    writeln!(out, "\nDynamic libraries:")?;
    out.write_all(&std::fs::read("/proc/self/maps")?)?;
    writeln!(out, "\nEND.")
}
