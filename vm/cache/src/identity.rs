//! What an entry is good for: a build, a JDK, some options and a program.

use std::ffi::{OsStr, c_int, c_void};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use merapi_flags::{Flag, flag};
use merapi_runtime::loading::boot_path;
use merapi_runtime::options;
use merapi_store::{Key, key_of, key_of_bytes};

/// An image starts with an index that gives each class's place and size. This much of it tells two images apart.
const IMAGE_INDEX_SIZE: usize = 1 << 20;
const CHECKS: [Flag<bool>; 2] = [flag::BytecodeVerificationLocal, flag::BytecodeVerificationRemote];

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

/// Whether the VM is part of Merapi's `java`, and not a library in some other program.
pub(crate) fn is_in_executable() -> bool {
    // SAFETY: the call has no preconditions.
    merapi_runtime::is_in_vm(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize)
}

fn of_build() -> Result<Key, String> {
    /// The type and owner of a build id's note.
    const BUILD_ID: &[u8] = b"\x03\0\0\0GNU\0";
    let notes = build_notes();
    if !notes.windows(BUILD_ID.len()).any(|window| window == BUILD_ID) {
        return Err("this build of Merapi was linked without a build id".to_owned());
    }
    Ok(key_of(notes))
}

/// The build and the JDK, wherever either has been copied.
pub(crate) fn of_jdk() -> Result<Key, String> {
    let (jdk, image) = (&options().jdk, boot_path::image_bytes());
    let index = key_of_bytes(&image[..image.len().min(IMAGE_INDEX_SIZE)]);
    Ok(key_of((of_build()?, &jdk.version, &jdk.implementor, image.len(), index)))
}

/// The build and this very copy of the JDK.
pub(crate) fn of_installed_jdk() -> Result<Key, String> {
    Ok(key_of((of_build()?, &options().jdk.version, image_stamp()?)))
}

/// The options that decide which classes are valid, and how objects are laid out.
pub(crate) fn of_options() -> Key {
    let (options, shift) = (options(), merapi_layout::object::reference_shift());
    key_of((CHECKS.map(|check| options.flags.get(check)), options.enable_preview, options.skips_finalizers, shift))
}

/// A command line that gives another process the same [`of_options`].
pub(crate) fn options_to_repeat() -> Vec<String> {
    let options = options();
    let flags = CHECKS.map(Into::into).into_iter().chain([flag::MaxHeapSize.into()]);
    let others = [(options.enable_preview, "--enable-preview"), (options.skips_finalizers, "--finalization=disabled")];
    let others = others.into_iter().filter(|&(is_given, _)| is_given).map(|(_, option)| option);
    let named = ["-XX:+UnlockDiagnosticVMOptions"].into_iter().chain(others).map(str::to_owned);
    named.chain(flags.map(|flag| options.flags.as_option(flag))).collect()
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

/// Build tools start their tests from a jar that has the time or a random number in its name.
fn without_serial_numbers(name: &[u8]) -> Vec<u8> {
    const SHORTEST: usize = 8;
    let runs = name.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    runs.filter(|run| run.len() < SHORTEST || !run[0].is_ascii_digit()).flatten().copied().collect()
}

/// The same program, whatever its arguments and working folder.
pub(crate) fn of_program() -> Key {
    let class_path = options().property("java.class.path").map(|path| path.to_string_lossy()).unwrap_or_default();
    let jars: Vec<_> = class_path.split(':').filter(|it| it.ends_with(".jar")).map(file_name).collect();
    let jars: Vec<_> = jars.iter().map(|jar| without_serial_numbers(jar.as_encoded_bytes())).collect();
    key_of((without_serial_numbers(main_name().as_bytes()), jars, options().agents.len()))
}
