//! Where a frame has its references, remembered by return address so that moving it asks no compiler's tables.

use std::cell::RefCell;

use merapi_layout::object::RootSlot;

use crate::code_cache;
use crate::frames::Frame;

const ENTRIES: usize = 512;
/// As many as fill a cache line.
const MAX_ROOTS: usize = 25;
const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Layout {
    /// The return address, under the code cache's epoch.
    key: u64,
    keeper: Option<RootSlot>,
    count: u8,
    /// In words below the frame pointer.
    roots: [u16; MAX_ROOTS],
}

pub(super) struct Layouts(Vec<Layout>);

/// What moving a frame must know besides its references.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// Has the object that keeps the frame's code and classes while it is frozen, or is empty until one is made.
    pub keeper: Option<RootSlot>,
    pub is_invalid: bool,
}

impl Layouts {
    #[inline]
    pub fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static OWN: RefCell<Layouts> = const { RefCell::new(Layouts(Vec::new())) });
        OWN.with_borrow_mut(work)
    }

    /// Visits the roots of the frame at `fp`, always in one order. None if the frame cannot move.
    ///
    /// # Safety
    /// A frame lies between `sp` and `fp`, with its return address below it.
    #[inline]
    pub unsafe fn visit_roots(&mut self, sp: usize, fp: usize, mut visit: impl FnMut(*mut usize)) -> Option<Needs> {
        // SAFETY: the caller's contract.
        let pc = unsafe { *((sp - WORD) as *const usize) };
        let (key, index) = (u64::from(code_cache::epoch()) << 32 | pc as u64, (pc ^ pc >> 9) % ENTRIES);
        if let Some(layout) = self.0.get(index).filter(|layout| layout.key == key) {
            let roots = layout.roots.iter().take(layout.count.into());
            roots.for_each(|&words| visit((fp - WORD * usize::from(words)) as *mut usize));
            return Some(Needs { keeper: layout.keeper, is_invalid: false });
        }
        let frame = Frame { pc, fp, sp, blob: code_cache::blob_at(pc) };
        frame.format().is_movable().then(|| self.learn(&frame, key, index, &mut visit))
    }

    #[inline(never)]
    fn learn(&mut self, frame: &Frame, key: u64, index: usize, visit: &mut dyn FnMut(*mut usize)) -> Needs {
        let needs = Needs { keeper: keeper_of(frame), is_invalid: frame.blob.is_invalid() };
        let mut layout = Layout { key, keeper: needs.keeper, ..Layout::default() };
        let mut is_reusable = frame.format().has_fixed_roots(frame) && !needs.is_invalid;
        frame.format().visit_roots(frame, &mut |root| {
            let words = u16::try_from(frame.fp.wrapping_sub(root as usize) / WORD);
            match (layout.roots.get_mut(usize::from(layout.count)), words) {
                (Some(place), Ok(words)) => (*place, layout.count) = (words, layout.count + 1),
                _ => is_reusable = false,
            }
            visit(root);
        });
        if is_reusable {
            self.0.resize(ENTRIES, Layout::default());
            self.0[index] = layout;
        }
        needs
    }
}

/// A stub's code is never freed, and a frame of the interpreter needs only its class.
fn keeper_of(frame: &Frame) -> Option<RootSlot> {
    frame.blob.keeper().or_else(|| {
        let mut mirror = None;
        frame.format().visit_classes(frame, &mut |class| mirror = class.head.unloadable.then(|| class.mirror_slot()));
        mirror
    })
}
