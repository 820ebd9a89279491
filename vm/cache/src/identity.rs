//! What an entry is good for: a build, a JDK, some options and a program.

use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use merapi_flags::{FlagId, flag};
use merapi_runtime::options;
use merapi_store::{Key, key_of};

/// What changes whenever a file's contents may have.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    pub(crate) changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(metadata: &std::fs::Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// The notes of the executable or library that holds this code. Among them is the linker's hash of all of it.
fn build_notes() -> Vec<u8> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _size: usize, notes: *mut c_void) -> c_int {
        // SAFETY: the loader describes a mapped object, and `notes` is the vector below.
        unsafe {
            let segments = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            let range = |segment: &libc::Elf64_Phdr| {
                ((*object).dlpi_addr + segment.p_vaddr) as usize
                    ..((*object).dlpi_addr + segment.p_vaddr + segment.p_memsz) as usize
            };
            let is_ours = segments.iter().any(|segment| range(segment).contains(&(visit as *const () as usize)));
            for note in segments.iter().filter(|segment| is_ours && segment.p_type == libc::PT_NOTE).map(range) {
                (*notes.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(note.start as *const u8, note.len()));
            }
            is_ours.into()
        }
    }
    let mut notes = Vec::new();
    // SAFETY: the callback only reads what it is given, and appends to the vector.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut notes).cast()) };
    notes
}

fn image_stamp() -> Result<Stamp, String> {
    let image = options().java_home.join("lib/modules");
    image.metadata().map(|metadata| Stamp::of(&metadata)).map_err(|error| format!("{}: {error}", image.display()))
}

/// The build and the JDK, wherever either has been copied.
pub(crate) fn of_jdk() -> Result<Key, String> {
    /// The type and owner of a build id's note.
    const BUILD_ID: &[u8] = b"\x03\0\0\0GNU\0";
    let notes = build_notes();
    if !notes.windows(BUILD_ID.len()).any(|window| window == BUILD_ID) {
        return Err("this build of Merapi was linked without a build id".to_owned());
    }
    let jdk = &options().jdk;
    Ok(key_of((notes, &jdk.version, &jdk.implementor, image_stamp()?.size)))
}

/// The build and this very copy of the JDK.
pub(crate) fn of_installed_jdk() -> Result<Key, String> {
    Ok(key_of((of_jdk()?, image_stamp()?)))
}

/// The options that decide which classes are valid, and how objects are laid out.
pub(crate) fn of_options() -> Key {
    let checks: [FlagId; 2] = [flag::BytecodeVerificationLocal.into(), flag::BytecodeVerificationRemote.into()];
    let checks = checks.map(|check| options().flags.as_option(check));
    key_of((checks, options().enable_preview, merapi_layout::object::reference_shift()))
}

fn file_name(path: &str) -> &OsStr {
    Path::new(path).file_name().unwrap_or_default()
}

/// The main class, module or jar.
pub(crate) fn main_name() -> String {
    let command = options().property("sun.java.command").map(|command| command.to_string_lossy()).unwrap_or_default();
    let class_path = options().property("java.class.path").map(|path| path.to_string_lossy()).unwrap_or_default();
    // A jar's path may have spaces.
    let is_jar = !class_path.is_empty()
        && command.strip_prefix(&*class_path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    if is_jar {
        file_name(&class_path).to_string_lossy().into_owned()
    } else {
        command.split(' ').next().unwrap_or_default().to_owned()
    }
}

/// The same program, whatever its arguments and working folder.
pub(crate) fn of_program() -> Key {
    let class_path = options().property("java.class.path").map(|path| path.to_string_lossy()).unwrap_or_default();
    key_of((main_name(), class_path.split(':').filter(|it| it.ends_with(".jar")).map(file_name).collect::<Vec<_>>()))
}
