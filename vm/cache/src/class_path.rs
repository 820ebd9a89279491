//! Class files kept from the application's jars, to be used while those jars and all before them are unchanged.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bytemuck::{Pod, Zeroable};
use merapi_classfile::mutf8;
use merapi_flags::log;
use merapi_runtime::{ClassRef, Thread, options};
use merapi_store::{Builder, Piece, Table, key_of_bytes};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use zip::ZipArchive;

use crate::Participant;
use crate::identity::Stamp;

const PATH: &str = "class path";
/// The listed jars that had settled when the path was worked out.
const EXAMINED: &str = "examined jars";
const FILES: &str = "class files";
/// A file that changed less than this long before the VM started might change again within one tick of its clock.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// One place in which the application's loader looks.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Element {
    /// Its index in `java.class.path`, unless a manifest added it.
    listed_at: Option<u32>,
    path: PathBuf,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    Absent,
    Folder,
    Jar(Stamp),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SavedFile {
    pub(crate) jar: u32,
    pub(crate) file: Piece,
}

#[derive(Default)]
struct Saved {
    /// As far as it is still true.
    path: Vec<Element>,
    has_changed: bool,
    files: Table<'static, SavedFile>,
}

static SAVED: LazyLock<Saved> = LazyLock::new(|| read_saved().unwrap_or_default());
/// The application loader's classes that were not among the saved files. They are never unloaded.
static UNSAVED: Mutex<Vec<ClassRef>> = Mutex::new(Vec::new());
static SHORTCUTS: AtomicUsize = AtomicUsize::new(0);

fn state_of(path: &Path) -> State {
    path.metadata().map_or(State::Absent, |it| if it.is_dir() { State::Folder } else { State::Jar(Stamp::of(&it)) })
}

/// `java.class.path` as the loader sees it, unless something else has a say in where the loader finds classes.
fn listed() -> Option<Vec<PathBuf>> {
    let options = options();
    let changes_lookup = |key: &OsStr| {
        ["jdk.util.jar.", "jdk.net.URLClassPath.", "jdk.module."]
            .iter()
            .any(|it| key.as_bytes().starts_with(it.as_bytes()))
    };
    let is_harmless = |key: &OsStr| {
        ["addopens", "addexports", "addreads", "enable.native"]
            .iter()
            .any(|it| key.as_bytes().get("jdk.module.".len()..).is_some_and(|rest| rest.starts_with(it.as_bytes())))
    };
    if !options.boot_class_path_append.is_empty()
        || options.properties.iter().any(|(key, _)| changes_lookup(key) && !is_harmless(key))
    {
        return None;
    }
    let paths = std::env::split_paths(options.property("java.class.path")?);
    paths
        .map(|path| std::path::absolute(Path::new(".").join(path)).ok().map(|path| path.canonicalize().unwrap_or(path)))
        .collect()
}

fn read_saved() -> Option<Saved> {
    let entry = crate::entry()?;
    let (mut path, listed): (Vec<Element>, _) = (entry.value(entry.section(PATH)?)?, listed()?);
    let is_true = |element: &mut Element| {
        let now = element.listed_at.map_or(Some(&element.path), |index| listed.get(index as usize)).cloned();
        // What a jar's manifest adds depends on where the jar is. Which folder is listed does not matter.
        now.is_some_and(|now| {
            state_of(&now) == element.state
                && (std::mem::replace(&mut element.path, now) == element.path
                    || !matches!(element.state, State::Jar(_)))
        })
    };
    let changed = path.iter_mut().map(is_true).position(|is_true| !is_true);
    if let Some(changed) = changed {
        log::info!([Aot], "The class path has changed from {} on", path[changed].path.display());
        path.truncate(changed);
    }
    Some(Saved { path, has_changed: changed.is_some(), files: Table::read(entry, FILES)? })
}

pub(crate) fn find(name: &[u8]) -> Option<SavedFile> {
    SAVED.files.get(key_of_bytes(name)).filter(|saved| (saved.jar as usize) < SAVED.path.len())
}

fn file_name(class: &[u8]) -> String {
    format!("{}.class", mutf8::to_string(class))
}

/// The class file and its jar's URL, unless a folder before the jar now has that class.
pub(crate) fn read(name: &[u8], saved: SavedFile) -> Option<(&'static [u8], String)> {
    let (before, jar) = (&SAVED.path[..saved.jar as usize], &SAVED.path[saved.jar as usize]);
    if before.iter().any(|element| element.state == State::Folder && element.path.join(file_name(name)).exists()) {
        return None;
    }
    let bytes = crate::entry()?.bytes(saved.file)?;
    SHORTCUTS.fetch_add(1, Relaxed);
    Some((bytes, format!("file:{}", jar.path.display())))
}

pub(crate) fn shortcuts_taken() -> usize {
    SHORTCUTS.load(Relaxed)
}

pub(crate) fn record(class: ClassRef) {
    UNSAVED.lock().push(class);
}

type Jar = ZipArchive<BufReader<File>>;

/// The loader's search order, for as far as it is certain, with each jar whose classes may be kept.
fn search_order() -> Vec<(Element, Option<Jar>)> {
    let mut pending: Vec<_> =
        (0..).zip(listed().unwrap_or_default()).map(|(index, path)| (Some(index), path)).collect();
    pending.reverse();
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some((listed_at, path)) = pending.pop() {
        let (state, is_new) = (state_of(&path), seen.insert(path.clone()));
        let mut jar = None;
        if let (State::Jar(stamp), true) = (state, is_new) {
            let Some((opened, additions)) = open_jar(&path).filter(|_| has_settled(stamp) && state_of(&path) == state)
            else {
                break;
            };
            pending.extend(additions.into_iter().rev().map(|path| (None, path)));
            jar = Some(opened);
        }
        order.push((Element { listed_at, path, state }, jar));
    }
    order
}

fn settled_jars(listed: &[PathBuf]) -> Vec<Stamp> {
    let stamps =
        listed.iter().filter_map(|path| if let State::Jar(stamp) = state_of(path) { Some(stamp) } else { None });
    stamps.filter(|&stamp| has_settled(stamp)).collect()
}

fn has_settled(stamp: Stamp) -> bool {
    let started =
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().saturating_sub(log::uptime());
    Duration::new(stamp.changed.0.max(0) as u64, stamp.changed.1 as u32) + SETTLING_TIME < started
}

/// The jar and what its manifest adds to the path. `None` if its index or `Class-Path` is not plain.
fn open_jar(path: &Path) -> Option<(Jar, Vec<PathBuf>)> {
    let mut jar = ZipArchive::new(BufReader::new(File::open(path).ok()?)).ok()?;
    let mut read = |wanted: &str| {
        let (mut text, found) = (Vec::new(), jar.file_names().flatten().position(|it| it.eq_ignore_ascii_case(wanted)));
        if let Some(index) = found {
            jar.by_index(index).ok()?.read_to_end(&mut text).ok()?;
        }
        Some(String::from_utf8_lossy(&text).into_owned())
    };
    let (manifest, index) = (read("META-INF/MANIFEST.MF")?, read("META-INF/INDEX.LIST")?);
    let manifest = manifest.replace("\r\n", "\n").replace('\r', "\n").replace("\n ", "");
    let attributes = manifest.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    let urls =
        attributes.filter(|(name, _)| name.eq_ignore_ascii_case("Class-Path")).last().map_or("", |(_, urls)| urls);
    let resolve = |url: &str| {
        let plain = url.strip_prefix("file:").filter(|rest| rest.starts_with('/')).unwrap_or(url);
        let is_plain = !plain.contains([':', '%', '?', '#', char::REPLACEMENT_CHARACTER])
            && !plain.contains("..")
            && !plain.starts_with("//");
        Some(path.parent()?.join(plain)).filter(|added| is_plain && (!added.is_dir() || plain.ends_with('/')))
    };
    if index.is_empty() {
        return Some((jar, urls.split_whitespace().map(resolve).collect::<Option<_>>()?));
    }
    // An index changes nothing for as long as the other jars that it names are absent.
    let mut others: Vec<_> = index.lines().filter(|line| line.ends_with(".jar")).map(resolve).collect::<Option<_>>()?;
    others.retain(|other| other != path);
    (urls.trim().is_empty() && !others.iter().any(|other| other.exists())).then_some((jar, others))
}

/// A signed jar's classes each have their own signers.
fn is_signed(jar: &Jar) -> bool {
    jar.file_names()
        .flatten()
        .any(|name| name.get(name.len().saturating_sub(3)..).is_some_and(|end| end.eq_ignore_ascii_case(".SF")))
}

pub(crate) struct Recorder;

impl Participant for Recorder {
    /// New classes are news by themselves. These are classes whose jars have settled, or been rebuilt alike.
    fn has_news(&self) -> bool {
        let listed = if UNSAVED.lock().is_empty() || crate::saving::has_saved() { None } else { listed() };
        let examined = crate::entry().and_then(|entry| entry.value::<Vec<Stamp>>(entry.section(EXAMINED)?));
        listed.is_some_and(|listed| SAVED.has_changed || Some(settled_jars(&listed)) != examined)
    }

    fn save(&self, _: &Thread, builder: &mut Builder) {
        if crate::cache().is_first_run && !crate::saving::has_saved() {
            return;
        }
        let still_true = SAVED.files.rows().filter(|(_, saved)| (saved.jar as usize) < SAVED.path.len());
        let mut order = search_order();
        let path: Vec<Element> = order.iter().map(|(element, _)| element.clone()).collect();
        let mut files = Vec::new();
        for (name, SavedFile { jar, file }) in still_true.filter(|_| path.starts_with(&SAVED.path)) {
            let file = crate::entry().and_then(|entry| builder.carry_over(entry, file));
            files.extend(file.map(|file| (name, SavedFile { jar, file })));
        }
        let signed: Vec<bool> = order.iter().map(|(_, jar)| jar.as_ref().is_some_and(is_signed)).collect();
        for class in UNSAVED.lock().iter().filter(|class| find(class.name()).is_none()) {
            let name = file_name(class.name());
            let found = order
                .iter_mut()
                .enumerate()
                .find_map(|(index, (_, jar))| Some((index, jar.as_ref()?.index_for_name(&name)?, jar.as_mut()?)));
            let Some((index, member, jar)) = found.filter(|&(index, ..)| !signed[index]) else { continue };
            // The class may have come from a folder, from a versioned entry, or from a generator.
            let is_same =
                |size, checksum| size == class.bytes().len() as u64 && checksum == crc32fast::hash(class.bytes());
            if jar.by_index_raw(member).is_ok_and(|member| is_same(member.size(), member.crc32())) {
                files.push((
                    key_of_bytes(class.name()),
                    SavedFile { jar: index as u32, file: builder.add(class.bytes()) },
                ));
            }
        }
        Table::write(builder, FILES, files);
        builder.add_section(PATH, &path);
        builder.add_section(EXAMINED, &settled_jars(&listed().unwrap_or_default()));
    }
}
