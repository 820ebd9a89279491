//! Turns a frame of optimised code into the interpreter frames that it stands for.

use std::time::Duration;

use merapi_backend::tables::{PackedSource, Source, StopKind, VirtualObject};
use merapi_baseline::{Continuation, FrameImage, rebuild_frames};
use merapi_classfile::{Instruction, Kind};
use merapi_flags::flag;
use merapi_layout::thread::Resume;
use merapi_optimizer::ir::{self, Reason, Type};
use merapi_optimizer::vm::MethodId;
use merapi_runtime::safepoint::stop_the_world;
use merapi_runtime::{Class, Handle, JavaResult, JavaThread, Offset, Thread, calls, monitor, objects, options};

use crate::frames::{self, OptimizedFrame, body_of};
use crate::registry::REGISTRY;
use crate::report;

/// How the frame's last call ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// It left nothing that the interpreter needs.
    Interrupted,
    Returned(Word),
    /// With the thread's exception.
    Threw,
}

/// A value, in a form that survives collections.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Bits(u64),
    Object(Handle),
    /// By its name.
    Virtual(u16),
}

impl Word {
    /// # Safety
    /// `address` is zero or an object's current address.
    unsafe fn reference(thread: &Thread, address: u64) -> Self {
        // SAFETY: the caller's contract.
        unsafe { thread.handle_address(address) }.map_or(Self::Bits(0), Self::Object)
    }
}

fn read(thread: &Thread, frame: &OptimizedFrame, source: PackedSource) -> Word {
    let constant = |index: u16| frame.optimized.tables.constants[usize::from(index)];
    match source.unpack() {
        Source::Dead => Word::Bits(0),
        Source::Narrow(home) => Word::Bits((frame.read(home) as u32).into()),
        Source::Wide(home) => Word::Bits(frame.read(home)),
        Source::NarrowConstant(index) | Source::WideConstant(index) => Word::Bits(constant(index)),
        // SAFETY: nothing has collected since the frame stopped, or else the home is among its roots.
        Source::Reference(home) => unsafe { Word::reference(thread, frame.read(home)) },
        // SAFETY: the constant is zero or the address of a root slot.
        Source::ReferenceConstant(index) => unsafe {
            Word::reference(thread, (constant(index) as usize as *const u64).as_ref().map_or(0, |&address| address))
        },
        Source::Virtual(name) => Word::Virtual(name),
    }
}

/// What `valueOf` would have given for a small value. Storing that value in it again changes nothing.
fn shared_box(thread: &Thread, frame: &OptimizedFrame, description: &VirtualObject) -> Option<Handle> {
    let ((cache, lowest), &(_, kind, value)) = (description.cache?, description.fields.first()?);
    let (Word::Object(cache), Word::Bits(bits)) = (read(thread, frame, cache), read(thread, frame, value)) else {
        return None;
    };
    let value = if kind == Kind::Long { bits as i64 } else { (bits as i32).into() };
    let index = usize::try_from(value.checked_sub(lowest.into())?).ok().filter(|&index| index < cache.length())?;
    cache.element(thread, index)
}

/// The objects whose allocation the optimiser had removed, now made.
struct Materialized<'a> {
    descriptions: &'a [VirtualObject],
    objects: Vec<Handle>,
}

impl<'a> Materialized<'a> {
    fn allocate(thread: &mut Thread, frame: &OptimizedFrame, descriptions: &'a [VirtualObject]) -> JavaResult<Self> {
        let fields = descriptions.iter().flat_map(|description| &description.fields);
        let values: Vec<_> = fields.map(|&(.., source)| read(thread, frame, source)).collect();
        let allocate = |description: &VirtualObject| {
            if let Some(shared) = shared_box(thread, frame, description) {
                return Ok(shared);
            }
            // SAFETY: the frame keeps the classes that its code names loaded.
            let class = unsafe { Class::at(description.class.0) };
            match description.length {
                Some(length) => objects::new_array(thread, class, length as usize),
                None => objects::new_instance(thread, class),
            }
        };
        let this = Self { descriptions, objects: descriptions.iter().map(allocate).collect::<JavaResult<_>>()? };
        let mut values = values.into_iter();
        for (description, &object) in descriptions.iter().zip(&this.objects) {
            for (&(offset, kind, _), value) in description.fields.iter().zip(&mut values) {
                // SAFETY: the optimiser saw a store of this kind at this offset.
                unsafe {
                    match (kind, kind.size()) {
                        (Kind::Reference, _) => object.set_reference(Offset::new(offset), this.object(value)),
                        (_, 1) => object.write(Offset::new(offset), this.bits(value) as u8),
                        (_, 2) => object.write(Offset::new(offset), this.bits(value) as u16),
                        (_, 4) => object.write(Offset::new(offset), this.bits(value) as u32),
                        _ => object.write(Offset::new(offset), this.bits(value)),
                    }
                }
            }
            // No other thread can reach the object, so this never waits.
            (0..description.locks).for_each(|_| monitor::enter(thread, object));
        }
        Ok(this)
    }

    fn object(&self, word: Word) -> Option<Handle> {
        match word {
            Word::Bits(_) => None,
            Word::Object(object) => Some(object),
            Word::Virtual(name) => {
                let index = self.descriptions.iter().position(|description| description.name == name);
                Some(self.objects[index.expect("a frame state describes the objects that it names")])
            }
        }
    }

    /// For a reference, its address until the next safepoint.
    fn bits(&self, word: Word) -> u64 {
        match word {
            Word::Bits(bits) => bits,
            _ => self.object(word).map_or(0, |object| object.raw().address() as u64),
        }
    }
}

/// Says where the thread goes on. If the heap has no room for the frame's objects, nothing is changed.
pub(crate) fn deoptimize(thread: &mut Thread, frame: &OptimizedFrame, outcome: Outcome) -> JavaResult<Resume> {
    let (tables, stop) = (&frame.optimized.tables, frame.stop.expect("only a frame at a stop deoptimises"));
    let mut scopes: Vec<_> = tables.scopes(stop).collect();
    scopes.reverse();
    // For each scope its slots, and then its lock.
    let mut words = Vec::new();
    for &(scope, slots) in &scopes {
        let mut carried = None;
        for &source in slots.iter().chain([&scope.lock]) {
            let word = read(thread, frame, source);
            // The interpreter wants a `long` or `double` in the second of its slots.
            words.push(carried.take().unwrap_or(word));
            if matches!(source.unpack(), Source::Wide(_) | Source::WideConstant(_)) {
                carried = Some(word);
            }
        }
    }
    let exception = thread.take_exception();
    let objects = Materialized::allocate(thread, frame, tables.objects(stop)).inspect_err(|_| {
        // The frame is about to be popped by the error.
        if matches!(outcome, Outcome::Threw) || stop.kind == StopKind::Allocation {
            let locks = scopes
                .iter()
                .scan(0, |end, (_, slots)| Some(words[*end..][slots.len()]).inspect(|_| *end += slots.len() + 1));
            for lock in locks {
                if let Word::Object(object) = lock {
                    monitor::try_exit(thread, object.raw());
                }
            }
        }
    })?;

    let bits: Vec<_> = words.iter().map(|&word| objects.bits(word)).collect();
    let mut rest = &bits[..];
    let images = scopes.iter().map(|&(scope, slots)| {
        let own;
        (own, rest) = rest.split_at(slots.len() + 1);
        let (locals, stack) = own[..slots.len()].split_at(scope.local_count.into());
        FrameImage { body: body_of(scope.method), bci: scope.bci.into(), locals, stack, lock: own[slots.len()] }
    });
    let mut images: Vec<_> = images.collect();
    let is_under_way = scopes.last().is_some_and(|(scope, _)| scope.resume == ir::Resume::After);
    let continuation = match (outcome, images.last_mut()) {
        (Outcome::Threw, _) => Continuation::Rethrow,
        (Outcome::Returned(result), Some(top)) if is_under_way => match top.body.instruction_at(top.bci) {
            Instruction::Invoke(..) => Continuation::AfterCall(objects.bits(result)),
            other => {
                assert!(
                    matches!(other, Instruction::MonitorEnter | Instruction::MonitorExit),
                    "{other:?} is under way"
                );
                top.bci += 1;
                Continuation::Reexecute
            }
        },
        _ => Continuation::Reexecute,
    };
    thread.head.exception.set(exception.map_or(0, |exception| exception.raw().address()));
    rebuild_frames(thread, frame.fp, &images, continuation);
    Ok(thread.head.resume.take())
}

/// Records a failed speculation, so that the next compilation does not repeat it.
pub(crate) fn blame(frame: &OptimizedFrame, reason: Reason, method: MethodId, bci: u16) {
    report::failed(frame.code, reason, body_of(method), bci);
    REGISTRY.lock().record_failure(frame.code.label, body_of(method), bci, reason);
}

/// What optimised code calls when a guard fails, or with both result registers when it finds itself invalid.
///
/// # Safety
/// Only its runtime stub calls this.
pub(crate) unsafe extern "C" fn leave_optimized_code(
    integer: u64,
    float: u64,
    _: u64,
    thread: &'static JavaThread,
) -> u64 {
    let work = |thread: &mut Thread| {
        // SAFETY: only optimised code calls the stub.
        let frame = unsafe { OptimizedFrame::of(&thread.frames().next().expect("generated code called")) };
        let outcome = match frame.stop.map(|stop| stop.kind) {
            Some(StopKind::Exit { reason, method, bci }) => {
                blame(&frame, reason, method, bci);
                Outcome::Interrupted
            }
            Some(StopKind::Call { result, .. }) => Outcome::Returned(match result {
                // SAFETY: the call has only just returned it.
                Type::Reference => unsafe { Word::reference(thread, integer) },
                _ => Word::Bits(if result.is_floating() { float } else { integer }),
            }),
            Some(StopKind::Allocation) | None => Outcome::Interrupted,
        };
        let resume = deoptimize(thread, &frame, outcome)?;
        thread.head.resume.set(resume);
        Ok(0)
    };
    // SAFETY: the caller's contract.
    unsafe { calls::enter(thread, work) }
}

/// `-XX:+DeoptimizeALot`: keeps sending every optimised frame back to the interpreter, and keeps the code.
pub(crate) fn deoptimize_a_lot(thread: &mut Thread) {
    let interval = Duration::from_micros(options().flags.get(flag::DeoptimizeALotInterval));
    loop {
        thread.blocked(|| std::thread::sleep(interval));
        stop_the_world(thread, |stopped| frames::deoptimize_on_return(stopped, |_| true));
    }
}
