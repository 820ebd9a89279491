//! What is remembered of each class: where its metadata lay, that its file is well formed, and that it verified.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use merapi_flags::log;
use merapi_layout::address_map::CLASS_SPACE;
use merapi_runtime::hooks::{self, Listener};
use merapi_runtime::loading::archive::{self, Archive, LoadedClasses, Placement};
use merapi_runtime::metadata::metaspace;
use merapi_runtime::safepoint::Stopped;
use merapi_runtime::{ClassRef, JavaResult, Loader, Thread, shutdown};
use merapi_store::{Builder, Entry, Key, Piece, Table};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Participant, boot_image, class_path, is_verifying, shortcuts};

const PLACEMENTS: &str = "placements";
const WELL_FORMED: &str = "well-formed";
const VERIFIED: &str = "verified";
/// An entry starts afresh once its classes span this much, and this many times what a run has used.
const STALE_SPAN: usize = 24 << 20;
const STALE_RATIO: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row {
    address: u32,
    size: u32,
    supertype_place: u32,
}

/// What this run has added.
#[derive(Default)]
struct Learnt {
    /// By address.
    placements: FxHashMap<u32, (Key, Row)>,
    /// The content of each checked class, by its address.
    well_formed: FxHashMap<u32, Key>,
    verified: FxHashMap<Key, LoadedClasses>,
    /// How many of the placements are not saved yet.
    unsaved: usize,
}

impl Learnt {
    fn forget_placement(&mut self, class: ClassRef) {
        self.unsaved = self.unsaved.saturating_sub(self.placements.remove(&class.address()).is_some().into());
    }
}

#[derive(Default)]
struct Classes {
    entry: Option<&'static Entry>,
    placements: Table<'static, Row>,
    claimed: Vec<AtomicBool>,
    claimed_bytes: AtomicUsize,
    span: usize,
    well_formed: Table<'static, u8>,
    verified: Table<'static, Piece>,
    learnt: Mutex<Learnt>,
    count_at_boot: OnceLock<usize>,
}

static CLASSES: OnceLock<Classes> = OnceLock::new();

pub(crate) fn start() {
    let restored = crate::cache().entry.as_ref().and_then(Classes::read);
    let classes =
        CLASSES.get_or_init(|| restored.filter(|it| metaspace::set_class_space_aside(it.span)).unwrap_or_default());
    archive::set(classes);
    hooks::add_listener(classes);
    crate::add_participant(classes);
    crate::add_participant(&class_path::Recorder);
    shutdown::at_exit(|_| CLASSES.get().into_iter().for_each(Classes::log));
}

#[inline]
pub(crate) fn have_started() -> bool {
    CLASSES.get().is_some()
}

/// Without its placements, nothing else in an entry means anything.
#[inline]
pub(crate) fn restored_entry() -> Option<&'static Entry> {
    CLASSES.get()?.entry
}

pub(crate) fn are_mostly_stale() -> bool {
    CLASSES.get().is_some_and(|it| it.span > STALE_SPAN.max(STALE_RATIO * it.claimed_bytes.load(Relaxed)))
}

/// How many classes the boot loader had when another loader first defined one.
pub(crate) fn count_at_boot() -> Option<usize> {
    CLASSES.get()?.count_at_boot.get().copied()
}

/// Takes the block of a class that has been restored there.
pub(crate) fn claim_for(class: ClassRef) {
    let classes = CLASSES.get().expect("the cache is on");
    let index =
        classes.placements.find(class.key()).find(|&it| classes.placements.values()[it].address == class.address());
    classes.claim_row(index.expect("a plan fits its entry's placements"));
}

/// Writes the placements of an entry that knows only these classes, all of which are new in this run.
pub(crate) fn add_placements_of(builder: &mut Builder, classes: &[ClassRef]) {
    let learnt = CLASSES.get().expect("the cache is on").learnt.lock();
    Table::write(
        builder,
        PLACEMENTS,
        classes.iter().filter_map(|class| learnt.placements.get(&class.address()).copied()),
    );
}

impl Classes {
    fn read(entry: &'static Entry) -> Option<Self> {
        let placements = Table::<Row>::read(entry, PLACEMENTS)?;
        let end = placements.values().iter().map(|row| (row.address + row.size) as usize).max();
        Some(Self {
            entry: Some(entry),
            claimed: placements.values().iter().map(|_| AtomicBool::new(false)).collect(),
            span: end.map_or(0, |end| end - CLASS_SPACE.start),
            placements,
            well_formed: Table::read(entry, WELL_FORMED).unwrap_or_default(),
            verified: Table::read(entry, VERIFIED).unwrap_or_default(),
            ..Self::default()
        })
    }

    fn claim_row(&self, index: usize) -> Option<Placement> {
        let Row { address, size, supertype_place } = self.placements.values()[index];
        (!self.claimed[index].swap(true, Relaxed)).then(|| {
            self.claimed_bytes.fetch_add(size as usize, Relaxed);
            Placement { address, size, supertype_place }
        })
    }

    fn log(&self) {
        let restored = || self.claimed.iter().filter(|claimed| claimed.load(Relaxed)).count();
        let (known, new) = (self.claimed.len(), self.learnt.lock().placements.len());
        log::info!(
            [Aot],
            "Classes: {} of {known} saved ones used, {new} new, {} not read from their jars",
            restored(),
            class_path::shortcuts_taken()
        );
    }
}

impl Archive for Classes {
    fn claim(&self, key: Key) -> Option<Placement> {
        self.placements.find(key).find_map(|index| self.claim_row(index))
    }

    fn preload(&self, thread: &mut Thread) -> JavaResult<()> {
        boot_image::preload(thread)
    }

    fn placed(&self, key: Key, Placement { address, size, supertype_place }: Placement) {
        if address as usize >= CLASS_SPACE.start + self.span {
            let mut learnt = self.learnt.lock();
            learnt.placements.insert(address, (key, Row { address, size, supertype_place }));
            learnt.unsaved += 1;
        }
    }

    fn withdrawn(&self, class: ClassRef) {
        self.learnt.lock().forget_placement(class);
    }

    fn is_well_formed(&self, content: Key) -> bool {
        !is_verifying() && self.well_formed.get(content).is_some()
    }

    fn defined(&self, class: ClassRef, content: Key, was_checked: bool) {
        if was_checked && self.well_formed.get(content).is_none() {
            self.learnt.lock().well_formed.insert(class.address(), content);
        }
        if !class.loader().is_boot() {
            self.count_at_boot.get_or_init(|| Loader::boot().classes().len());
        }
        shortcuts::note(class, content);
    }

    fn verification(&self, key: Key) -> Option<Vec<(&'static [u8], Key)>> {
        self.entry.filter(|_| !is_verifying())?.value(self.verified.get(key)?)
    }

    fn verified(&self, key: Key, loaded: LoadedClasses) {
        let saved = || self.entry?.value::<LoadedClasses>(self.verified.get(key)?);
        if let Some(saved) = is_verifying().then(saved).flatten().filter(|saved| *saved != loaded) {
            // Until a name gives another class, the verifier must ask for the same names.
            let parting = saved.iter().zip(&loaded).find(|(saved, loaded)| saved != loaded);
            if parting.is_none_or(|(saved, loaded)| saved.0 != loaded.0) {
                merapi_runtime::fatal("the cache is wrong about what verifying a class loads");
            }
        }
        self.learnt.lock().verified.insert(key, loaded);
    }

    fn load(&self, thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>> {
        shortcuts::load(thread, loader, name)
    }
}

impl Listener for Classes {
    fn classes_unloading(&self, _: &Stopped, classes: &[ClassRef]) {
        let mut learnt = self.learnt.lock();
        for class in classes {
            learnt.forget_placement(*class);
            learnt.well_formed.remove(&class.address());
            learnt.verified.remove(&class.key());
        }
    }
}

impl Participant for Classes {
    /// Some programs generate a few classes that differ in each run.
    fn has_news(&self) -> bool {
        self.learnt.lock().unsaved > self.claimed.len() / 50
    }

    fn save(&self, _: &Thread, builder: &mut Builder) {
        let mut learnt = self.learnt.lock();
        learnt.unsaved = 0;
        // Classes with one key take their places in the order in which they were made, which is that of the addresses.
        let mut new: Vec<_> = learnt.placements.values().copied().collect();
        new.sort_unstable_by_key(|(_, row)| row.address);
        Table::write(builder, PLACEMENTS, self.placements.rows().chain(new));

        let well_formed: FxHashSet<_> = learnt.well_formed.values().copied().collect();
        Table::write(builder, WELL_FORMED, self.well_formed.rows().chain(well_formed.into_iter().map(|key| (key, 0))));

        let mut verified: Vec<_> =
            learnt.verified.iter().map(|(&key, loaded)| (key, builder.add_value(loaded))).collect();
        verified.extend(self.verified.carry_over(self.entry, builder, |key| !learnt.verified.contains_key(&key)));
        Table::write(builder, VERIFIED, verified);
    }
}
