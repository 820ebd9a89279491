//! The text of `jstack` and SIGQUIT, in HotSpot's format, which analysers parse.

use std::fmt::{self, Display, Formatter};

use merapi_flags::log;
use merapi_runtime::threading::fields;
use merapi_runtime::threading::waiting::Status;
use merapi_runtime::{Handle, Thread, known, mirror, options, release};

use crate::threads::{self, Frame, Snapshot};

/// For each status, what the thread is said to be doing, and its state.
const STATES: [(Status, &str, &str); 7] = [
    (Status::Runnable, "runnable", "RUNNABLE"),
    (Status::Sleeping, "waiting on condition", "TIMED_WAITING (sleeping)"),
    (Status::Waiting, "in Object.wait()", "WAITING (on object monitor)"),
    (Status::WaitingTimed, "in Object.wait()", "TIMED_WAITING (on object monitor)"),
    (Status::Parked, "waiting on condition", "WAITING (parking)"),
    (Status::ParkedTimed, "waiting on condition", "TIMED_WAITING (parking)"),
    (Status::Blocked, "waiting for monitor entry", "BLOCKED (on object monitor)"),
];

pub fn text(thread: &mut Thread, with_synchronizers: bool) -> String {
    thread.scope(|thread| {
        let all = threads::snapshot(thread, |_| Some(usize::MAX), with_synchronizers);
        fmt::from_fn(|f| write_dump(f, &all, with_synchronizers)).to_string()
    })
}

fn write_dump(f: &mut Formatter<'_>, all: &[Snapshot], with_synchronizers: bool) -> fmt::Result {
    let options = options();
    writeln!(f, "{}", log::local_time(c"%Y-%m-%d %H:%M:%S"))?;
    writeln!(f, "Full thread dump {} ({} {}):\n", options.vm_name(), options.vm_version(), options.vm_info())?;
    for one in all {
        write_heading(f, one)?;
        write_stack(f, one)?;
        if let Some(mounted) = &one.mounted {
            writeln!(f, "   Mounted virtual thread #{}", mounted.object.read(&known::THREAD_ID))?;
            write_stack(f, mounted)?;
        }
        if with_synchronizers {
            writeln!(f, "\n   Locked ownable synchronizers:")?;
            one.synchronizers.iter().try_for_each(|&synchronizer| writeln!(f, "\t- {}", lock(synchronizer)))?;
            if one.synchronizers.is_empty() {
                writeln!(f, "\t- None")?;
            }
        }
        writeln!(f)?;
    }
    let cycles = threads::deadlocks(all, true);
    cycles.iter().try_for_each(|cycle| write_deadlock(f, all, cycle))?;
    match cycles.len() {
        0 => Ok(()),
        count => writeln!(f, "Found {count} deadlock{}.\n", if count == 1 { "" } else { "s" }),
    }
}

fn write_heading(f: &mut Formatter<'_>, one: &Snapshot) -> fmt::Result {
    let (_, activity, state) = STATES.iter().find(|(status, ..)| *status as i32 == one.status).unwrap_or(&STATES[0]);
    let os_id = one.shared.os_id();
    let (in_brackets, nid) = match release().dumps_decimal_thread_ids {
        true => (format!(" [{os_id}]"), os_id.to_string()),
        false => (String::new(), format!("{os_id:#x}")),
    };
    let activity = if one.mounted.is_some() { String::new() } else { format!("nid={nid} {activity} ") };
    writeln!(
        f,
        "\"{}\" #{}{in_brackets}{} prio={} os_prio=0 cpu={:.2}ms tid={:#018x} {activity} [{:#018x}]",
        one.name,
        one.object.read(&known::THREAD_ID),
        if fields::DAEMON.read(one.object) == 0 { "" } else { " daemon" },
        fields::PRIORITY.read(one.object),
        threads::cpu_time(one.shared).unwrap_or_default().as_secs_f64() * 1e3,
        one.shared.address(),
        one.last_frame,
    )?;
    match &one.mounted {
        Some(mounted) => writeln!(f, "   Carrying virtual thread #{}", mounted.object.read(&known::THREAD_ID)),
        None => writeln!(f, "   java.lang.Thread.State: {state}"),
    }
}

fn write_stack(f: &mut Formatter<'_>, one: &Snapshot) -> fmt::Result {
    let write_locked = |f: &mut Formatter<'_>, frame| {
        let mut own = one.monitors.iter().filter(|(_, owner)| *owner == frame);
        own.try_for_each(|(monitor, _)| writeln!(f, "\t- locked {}", lock(*monitor)))
    };
    for (index, frame) in one.frames.iter().enumerate() {
        writeln!(f, "\tat {frame}")?;
        if let Some(blocker) = one.blocker.filter(|_| index == 0 && one.mounted.is_none()) {
            let wait = match (one.is_parked(), one.is_blocked()) {
                (true, _) => "parking to wait for ",
                (_, true) => "waiting to lock",
                _ => "waiting on",
            };
            writeln!(f, "\t- {wait} {}", lock(blocker))?;
        }
        write_locked(f, Some(index))?;
        for (_, class) in one.elided_locks.iter().filter(|lock| lock.0 == index) {
            writeln!(f, "\t- eliminated <owner is scalar replaced> (a {class})")?;
        }
    }
    write_locked(f, None)
}

fn write_deadlock(f: &mut Formatter<'_>, all: &[Snapshot], cycle: &[usize]) -> fmt::Result {
    writeln!(f, "Found one Java-level deadlock:\n{}", "=".repeat(29))?;
    let members = || cycle.iter().map(|&index| &all[index]);
    for (one, owner) in members().zip(members().cycle().skip(1)) {
        let blocker = one.running().blocker.expect("a thread in a cycle waits for something");
        let (address, class) = (blocker.raw().address(), blocker.class().external_name());
        let wait = if one.running().is_parked() {
            format!("waiting for ownable synchronizer {address:#018x}, (a {class})")
        } else {
            format!("waiting to lock monitor {address:#018x} (object {address:#018x}, a {class})")
        };
        writeln!(f, "\"{}\":\n  {wait},\n  which is held by \"{}\"\n", one.name, owner.name)?;
    }
    writeln!(f, "Java stack information for the threads listed above:\n{}", "=".repeat(51))?;
    for one in members() {
        writeln!(f, "\"{}\":", one.name)?;
        write_stack(f, one.running())?;
    }
    writeln!(f)
}

fn lock(object: Handle) -> String {
    let of = known::CLASS.is(object.class()).then(|| format!(" for {}", *mirror::class_of(object)));
    format!("<{:#018x}> (a {}{})", object.raw().address(), *object.class(), of.unwrap_or_default())
}

impl Display for Frame {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}(", self.class, self.method)?;
        match (&self.module, &self.module_version) {
            (Some(module), Some(version)) => write!(f, "{module}@{version}/")?,
            (Some(module), None) => write!(f, "{module}/")?,
            (None, _) => {}
        }
        match (&self.file, self.line) {
            (_, -2) => write!(f, "Native Method)"),
            (None, _) => write!(f, "Unknown Source)"),
            (Some(file), -1) => write!(f, "{file})"),
            (Some(file), line) => write!(f, "{file}:{line})"),
        }
    }
}
