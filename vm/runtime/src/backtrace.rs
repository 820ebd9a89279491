//! The frames that a `Throwable` remembers.
//!
//! `Throwable.backtrace` is a `long[]` with a word for each frame. If some of their classes could be unloaded, it is
//! an `Object[]` of that array and those classes' mirrors.

use std::fmt;

use merapi_classfile::{Kind, mutf8};
use merapi_flags::flag;
use merapi_layout::class::Shape;
use smallvec::SmallVec;

use crate::frames::Activation;
use crate::{Body, ClassRef, Handle, JavaResult, JavaThread, Method, Thread, known, objects};

const NATIVE: u64 = 1 << 31;
const BELOW_HIDDEN: u64 = 1 << 30;

/// A remembered frame.
#[derive(Clone, Copy)]
pub struct Entry {
    pub activation: Activation,
    /// Whether this is the first entry, and hidden frames were running above it.
    pub is_below_hidden: bool,
}

impl Entry {
    fn encode(self) -> u64 {
        let Activation { method, body, bci } = self.activation;
        let (address, kind) = body.map_or((method.address(), NATIVE), |body| (body.address(), 0));
        u64::from(address) << 32 | kind | if self.is_below_hidden { BELOW_HIDDEN } else { 0 } | u64::from(bci)
    }

    /// # Safety
    /// The word is from `encode`, and its class is still loaded.
    unsafe fn decode(word: u64) -> Self {
        let (address, bci) = ((word >> 32) as u32, (word & (BELOW_HIDDEN - 1)) as u32);
        // SAFETY: the caller's contract.
        let activation = unsafe {
            if word & NATIVE == 0 {
                Activation::in_body(Body::at(address), bci)
            } else {
                Activation::native(Method::at(address))
            }
        };
        Self { activation, is_below_hidden: word & BELOW_HIDDEN != 0 }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.activation.fmt(f)
    }
}

/// As a line of a stack trace that the VM prints.
impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let class = self.method.class();
        write!(f, "{}.{}(", *class, mutf8::to_string(self.method.name()))?;
        match (class.module().name(), class.module().version()) {
            (Some(module), Some(version)) => write!(f, "{module}@{version}/")?,
            (Some(module), None) => write!(f, "{module}/")?,
            (None, _) => {}
        }
        let file = class.attributes().source_file(class.pool()).map(mutf8::to_string);
        match (self.body.map(|body| body.line_at(self.bci)), file) {
            (None, _) => write!(f, "Native Method)"),
            (_, None) => write!(f, "Unknown Source)"),
            (Some(None), Some(file)) => write!(f, "{file})"),
            (Some(Some(line)), Some(file)) => write!(f, "{file}:{line})"),
        }
    }
}

/// Visits the frames that belong in the trace of an exception of `class`, until `visit` returns false.
#[inline]
fn capture(thread: &JavaThread, class: ClassRef, mut visit: impl FnMut(Entry) -> bool) {
    let (mut is_making_exception, mut is_first, mut saw_hidden) = (true, true, false);
    thread.find_activation(|activation| {
        let method = activation.method;
        is_making_exception = is_making_exception
            && (method.is_constructor() || method.name() == b"fillInStackTrace")
            && class.is_subtype_of(method.class());
        if is_making_exception {
            return None;
        }
        if method.is_hidden() && !crate::options().flags.get(flag::ShowHiddenFrames) {
            saw_hidden = true;
            return None;
        }
        let is_below_hidden = std::mem::take(&mut is_first) && saw_hidden;
        (!visit(Entry { activation, is_below_hidden })).then_some(())
    });
}

/// `Throwable.fillInStackTrace`
pub fn fill(thread: &mut Thread, throwable: Handle) -> JavaResult<()> {
    if !crate::options().flags.get(flag::StackTraceInThrowable) {
        return Ok(());
    }
    let limit = crate::options().flags.get(flag::MaxJavaStackTraceDepth) as usize;
    let mut words = SmallVec::<u64, 64>::new();
    let mut unloadable = SmallVec::<ClassRef, 16>::new();
    capture(thread, throwable.class(), |entry| {
        let class = entry.activation.method.class();
        if class.head.unloadable && unloadable.last() != Some(&class) {
            unloadable.push(class);
        }
        words.push(entry.encode());
        words.len() != limit
    });
    let mut trace = objects::array_from(thread, Kind::Long, &words)?;
    if !unloadable.is_empty() {
        let holder = objects::new_array_of(thread, known::OBJECT.get(), unloadable.len() + 1)?;
        holder.set_element(0, trace);
        for (index, class) in unloadable.iter().enumerate() {
            thread.scope(|thread| holder.set_element(index + 1, class.mirror(thread)));
        }
        trace = holder;
    }
    throwable.set_reference(&known::THROWABLE_BACKTRACE, trace);
    throwable.set_reference(&known::THROWABLE_STACK_TRACE, None);
    throwable.write(&known::THROWABLE_DEPTH, words.len() as i32);
    Ok(())
}

/// Gives `throwable` room for [`fill_reserved`].
pub(crate) fn reserve(thread: &mut Thread, throwable: Handle, frames: usize) -> JavaResult<()> {
    let holder = objects::new_array_of(thread, known::OBJECT.get(), frames + 1)?;
    holder.set_element(0, objects::new_primitive_array(thread, Kind::Long, frames)?);
    throwable.set_reference(&known::THROWABLE_BACKTRACE, holder);
    Ok(())
}

/// Records as many frames as there is room for, allocating nothing.
pub(crate) fn fill_reserved(thread: &Thread, throwable: Handle) {
    let holder = throwable.reference(thread, &known::THROWABLE_BACKTRACE).expect("room was reserved");
    let words = holder.element(thread, 0).expect("room was reserved");
    let mut depth = 0;
    capture(thread, throwable.class(), |entry| {
        words.get(thread).write_elements(depth, &[entry.encode()]);
        depth += 1;
        holder.set_element(depth, entry.activation.method.class().mirror(thread));
        depth < words.length()
    });
    throwable.write(&known::THROWABLE_DEPTH, depth as i32);
}

/// The remembered frames, innermost first. They stay valid while `throwable` is reachable.
pub fn entries(thread: &Thread, throwable: Handle) -> Vec<Entry> {
    let depth = throwable.read(&known::THROWABLE_DEPTH) as usize;
    entries_in(throwable.get(thread).reference(&known::THROWABLE_BACKTRACE), depth)
}

/// As [`entries`], given the throwable's `backtrace` and `depth`.
pub fn entries_in(trace: Option<crate::Object<'_>>, depth: usize) -> Vec<Entry> {
    let words = trace
        .and_then(|it| if it.class().head.shape == Shape::ReferenceArray { it.element(0).load() } else { Some(it) });
    let words = words.map_or(&[][..], |words| words.elements::<u64>());
    // SAFETY: reflection cannot reach the field, and the trace keeps its classes loaded.
    words.iter().take(depth).take_while(|&&word| word != 0).map(|&word| unsafe { Entry::decode(word) }).collect()
}
