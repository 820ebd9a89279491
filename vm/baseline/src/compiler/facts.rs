//! What baseline code takes for granted. Saved code is right in any run in which its facts hold.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use merapi_classfile::{Instruction, InvokeKind};
use merapi_layout::address_map::CLASS_SPACE;
use merapi_layout::link::{Link, LinkFlags};
use merapi_runtime::{BodyRef, Class, Method, Thread, linking};
use serde::{Deserialize, Serialize};

/// Classes and methods are named by their addresses. Earlier facts of a list show that those are loaded.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// The instruction's link allows a use, and has this [`essence`].
    Link {
        callee: Option<u32>,
        bci: u16,
        usage: u8,
        link: u64,
    },
    Initialized(u32),
    /// A short method has code, which was looked at.
    Inlinable(u32),
}

/// What a compilation does with each fact that it could use, given the instruction that it is at.
pub(super) enum Facts<'f> {
    Ignoring,
    Noting(Vec<(u16, Fact)>),
    /// It uses only these, as an earlier one did.
    Repeating(&'f [(u16, Fact)]),
}

impl Facts<'_> {
    #[inline]
    pub fn allow(&mut self, bci: u32, fact: impl FnOnce() -> Fact) -> bool {
        match self {
            Self::Ignoring => {}
            Self::Noting(noted) => noted.push((bci as u16, fact())),
            Self::Repeating(rest) if rest.first() == Some(&(bci as u16, fact())) => *rest = &rest[1..],
            Self::Repeating(_) => return false,
        }
        true
    }
}

/// Where an instruction that names the pool entry at `index` keeps its link.
#[inline]
pub(super) fn link_word(body: BodyRef, bci: u32, instruction: Instruction<'_>, index: u16) -> &'static AtomicU64 {
    match instruction {
        Instruction::Invoke(InvokeKind::Dynamic, _) => &body.head.call_sites.get()[body.call_site_index(bci)],
        _ => &body.version().links()[usize::from(index)],
    }
}

/// The link in `word`, or else what the instruction can be resolved to without loading a class or running code.
#[inline]
pub(super) fn find_link(thread: &Thread, body: BodyRef, bci: u32, word: &AtomicU64, usage: LinkFlags) -> Option<Link> {
    let stored = Some(Link(word.load(Ordering::Acquire))).filter(|link| link.flags().contains(usage));
    stored.or_else(|| linking::peek(thread, body, bci))
}

/// What is the same of a link in every run, and the memory that it names which lies elsewhere in each.
fn essence(link: Link) -> (u64, [Range<u32>; 2]) {
    let flags = link.flags() - LinkFlags::USES;
    let (operand, appendix) = match flags.contains(LinkFlags::APPENDIX) {
        true => (0, link.appendix_address()..link.appendix_address() + size_of::<usize>() as u32),
        false => (link.operand(), 0..0),
    };
    // Of a method there, code names only the first word, as it does of a constant's cell.
    let (target, cell) = match CLASS_SPACE.contains(link.target() as usize) {
        true => (link.target(), 0..0),
        false => (0, link.target()..link.target() + size_of::<usize>() as u32),
    };
    (Link::new(flags, operand, target).0, [appendix, cell])
}

impl Fact {
    pub(super) fn link(callee: Option<u32>, bci: u32, usage: LinkFlags, link: Link) -> Self {
        Self::Link { callee, bci: bci as u16, usage: usage.bits(), link: essence(link).0 }
    }

    /// Adds the memory that code may name because of the fact, or fails if the fact does not hold.
    ///
    /// # Safety
    /// The facts before this one in its list hold for `body`, or for one with the same class file and address.
    pub(super) unsafe fn check(self, thread: &Thread, body: BodyRef, areas: &mut Vec<Range<u32>>) -> Option<()> {
        // SAFETY: the caller's contract.
        let (class_at, method_at) = (|address| unsafe { Class::at(address) }, |address| unsafe { Method::at(address) });
        match self {
            Self::Link { callee, bci, usage, link } => {
                let (body, bci) = (callee.map_or(body, |callee| method_at(callee).body()), bci.into());
                let instruction = body.instruction_at(bci);
                let word = link_word(body, bci, instruction, instruction.pool_index()?);
                let (found, named) = essence(find_link(thread, body, bci, word, LinkFlags::from_bits_retain(usage))?);
                (found == link).then(|| areas.extend(named.into_iter().filter(|area| !area.is_empty())))
            }
            Self::Initialized(class) => class_at(class).is_initialized().then(|| {
                let slot = class_at(class).mirror_slot().address();
                areas.push(slot..slot + size_of::<usize>() as u32);
            }),
            Self::Inlinable(method) => method_at(method).class().is_linked().then(|| _ = method_at(method).body()),
        }
    }
}
