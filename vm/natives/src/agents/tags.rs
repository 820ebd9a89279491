//! The numbers that agents attach to objects, and telling them when such an object has gone.

use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};

use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, Thread, objects};
use rustc_hash::FxHashMap;

use super::environment::{Capabilities, Environment, environments};
use super::events::{self, Event};
use super::interface::{Error, Out, copied, given};
use crate::entry::JniRef;

const STACK_SIZE: usize = 1 << 20;

/// By identity hash.
#[derive(Default)]
pub struct Tags(FxHashMap<i32, Vec<(RootSlot, i64)>>);

impl Tags {
    /// The caller is in the VM, so that no collection is looking at the slots.
    pub fn clear(&mut self) {
        std::mem::take(&mut self.0).into_values().flatten().for_each(|(slot, _)| roots::free(slot));
    }
}

/// Agents use JNI in this callback, so it cannot run within the collection.
static FREED: LazyLock<Sender<(&'static Environment, i64)>> = LazyLock::new(|| {
    let (sender, freed) = mpsc::channel::<(&'static Environment, i64)>();
    let announce = move |thread: &mut Thread| {
        while let Ok((owner, tag)) = thread.blocked(|| freed.recv()) {
            let subscribers = events::subscribers(Event::ObjectFree, 0);
            if let Some(&(_, callback)) = subscribers.iter().find(|(it, _)| std::ptr::eq(*it, owner)) {
                // SAFETY: JVMTI gives the callback this signature.
                events::call_agent(thread, [], |_, []| unsafe {
                    std::mem::transmute::<usize, unsafe extern "C" fn(&Environment, i64)>(callback)(owner, tag);
                });
            }
        }
    };
    // Without the thread there are no such events.
    let _ = lifecycle::spawn_internal("Object Free", STACK_SIZE, announce);
    sender
});

/// After a collection.
pub fn sweep() {
    for environment in environments() {
        environment.tags.lock().0.retain(|_, entries| {
            for (slot, tag) in entries.extract_if(.., |(slot, _)| slot.object().is_none()) {
                roots::free(slot);
                let _ = FREED.send((environment, tag));
            }
            !entries.is_empty()
        });
    }
}

functions! {
    106 GetTag => |own, (thread, _), object: Handle, tag: Out<i64>| {
        own.require(Capabilities::TAGS)?;
        let (hash, tags) = (objects::identity_hash(thread, object), own.tags.lock());
        let entry = tags.0.get(&hash).into_iter().flatten().find(|(slot, _)| slot.object() == Some(object.raw()));
        tag.set(entry.map_or(0, |&(_, tag)| tag))
    }
    107 SetTag => |own, (thread, _), object: Handle, tag: i64| {
        own.require(Capabilities::TAGS)?;
        let (hash, mut tags) = (objects::identity_hash(thread, object), own.tags.lock());
        let entries = tags.0.entry(hash).or_default();
        entries.extract_if(.., |(slot, _)| slot.object() == Some(object.raw())).for_each(|(slot, _)| roots::free(slot));
        if tag != 0 {
            entries.push((roots::try_add(Owner::Weak, Some(object.raw())).ok_or(Error::OUT_OF_MEMORY)?, tag));
        }
        Ok(())
    }
    114 GetObjectsWithTags => |own, (thread, results), wanted_count: i32, wanted: *const i64, count: Out<i32>, objects: Out<*mut JniRef>, tags: Out<*mut i64>| {
        own.require(Capabilities::TAGS)?;
        // SAFETY: the agent passes that many tags.
        let (wanted, all) = (unsafe { given(wanted, wanted_count) }?, own.tags.lock());
        let found = all.0.values().flatten().filter(|(_, tag)| wanted.contains(tag));
        let (handles, found): (Vec<_>, Vec<_>) = found.filter_map(|&(slot, tag)| Some((thread.load_root(slot)?, tag))).unzip();
        count.set(found.len() as i32)?;
        tags.offer(|| copied(&found))?;
        if objects.place().is_ok() { results.hand_over(&handles, count, objects) } else { Ok(()) }
    }
}
