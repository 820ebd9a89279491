//! What each thread is doing at one instant: its frames, its locks, and whom it waits for.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, mem};

use merapi_classfile::mutf8;
use merapi_runtime::frames::Activation;
use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::threading::fields;
use merapi_runtime::threading::stack::Stack;
use merapi_runtime::threading::waiting::Status;
use merapi_runtime::{Handle, JavaThread, Reference, Thread, gc, known, strings};

merapi_runtime::known! {
    SYNCHRONIZER = "java/util/concurrent/locks/AbstractOwnableSynchronizer" {
        SYNCHRONIZER_OWNER: Reference = "exclusiveOwnerThread",
    }
}

/// A frame as text, which outlives its class.
pub struct Frame {
    pub loader: Option<String>,
    pub module: Option<String>,
    pub module_version: Option<String>,
    pub class: String,
    pub method: String,
    pub file: Option<String>,
    /// As `StackTraceElement` has it: -1 if unknown, -2 in a native method.
    pub line: i32,
}

pub struct Snapshot {
    pub shared: &'static JavaThread,
    pub object: Handle,
    pub name: String,
    /// The bits of [`Status`].
    pub status: i32,
    pub is_in_native: bool,
    /// The address of the innermost frame.
    pub last_frame: usize,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// The monitors that the thread has entered, each with the index of its frame where that is known.
    pub monitors: Vec<(Handle, Option<usize>)>,
    /// The locks that the optimiser has removed with their objects: the index of the frame, and the name of the class.
    pub elided_locks: Vec<(usize, String)>,
    pub synchronizers: Vec<Handle>,
    /// The monitor that the thread waits for or on, or what it is parked for.
    pub blocker: Option<Handle>,
    /// The index of the snapshot whose thread owns `blocker`.
    pub blocker_owner: Option<usize>,
    /// The virtual thread that this one carries, and is said to be parked for.
    pub mounted: Option<Box<Snapshot>>,
}

impl Snapshot {
    /// The thread whose code is running: this one, or the one that it carries.
    pub fn running(&self) -> &Self {
        self.mounted.as_deref().unwrap_or(self)
    }

    pub fn is_parked(&self) -> bool {
        [Status::Parked as i32, Status::ParkedTimed as i32].contains(&self.status)
    }

    pub fn is_blocked(&self) -> bool {
        self.status == Status::Blocked as i32
    }

    /// Whether the thread has let go of this monitor, in `Object.wait`, or has yet to get it.
    pub fn awaits(&self, monitor: Handle) -> bool {
        !self.is_parked() && self.blocker.is_some_and(|blocker| blocker.is_same(monitor))
    }
}

/// The threads for whose objects `depth_of` gives a number of frames, and any that they may be waiting for.
/// Finding their synchronizers takes a walk of the whole heap.
pub fn snapshot(
    thread: &mut Thread,
    depth_of: impl Fn(Handle) -> Option<usize>,
    with_synchronizers: bool,
) -> Vec<Snapshot> {
    while_stopped(thread, |thread, stopped| {
        let with_object: Vec<_> = stopped
            .threads()
            .iter()
            .filter_map(|&other| Some((other, thread.handle_raw(other.raw_object()?))))
            .collect();
        let (mut all, mut rest) = (Vec::new(), Vec::new());
        for (other, object) in with_object {
            match depth_of(object) {
                Some(depth) => all.push(snapshot_one(thread, other, object, depth)),
                None => rest.push((other, object)),
            }
        }
        let may_have_owner = |one: &Snapshot| {
            one.blocker.is_some_and(|blocker| !one.is_parked() || SYNCHRONIZER.is_supertype_of(blocker.class()))
        };
        if all.iter().map(Snapshot::running).any(may_have_owner) {
            all.extend(rest.into_iter().map(|(other, object)| snapshot_one(thread, other, object, 0)));
        }

        let address = |object: Handle| object.raw().address();
        let threads: HashMap<_, _> = all
            .iter()
            .enumerate()
            .flat_map(|(index, one)| [one, one.running()].map(|it| (address(it.object), index)))
            .collect();
        let mut monitors = HashMap::new();
        for (index, one) in all.iter().enumerate().flat_map(|(index, one)| [(index, one), (index, one.running())]) {
            monitors
                .extend(one.monitors.iter().filter(|(it, _)| !one.awaits(*it)).map(|(it, _)| (address(*it), index)));
        }
        let synchronizer_owner = |thread: &Thread, object: Handle| {
            let owner = SYNCHRONIZER
                .is_supertype_of(object.class())
                .then(|| object.get(thread).reference(&SYNCHRONIZER_OWNER))??;
            threads.get(&owner.raw().address()).copied()
        };
        for one in &mut all {
            let one = if let Some(mounted) = one.mounted.as_deref_mut() { mounted } else { one };
            one.blocker_owner = one.blocker.and_then(|blocker| {
                if one.is_parked() {
                    synchronizer_owner(thread, blocker)
                } else {
                    monitors.get(&address(blocker)).copied()
                }
            });
        }
        if with_synchronizers {
            gc::walk(stopped, |object| {
                if let Some(owner) = thread.scope(|thread| synchronizer_owner(thread, thread.handle_raw(object))) {
                    all[owner].synchronizers.push(thread.handle_raw(object));
                }
            });
        }
        all
    })
}

fn snapshot_one(thread: &mut Thread, other: &'static JavaThread, object: Handle, depth: usize) -> Snapshot {
    // A virtual thread that is pinned waits through its carrier.
    let status = fields::STATUS.read(object);
    let of = |thread: &mut Thread, object: Handle, stack: Stack| {
        // There may be more frames than handles.
        let frames = stack.activations.iter().take(depth).map(|it| thread.scope(|thread| frame(thread, it))).collect();
        let monitors = stack.monitors().map(|(monitor, frame)| (thread.handle_raw(monitor), frame)).collect();
        let mut blocker = None;
        if [Status::Parked as i32, Status::ParkedTimed as i32].contains(&status) {
            blocker = object.reference(thread, &known::THREAD_PARK_BLOCKER);
        } else if [Status::Blocked, Status::Waiting, Status::WaitingTimed].map(|it| it as i32).contains(&status) {
            blocker = stack.awaited.map(|monitor| thread.handle_raw(monitor));
        }
        Snapshot {
            shared: other,
            object,
            name: object.get(thread).reference(&known::THREAD_NAME).map(strings::to_string).unwrap_or_default(),
            status,
            is_in_native: other.state() == merapi_layout::thread::state::NATIVE,
            last_frame: other.head.last_frame.get(),
            frames,
            monitors,
            elided_locks: stack.elided_locks.iter().map(|(index, class)| (*index, class.external_name())).collect(),
            synchronizers: Vec::new(),
            blocker,
            blocker_owner: None,
            mounted: None,
        }
    };
    let own = of(thread, object, Stack::of_platform_thread(other, depth > 0));
    let Some((mounted, stack)) = Stack::of_mounted_thread(other, depth > 0) else { return own };
    let mounted = thread.handle_raw(mounted);
    let mounted = of(thread, mounted, stack);
    let (status, blocker) = (Status::Parked as i32, Some(mounted.object));
    Snapshot { status, blocker, is_in_native: false, mounted: Some(mounted.into()), ..own }
}

fn frame(thread: &Thread, activation: &Activation) -> Frame {
    let class = activation.method.class();
    let loader_name =
        class.loader().object(thread).and_then(|loader| loader.get(thread).reference(&known::LOADER_NAME));
    Frame {
        loader: loader_name.map(strings::to_string),
        module: class.module().name().map(str::to_owned),
        module_version: class.module().version().map(str::to_owned),
        class: class.external_name(),
        method: mutf8::to_string(activation.method.name()).into(),
        file: class.attributes().source_file(class.pool()).map(|file| mutf8::to_string(file).into()),
        line: activation.body.map_or(-2, |body| body.line_at(activation.bci).map_or(-1, i32::from)),
    }
}

/// Each cycle of threads that wait for one another's locks, as indices into `all`.
pub fn deadlocks(all: &[Snapshot], with_synchronizers: bool) -> Vec<Vec<usize>> {
    let awaited = |index: usize| {
        let one = all[index].running();
        one.blocker_owner.filter(|_| one.is_blocked() || with_synchronizers && one.is_parked())
    };
    let mut visited = vec![false; all.len()];
    let cycle_from = |start| {
        let mut path = Vec::new();
        let mut next = Some(start);
        while let Some(index) = next.filter(|&index| !mem::replace(&mut visited[index], true)) {
            path.push(index);
            next = awaited(index);
        }
        path.iter().position(|&index| Some(index) == next).map(|first| path.split_off(first))
    };
    (0..all.len()).filter_map(cycle_from).collect()
}

/// User and system time together.
pub fn cpu_time(thread: &JavaThread) -> Option<Duration> {
    let id @ 1.. = thread.os_id() else { return Some(Duration::ZERO) };
    // How Linux numbers the scheduler's clock of one thread.
    let clock = !id << 3 | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub fn user_time(thread: &JavaThread) -> Option<Duration> {
    /// The position of `utime` among the fields after the name. Its unit is a hundredth of a second.
    const UTIME: usize = 11;
    let id @ 1.. = thread.os_id() else { return Some(Duration::ZERO) };
    let stat = fs::read(format!("/proc/self/task/{id}/stat")).ok()?;
    let ticks: u64 = String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(UTIME)?.parse().ok()?;
    Some(Duration::from_millis(ticks * 10))
}
