//! The tables behind the subtype test.

use std::mem::offset_of;
use std::sync::atomic::{AtomicUsize, Ordering};

use merapi_layout::class::{ClassHead, PRIMARY_SUPERTYPES, SHARED_SUPERTYPES, SUPERTYPE_OVERFLOW};
use merapi_layout::meta::Meta;
use rustc_hash::FxHashSet;

use crate::{Class, ClassRef};

/// Fills in the head of the class that will lie at `own`. If it needs a shared place it takes `wanted_place`.
pub(super) fn fill(
    class: &mut Class,
    own: Meta<ClassHead>,
    wanted_place: Option<usize>,
    has_chain: bool,
    parent: Option<ClassRef>,
    others: &[ClassRef],
) {
    let (head, arena) = (&mut class.head, class.arena);
    let depth = parent.map_or(0, |parent| parent.head.supertype_place() + 1);
    if let Some(parent) = parent {
        head.supertypes[..PRIMARY_SUPERTYPES].copy_from_slice(&parent.head.supertypes[..PRIMARY_SUPERTYPES]);
    }
    let is_primary = has_chain && depth < PRIMARY_SUPERTYPES;
    let mut secondary = Vec::from_iter((!is_primary).then_some(own));
    secondary.extend(parent.iter().flat_map(|class| class.head.secondary_supertypes.get()));
    if !others.is_empty() {
        let mut seen = FxHashSet::from_iter(secondary.iter().copied());
        for other in others {
            // A type that is there already has brought its own supertypes.
            if !seen.contains(&other.head_pointer()) {
                secondary.extend(other.head.secondary_supertypes.get().iter().filter(|&&it| seen.insert(it)));
            }
        }
    }

    for &supertype in secondary.iter().filter(|&&supertype| supertype != own) {
        let place = &mut head.supertypes[supertype.supertype_place()];
        *place = if *place == 0 { supertype.address() } else { *place | SUPERTYPE_OVERFLOW };
    }
    let place = if is_primary { depth } else { wanted_place.unwrap_or_else(|| free_shared_place(&head.supertypes)) };
    head.supertypes[place] = own.address() | if head.supertypes[place] == 0 { 0 } else { SUPERTYPE_OVERFLOW };
    head.supertype_offset = (offset_of!(ClassHead, supertypes) + place * size_of::<u32>()) as u32;
    head.secondary_supertypes = match parent.map(|parent| parent.head.secondary_supertypes) {
        Some(shared) if *shared == *secondary => shared,
        _ => arena.copy(&secondary),
    };
}

/// Types that are loaded together are often implemented together, so places are dealt out in turn.
fn free_shared_place(places: &[u32]) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let first = NEXT.fetch_add(1, Ordering::Relaxed);
    let place = |turn: usize| PRIMARY_SUPERTYPES + turn % SHARED_SUPERTYPES;
    (first..first + SHARED_SUPERTYPES).map(place).find(|&place| places[place] == 0).unwrap_or(place(first))
}
