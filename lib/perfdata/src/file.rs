//! The file behind a VM's counters.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{mem, process, ptr};

use memmap2::MmapMut;

/// Tools look here whatever `TMPDIR` or `java.io.tmpdir` say.
pub const TEMPORARY_FOLDER: &str = "/tmp";
pub const FOLDER_PREFIX: &str = "hsperfdata_";

/// This process's mapped file, which is removed when this is dropped.
pub struct PerfFile {
    path: PathBuf,
    map: MmapMut,
    /// Its lock tells VMs in other PID namespaces that the file is in use.
    _file: File,
}

impl PerfFile {
    /// Also removes what killed processes have left in the user's folder.
    pub fn create(temporary_folder: &Path, size: usize) -> io::Result<PerfFile> {
        // SAFETY: `geteuid` has no preconditions.
        let user = unsafe { libc::geteuid() };
        let mut name = OsString::from(FOLDER_PREFIX);
        name.push(user_name(user).ok_or_else(|| io::Error::other("the user has no name"))?);
        let folder = temporary_folder.join(name);
        DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
        let metadata = fs::symlink_metadata(&folder)?;
        if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!("{} is not the user's alone", folder.display())));
        }
        remove_stale_files(&folder, temporary_folder)?;

        let path = folder.join(process::id().to_string());
        let mut file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        // Written rather than truncated, so that a full disk is an error here and not a SIGBUS later.
        let filled = file.lock().and_then(|()| file.write_all(&vec![0; size]));
        // SAFETY: the file is private to this user, and other processes only read it.
        match filled.and_then(|()| unsafe { MmapMut::map_mut(&file) }) {
            Ok(map) => Ok(PerfFile { path, map, _file: file }),
            Err(error) => fs::remove_file(path).and(Err(error)),
        }
    }
}

impl Drop for PerfFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Deref for PerfFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl DerefMut for PerfFile {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }
}

fn remove_stale_files(folder: &Path, temporary_folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else { continue };
        let is_gone = pid == process::id() || !Path::new(&format!("/proc/{pid}")).exists();
        if is_gone && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            // Another VM may be cleaning up too.
            let _ = fs::remove_file(entry.path());
            let _ = fs::remove_file(temporary_folder.join(format!(".java_pid{pid}")));
        }
    }
    Ok(())
}

fn user_name(user: libc::uid_t) -> Option<OsString> {
    let mut strings = vec![0; 16 << 10];
    let mut found = ptr::null_mut();
    // SAFETY: all zeros is a valid `passwd`, the pointers are to live locals, and the buffer's length is passed.
    // On success the name is a C string within `strings`.
    unsafe {
        let mut entry: libc::passwd = mem::zeroed();
        libc::getpwuid_r(user, &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        (!found.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(entry.pw_name).to_bytes()).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn files_of_dead_processes_are_removed_and_others_kept() {
        let temporary = tempfile::tempdir().unwrap();
        let own = PerfFile::create(temporary.path(), 64).unwrap().path.clone();
        assert!(!own.exists());
        let [dead, locked, alive] = ["2147483647", "2147483646", "1"].map(|pid| own.with_file_name(pid));
        let files = [&dead, &locked, &alive].map(|path| File::create(path).unwrap());
        files[1].lock().unwrap();
        let _file = PerfFile::create(temporary.path(), 64).unwrap();
        assert_eq!([own.exists(), dead.exists(), locked.exists(), alive.exists()], [true, false, true, true]);
    }

    #[test]
    fn a_folder_that_others_can_write_is_refused() {
        let temporary = tempfile::tempdir().unwrap();
        let own = PerfFile::create(temporary.path(), 64).unwrap().path.clone();
        fs::set_permissions(own.parent().unwrap(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(PerfFile::create(temporary.path(), 64).is_err());
    }
}
