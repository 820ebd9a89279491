//! Checks everything that the collectors rely on.

use merapi_layout::address_map::CLASS_SPACE;
use merapi_layout::object::header::{FORWARDED, SELF_FORWARDED};

use crate::full::LiveMap;
use crate::object::{self, Encoding, Object, Slot, Slots};
use crate::{Heap, Host, cards, roots};

impl Heap {
    /// Describes the first fault in the heap or its roots, if there is one.
    pub fn verify(&self, host: &dyn Host) -> Result<(), String> {
        self.retire_buffers(host);
        let map = &mut self.state.lock().map;
        let result = self.verify_headers(map).and_then(|()| self.verify_references(host, map));
        self.spaces().iter().for_each(|space| map.clear(space.objects()));
        result
    }

    /// Checks that objects tile each space, and marks the start of each.
    fn verify_headers(&self, map: &LiveMap) -> Result<(), String> {
        let encoding = Encoding::current();
        for space in self.spaces() {
            // SAFETY: each header is checked before the walk steps over it.
            for object in unsafe { object::walk(space.objects()) } {
                let (address, header) = (object.address(), object.header().load(std::sync::atomic::Ordering::Relaxed));
                let is_sound = header & u64::from(FORWARDED | SELF_FORWARDED) == 0
                    && object.class().is_none_or(|class| CLASS_SPACE.contains(class.address() as usize))
                    && (1..=space.top() - address).contains(&object.extent(encoding));
                if !is_sound {
                    return Err(format!("the object at {address:#x} has the bad header {header:#x}"));
                }
                map.mark(address, encoding.align(1), false);
            }
        }
        for card in self.old.objects().step_by(cards::CARD_SIZE) {
            let start = self.starts.before(card);
            if start > card || !map.is_marked(start) {
                return Err(format!("the card at {card:#x} would be scanned from {start:#x}, where no object starts"));
            }
        }
        Ok(())
    }

    fn verify_references(&self, host: &dyn Host, map: &LiveMap) -> Result<(), String> {
        let (encoding, fields, spaces) = (Encoding::current(), host.reference_fields(), self.spaces());
        let mut fault = None;
        let mut check = |target: usize, is_remembered: bool, holder: &dyn Fn() -> String| {
            // SAFETY: an object or a filler starts at each marked address.
            let is_filler = || unsafe { Object::at(target) }.class().is_none();
            let is_object = || {
                spaces.iter().any(|space| space.objects().contains(&target))
                    && target == encoding.align(target)
                    && map.is_marked(target)
                    && !is_filler()
            };
            if target != 0 && !is_object() {
                fault.get_or_insert_with(|| format!("{} holds {target:#x}, which is no object", holder()));
            } else if target >= self.young_start() && !is_remembered {
                fault.get_or_insert_with(|| format!("{} got the young {target:#x} without a barrier", holder()));
            }
        };
        for thread in 0..host.thread_count() {
            host.visit_roots(thread, &mut |root| {
                check(root.get(), true, &|| format!("the root at {:p} of thread {thread}", root.as_ptr()));
            });
        }
        for slot in (1..roots::end()).map(roots::slot_at) {
            let target = slot.object().map_or(0, |object| object.address());
            check(target, roots::is_listed(slot), &|| format!("the root slot {slot:?}"));
        }
        // SAFETY: `verify_headers` found that objects tile the spaces.
        for object in spaces.iter().flat_map(|space| unsafe { object::walk(space.objects()) }) {
            let Some(class) = object.class() else { continue };
            let mut check_slot = |slot: Slot| {
                let is_remembered = slot.address() >= self.young_start() || cards::is_dirty(slot.address());
                let (address, offset) = (object.address(), slot.address() - object.address());
                let holder = || format!("offset {offset} of the object at {address:#x}, of class {class:?},");
                check(slot.load(encoding), is_remembered, &holder);
            };
            object.visit_mapped_fields(&class, &mut check_slot);
            object.unmapped_slots(&class, &fields).into_iter().flat_map(Slots::iter).for_each(check_slot);
        }
        fault.map_or(Ok(()), Err)
    }
}
