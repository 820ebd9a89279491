//! What the templates keep for a body, in its class's arena.

use std::sync::atomic::Ordering;

use merapi_classfile::analysis::ReferenceMaps;
use merapi_layout::meta::{AtomicMeta, Meta, MetaSlice};
use merapi_layout::thread::UNCHECKED_FRAME_SIZE;
use merapi_runtime::BodyRef;

use crate::profile::Profile;
use crate::{frame, interpreter};

/// The interpreter's execution copy follows it.
#[repr(C)]
pub struct BodyData {
    pub profile: AtomicMeta<Profile>,
    references: AtomicMeta<References>,
    pub frame_size: u32,
    /// The interpreter's `OPERANDS` for an empty stack, as an offset from the frame pointer.
    pub empty_stack: i32,
    /// Zero if entering the method takes a lock or checks a large frame.
    pub is_plain: u32,
}

/// The slots that hold references before one instruction, in ascending order. Few instructions ever see a collection,
/// so these are made on demand.
struct References {
    next: Option<Meta<References>>,
    bci: u32,
    slots: MetaSlice<u32>,
}

impl BodyData {
    #[inline]
    pub fn existing(body: BodyRef) -> Option<Meta<Self>> {
        // SAFETY: only `create` sets the word.
        unsafe { Meta::from_address(body.head.template_data.load(Ordering::Acquire)) }
    }

    #[inline]
    pub fn of(body: BodyRef) -> Meta<Self> {
        Self::existing(body).unwrap_or_else(|| Self::create(body))
    }

    #[cold]
    fn create(body: BodyRef) -> Meta<Self> {
        let copy_size = interpreter::copy_size(body);
        let address = body.class().arena().bytes(size_of::<Self>() + copy_size, align_of::<Self>());
        let frame_size = frame::size_of(body);
        let is_plain = !body.method().access().is_synchronized() && frame_size as usize <= UNCHECKED_FRAME_SIZE;
        let data = Self {
            profile: AtomicMeta::default(),
            references: AtomicMeta::default(),
            frame_size,
            empty_stack: frame::local(body.head.max_locals.into()).offset + 8,
            is_plain: is_plain.into(),
        };
        // SAFETY: the arena has just handed out these zeroed bytes.
        let copy = unsafe {
            let header = address as usize as *mut Self;
            header.write(data);
            std::slice::from_raw_parts_mut(header.add(1).cast(), copy_size)
        };
        interpreter::translate(body, copy);
        // Of threads that race, the first wins.
        let _ = body.head.template_data.compare_exchange(0, address, Ordering::AcqRel, Ordering::Acquire);
        Self::of(body)
    }

    /// The address of the execution copy.
    pub fn copy_start(body: BodyRef) -> u32 {
        Self::of(body).address() + size_of::<Self>() as u32
    }

    pub fn members(body: BodyRef) -> interpreter::Members {
        let start = Self::copy_start(body) as usize as *const u8;
        // SAFETY: the copy is complete, never changes, and lives as long as the body.
        interpreter::Members(unsafe { std::slice::from_raw_parts(start, interpreter::copy_size(body)) })
    }

    pub fn references_at(body: BodyRef, bci: u32) -> &'static [u32] {
        let data = Self::of(body);
        let first = data.references.load();
        if let Some(known) = std::iter::successors(first, |node| node.next).find(|node| node.bci == bci) {
            return known.slots.get();
        }
        let (method, arena) = (body.method(), body.class().arena());
        let maps = ReferenceMaps::compute(body.pool(), body.code(), method.descriptor(), method.is_static());
        let map = maps.at(bci);
        let stack = map.stack().map(|slot| slot + usize::from(body.head.max_locals));
        let slots = arena.copy(&map.locals().chain(stack).map(|slot| slot as u32).collect::<Vec<_>>());
        // A race loses a node, which is then made again.
        data.references.store(Some(arena.put(References { next: first, bci, slots })));
        slots.get()
    }
}
