//! The class files of lambdas and lambda forms, by what they were generated from.

use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use merapi_classfile::{Checks, ClassFile};
use merapi_runtime::{ClassRef, Thread, hooks, options};
use merapi_store::{Builder, Key, Piece, Table};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Participant;

const SECTION: &str = "generated classes";
/// Properties that change what the library generates, or ask it to show that.
const PROPERTIES: [&str; 3] = ["java.lang.invoke.", "jdk.internal.lambda.", "jdk.invoke."];

static SAVED: LazyLock<Table<'static, Piece>> =
    LazyLock::new(|| crate::entry().and_then(|entry| Table::read(entry, SECTION)).unwrap_or_default());
static LEARNT: LazyLock<Mutex<FxHashMap<Key, Box<[u8]>>>> = LazyLock::new(Mutex::default);

/// Whether the library generates the same classes as in any other run.
pub fn are_kept() -> bool {
    static IS_PLAIN: LazyLock<bool> = LazyLock::new(|| {
        let steers = |key: &[u8]| PROPERTIES.iter().any(|prefix| key.starts_with(prefix.as_bytes()));
        options().patch_modules.is_empty() && !options().properties.iter().any(|(key, _)| steers(key.as_bytes()))
    });
    crate::is_active() && *IS_PLAIN && !hooks::has_agents()
}

fn saved(key: Key) -> Option<&'static [u8]> {
    crate::entry()?.bytes(SAVED.get(key)?)
}

/// The file that an earlier run generated from what `key` stands for.
pub fn find(key: Key) -> Option<&'static [u8]> {
    saved(key).filter(|_| !crate::is_verifying())
}

/// What comes before and after the class's own name, which may hold a serial number.
fn without_name(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let file = ClassFile::parse(bytes, Checks::Trusted).ok()?;
    let start = file.offset_of(file.name()) as usize;
    Some((&bytes[..start - size_of::<u16>()], &bytes[start + file.name().len()..]))
}

pub fn keep(key: Key, class: ClassRef) {
    match saved(key) {
        Some(saved) if without_name(saved) == without_name(class.bytes()) => {}
        Some(_) => merapi_runtime::fatal(&format!("the cache has another class file for {}", *class)),
        None => _ = LEARNT.lock().entry(key).or_insert_with(|| class.bytes().into()),
    }
}

pub(crate) struct Keeper;

impl Participant for Keeper {
    /// New classes are news by themselves.
    fn has_news(&self) -> bool {
        false
    }

    fn save(&self, _: &Thread, builder: &mut Builder) {
        let learnt = LEARNT.lock();
        let mut rows: Vec<_> = learnt.iter().map(|(&key, bytes)| (key, builder.add(bytes))).collect();
        rows.extend(SAVED.carry_over(crate::entry(), builder, |key| !learnt.contains_key(&key)));
        Table::write(builder, SECTION, rows);
    }
}
