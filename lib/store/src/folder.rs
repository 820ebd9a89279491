//! The automatic cache's folder: where it is, who may write to it, and how it stays small.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use crate::entry::UNFINISHED_PREFIX;
use crate::{Entry, Key};

/// The most that the folder's entries take together, in bytes. One entry may take half of it.
pub const SIZE_LIMIT: u64 = 1 << 30;
const EXTENSION: &str = "merapi";
/// A file that has been unfinished for this long was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Merapi's folder in the user's XDG cache folder.
pub fn user_folder() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("merapi"))
}

/// Whether `path`, and each folder from `top` down to it, belongs to the user or to root. Otherwise another user could
/// choose what is found there.
pub fn is_trusted(top: &Path, path: &Path) -> bool {
    let is_ours = |path: &Path| path.symlink_metadata().is_ok_and(|metadata| [0, user()].contains(&metadata.uid()));
    path.ancestors().take_while(|folder| folder.starts_with(top)).all(is_ours)
}

pub struct Folder(PathBuf);

/// One entry of the folder.
pub struct Listing {
    pub path: PathBuf,
    pub size: u64,
    pub last_used: SystemTime,
}

impl Listing {
    /// What the entry is for, if it can be read.
    pub fn description(&self) -> Option<String> {
        Entry::open_any(&self.path).ok().map(|entry| entry.description().to_owned())
    }
}

impl Folder {
    /// The folder that the environment names, made if need be.
    pub fn locate() -> io::Result<Self> {
        let named = env::var_os("MERAPI_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = named.or_else(|| Some(user_folder()?.join("cache")));
        Self::at(&path.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the user has no home folder"))?)
    }

    /// Entries hold machine code, so a folder that another user can write to is refused.
    pub fn at(path: &Path) -> io::Result<Self> {
        let create = |_| DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| fs::metadata(path));
        let explain =
            |kind, cause: &dyn std::fmt::Display| io::Error::new(kind, format!("{}: {cause}", path.display()));
        let metadata = fs::metadata(path).or_else(create).map_err(|error| explain(error.kind(), &error))?;
        if !is_private(&metadata) {
            return Err(explain(io::ErrorKind::PermissionDenied, &"another user can write to it"));
        }
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn path_of(&self, key: Key) -> PathBuf {
        self.0.join(format!("{key:032x}.{EXTENSION}"))
    }

    /// Opens an entry, and notes that it has been used.
    pub fn open(&self, key: Key) -> Result<Entry, crate::Miss> {
        let file = File::open(self.path_of(key)).map_err(crate::Miss::Unreadable)?;
        // The folder itself may have been swapped since it was checked.
        if !file.metadata().is_ok_and(|metadata| is_private(&metadata)) {
            return Err(crate::Miss::Unreadable(io::Error::other("another user can write to it")));
        }
        // On a read-only file system nothing is evicted either.
        let _ = file.set_modified(SystemTime::now());
        Entry::map(&file)?.with_key(key)
    }

    fn files(&self, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<Listing>> {
        let paths = self.0.read_dir()?.flatten().map(|entry| entry.path()).filter(|path| is_wanted(path));
        let describe = |path: PathBuf| {
            let metadata = path.symlink_metadata().ok()?;
            Some(Listing { size: metadata.len(), last_used: metadata.modified().ok()?, path })
        };
        Ok(paths.filter_map(describe).collect())
    }

    /// The entries, the most recently used first.
    pub fn list(&self) -> io::Result<Vec<Listing>> {
        let mut entries = self.files(|path| path.extension().is_some_and(|extension| extension == EXTENSION))?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        Ok(entries)
    }

    /// Removes the least recently used entries until the rest fit in `limit` bytes, and what killed writers left.
    pub fn trim(&self, limit: u64) -> io::Result<()> {
        let is_unfinished = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(UNFINISHED_PREFIX.as_bytes()))
        };
        let mut doomed = self.files(is_unfinished)?;
        doomed.retain(|file| limit == 0 || file.last_used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER));
        let mut total = 0;
        doomed.extend(self.list()?.into_iter().filter(|entry| {
            total += entry.size.max(1);
            total > limit
        }));
        // Another process may be trimming too.
        let mut failures = doomed.iter().filter_map(|file| fs::remove_file(&file.path).err());
        failures.find(|error| error.kind() != io::ErrorKind::NotFound).map_or(Ok(()), Err)
    }
}

fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == user() && metadata.mode() & WRITABLE_BY_OTHERS == 0
}

fn user() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() }
}
