//! The metadata of the `java.base` classes that a program uses, copied into place instead of being derived again.
//!
//! An entry holds a *plan*, which names the classes and the methods that ran. A run that finds a plan but no image of
//! it preloads the classes and saves one. An image is a file of its own, named after its plan, so programs share it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};

use merapi_flags::{flag, log};
use merapi_runtime::loading::boot_path;
use merapi_runtime::loading::preloading::{self, Planned};
use merapi_runtime::metadata::metaspace;
use merapi_runtime::{ClassRef, JavaResult, Loader, Thread, hooks, known, options};
use merapi_store::{Builder, Entry, Key, Piece};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Destination, Participant, classes, saving};

const PLAN: &str = "boot plan";
/// How many classes and methods the plan names.
const PLAN_SIZE: &str = "boot plan size";
const IMAGE: &str = "boot image";
/// These are large, and not needed once the boot layer has been saved.
const MODULE_BUILDERS: &[u8] = b"jdk/internal/module/SystemModules$";
/// Every run pays for all of the image, so it is limited, to the classes that were loaded first.
const MAX_CLASSES: usize = 3000;
/// About how many classes any program loads before its `main`.
const BOOT_CLASSES: usize = 550;
/// More than the largest image takes.
const MAX_SIZE: u64 = 20 << 20;
/// A plan is replaced once a run has used more than it names, by one part in this many.
const GROWTH: usize = 25;

#[derive(Serialize, Deserialize)]
struct Image {
    classes: Vec<u32>,
    memory: Vec<Range<u32>>,
    contents: Piece,
    fingerprint: Key,
    /// Where the files of the first classes lie in the JDK's image, and their sizes.
    boot_class_files: Vec<(u32, u32)>,
}

static COPIED: Mutex<Option<Receiver<Vec<u32>>>> = Mutex::new(None);
/// How many classes came from the image.
static RESTORED: AtomicUsize = AtomicUsize::new(0);
/// Whether the plan turned out not to fit the entry's placements.
static IS_PLAN_VOID: AtomicBool = AtomicBool::new(false);

/// Why classes must be loaded one by one, as they are needed.
fn objection() -> Option<&'static str> {
    let (options, flags) = (options(), &options().flags);
    if !options.agents.is_empty() || log::enabled(&[log::Tag::Class, log::Tag::Load], log::Level::Info) {
        Some("an agent or a log is to hear of each class")
    } else if options.patch_modules.iter().any(|(module, _)| module == "java.base") {
        Some("java.base is patched")
    } else if flags.get(flag::MetaspaceSize) < MAX_SIZE || flags.get(flag::MaxMetaspaceSize) < 8 * MAX_SIZE {
        Some("the metaspace is small")
    } else if !boot_path::is_at_usual_address() || !metaspace::is_whole() {
        Some("its addresses are taken")
    } else {
        None
    }
}

fn saved_plan() -> Option<(&'static Entry, Piece)> {
    crate::entry().and_then(|entry| Some((entry, entry.section(PLAN)?)))
}

/// Runs `read` on the image of the entry's plan, if there is one.
fn with_image<R>(read: impl FnOnce(&Entry, Image) -> Option<R>) -> Option<R> {
    crate::with_shared(saved_plan()?.1.key(), |file| read(file, file.value(file.section(IMAGE)?)?))
}

/// Makes [`preload`] wait until the sender is used or dropped.
pub(crate) fn expect_restored() -> Option<Sender<Vec<u32>>> {
    if let Some(reason) = objection() {
        log::info!([Aot], "Not using a boot image: {reason}");
        return None;
    }
    let (sender, receiver) = saved_plan().filter(|_| !crate::is_verifying()).map(|_| mpsc::channel())?;
    *COPIED.lock() = Some(receiver);
    Some(sender)
}

/// Copies the image into place, while the main thread generates the interpreter. Returns the files of the classes that
/// the boot will need.
pub(crate) fn restore(copied: Option<Sender<Vec<u32>>>) -> Option<Vec<&'static [u8]>> {
    let copied = copied?;
    with_image(|file, image| {
        let class_file = |&(start, size): &(u32, u32)| &boot_path::image_bytes()[start as usize..][..size as usize];
        let class_files = image.boot_class_files.iter().map(class_file).collect();
        copied.send(copy(file, image)?).ok().map(|()| class_files)
    })
}

/// Returns the addresses of the image's classes.
fn copy(file: &Entry, image: Image) -> Option<Vec<u32>> {
    file.prefault(image.contents);
    let contents = file.bytes(image.contents)?;
    // SAFETY: the image's classes have their blocks among the entry's placements, and no class is loaded yet.
    let is_copied = unsafe { metaspace::restore(&image.memory, contents) };
    if matches!(crate::cache().destination, Destination::File(_) | Destination::Nowhere) {
        file.release_pages();
    }
    is_copied.then_some(image.classes)
}

/// Makes the restored classes the boot loader's, or else carries out the plan.
pub(crate) fn preload(thread: &mut Thread) -> JavaResult<()> {
    if let Some(addresses) = COPIED.lock().take().and_then(|copied| copied.recv().ok()) {
        log::info!([Aot], "Using a boot image of {} classes", addresses.len());
        RESTORED.store(addresses.len(), Relaxed);
        // SAFETY: the image's key, and `objection`, say that this run is like the one that made it.
        unsafe { preloading::adopt(&addresses) }.into_iter().for_each(classes::claim_for);
        return Ok(());
    }
    let destination = &crate::cache().destination;
    let can_save = matches!(destination, Destination::Folder(_) | Destination::Completion(_));
    let is_wanted = objection().is_none() && (can_save || crate::is_verifying());
    let Some((entry, piece)) = saved_plan().filter(|_| is_wanted) else { return Ok(()) };
    let Some(plan) = entry.value::<Vec<Planned>>(piece) else { return Ok(()) };
    let Some(preloaded) = preloading::preload(thread, &plan)? else {
        IS_PLAN_VOID.store(true, Relaxed);
        return Ok(());
    };
    let fingerprint = preloading::fingerprint(&preloaded.classes);
    if crate::is_verifying() {
        match with_image(|_, image| Some(image.fingerprint == fingerprint && image.memory == preloaded.memory)) {
            Some(true) => log::info!([Aot], "Verified a boot image of {} classes", preloaded.classes.len()),
            Some(false) => merapi_runtime::fatal("the cache's boot image differs from what loading gives"),
            None => {}
        }
        return Ok(());
    }
    // SAFETY: the ranges are metadata, which nothing writes while this thread is the only one that can.
    let memory = |range: &Range<u32>| unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
    let contents = preloaded.memory.iter().map(memory).collect::<Vec<_>>().concat();
    let add_image = |builder: &mut Builder| {
        let classes = preloaded.classes.iter().map(|class| class.address()).collect();
        let files = preloaded.classes.iter().take(BOOT_CLASSES).filter_map(|class| {
            Some((boot_path::image_bytes().element_offset(class.bytes().first()?)? as u32, class.bytes().len() as u32))
        });
        let (memory, contents) = (preloaded.memory.clone(), builder.add(&contents));
        builder
            .add_section(IMAGE, &Image { classes, memory, contents, fingerprint, boot_class_files: files.collect() });
    };
    saving::write_shared(piece.key(), format!("({} classes of java.base)", preloaded.classes.len()), &add_image);
    Ok(())
}

/// Those of the boot loader's first `count` classes that a plan can name, if this run can make one.
pub(crate) fn eligible_classes(count: usize) -> Option<Vec<ClassRef>> {
    if objection().is_some() || hooks::has_agents() {
        return None;
    }
    let mut admitted = FxHashSet::default();
    let mut classes = Loader::boot().classes();
    classes.truncate(count);
    // A supertype may be in another module, or have been listed late by another thread.
    classes.retain(|&class| {
        let mut parts =
            class.superclass().into_iter().chain(class.component()).chain(class.interfaces().iter().copied());
        preloading::is_eligible(class)
            && !class.name().starts_with(MODULE_BUILDERS)
            && parts.all(|part| admitted.contains(&part))
            && admitted.insert(class)
    });
    classes.truncate(MAX_CLASSES);
    // The classes of a compressed JDK do not lie in its image.
    admitted.contains(&known::OBJECT.get()).then_some(classes)
}

fn size_of_plan(classes: &[ClassRef]) -> usize {
    let bodies = |class: &ClassRef| class.methods().iter().filter(|method| method.existing_body().is_some()).count();
    classes.len() + classes.iter().map(bodies).sum::<usize>()
}

pub(crate) fn add_plan(builder: &mut Builder, classes: &[ClassRef]) {
    builder.add_section(PLAN, &preloading::plan(classes));
    builder.add_section(PLAN_SIZE, &size_of_plan(classes));
}

/// The classes for a new plan, if this run has outgrown the saved one.
fn outgrown() -> Option<Vec<ClassRef>> {
    let saved: Option<usize> = saved_plan()
        .filter(|_| !IS_PLAN_VOID.load(Relaxed))
        .and_then(|(entry, plan)| entry.bytes(plan).and(entry.value(entry.section(PLAN_SIZE)?)));
    let classes = eligible_classes(usize::MAX)?;
    saved.is_none_or(|saved| size_of_plan(&classes) > saved + saved / GROWTH).then_some(classes)
}

/// Whether much has been loaded that is not in the image. Most runs are spared a closer look.
fn has_other_classes() -> bool {
    let (all, restored) = (Loader::boot().classes(), RESTORED.load(Relaxed));
    all[restored..].iter().filter(|&&class| preloading::is_eligible(class)).count() > restored / GROWTH
}

pub(crate) struct Planner;

impl Participant for Planner {
    fn has_news(&self) -> bool {
        !saving::has_saved() && has_other_classes() && outgrown().is_some()
    }

    fn save(&self, _: &Thread, builder: &mut Builder) {
        match (outgrown(), crate::entry()) {
            (Some(classes), _) => add_plan(builder, &classes),
            (None, Some(entry)) => [PLAN, PLAN_SIZE].into_iter().for_each(|name| builder.carry_section(entry, name)),
            (None, None) => {}
        }
    }
}
