//! What all programs on one JDK share, as named sections.

use merapi_store::{Builder, Entry};
use parking_lot::Mutex;

use crate::{CACHE, Destination};

static NEW: Mutex<Vec<(String, Vec<u8>)>> = Mutex::new(Vec::new());
/// The section that lists the others.
const NAMES: &str = "shared sections";

fn entry() -> Option<&'static Entry> {
    let cache = CACHE.get()?;
    if matches!(cache.destination, Destination::Folder(_)) { cache.jdk.as_ref() } else { cache.program.as_ref() }
}

/// What an earlier run of this build on this JDK kept under `name`. The bytes are aligned to four.
pub fn load(name: &str) -> Option<&'static [u8]> {
    entry()?.bytes(entry()?.section(name)?)
}

/// Whether [`keep`] would do anything.
pub fn can_keep() -> bool {
    CACHE.get().is_some_and(|cache| !matches!(cache.destination, Destination::Nowhere))
}

/// Has `bytes` saved under `name`, which must say whatever else they depend on.
pub fn keep(name: &str, bytes: Vec<u8>) {
    NEW.lock().push((name.to_owned(), bytes));
}

pub(crate) fn has_news() -> bool {
    !NEW.lock().is_empty()
}

pub(crate) fn save(builder: &mut Builder) {
    let new = NEW.lock();
    let mut sections: Vec<(&str, _)> = new.iter().map(|(name, bytes)| (name.as_str(), builder.add(bytes))).collect();
    let old_names = entry().and_then(|entry| entry.value::<Vec<&str>>(entry.section(NAMES)?)).unwrap_or_default();
    for name in old_names.into_iter().filter(|name| new.iter().all(|(new, _)| new != name)) {
        sections.extend(load(name).map(|bytes| (name, builder.add(bytes))));
    }
    let names = builder.add_value(&sections.iter().map(|&(name, _)| name).collect::<Vec<_>>());
    sections.into_iter().chain([(NAMES, names)]).for_each(|(name, piece)| builder.name(name, piece));
}

/// Frees what has been saved in the JDK's own entry.
pub(crate) fn forget_news() {
    NEW.lock().clear();
}
