//! Wildcards in class paths.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Replaces each `*` or `folder/*` by the folder's jars, in the folder's own order. With no jars it stays.
pub fn expand_wildcards(class_path: &OsStr) -> OsString {
    let entries = class_path.as_bytes().split(|&byte| byte == b':');
    let expanded: Vec<_> =
        entries.flat_map(|entry| jars_matching(entry).unwrap_or_else(|| vec![entry.to_vec()])).collect();
    OsString::from_vec(expanded.join(&b':'))
}

fn jars_matching(entry: &[u8]) -> Option<Vec<Vec<u8>>> {
    let folder = entry.strip_suffix(b"*").filter(|folder| folder.is_empty() || folder.ends_with(b"/"))?;
    if Path::new(OsStr::from_bytes(entry)).exists() {
        return None;
    }
    let names = fs::read_dir(OsStr::from_bytes(&[folder, b"."].concat()))
        .ok()?
        .flatten()
        .map(|file| file.file_name().into_vec());
    let is_jar = |name: &Vec<u8>| (name.ends_with(b".jar") || name.ends_with(b".JAR")) && !name.contains(&b':');
    let jars: Vec<_> = names.filter(is_jar).map(|name| [folder, &name].concat()).collect();
    (!jars.is_empty()).then_some(jars)
}
