//! Where the boot loader finds classes: patches, then the JDK's image, then what was appended to its path.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use merapi_classfile::{descriptor, is_class_name, mutf8};
use merapi_jimage::Image;
use parking_lot::{Mutex, RwLock};
use zip::ZipArchive;

use super::define::{self, Bytes, Definition};
use super::modules;
use crate::{ClassRef, JavaResult, Loader, Thread, exceptions};

/// Far above any heap. Saved metadata points into the image, so it is mapped here if nothing else is.
const IMAGE_ADDRESS: usize = 1 << 40;

struct BootPath {
    image_bytes: &'static [u8],
    image: Image<'static>,
    patches: Vec<(String, Entry)>,
    appended: RwLock<Vec<Entry>>,
}

/// A folder or a jar. As in HotSpot, one that cannot be read holds nothing.
struct Entry {
    path: PathBuf,
    jar: OnceLock<Option<Mutex<ZipArchive<File>>>>,
}

static BOOT_PATH: OnceLock<BootPath> = OnceLock::new();

/// A class file, and where it came from.
type Found = (Cow<'static, [u8]>, String);

impl BootPath {
    fn read(&self, module: Option<&str>, class: &[u8]) -> Result<Option<Found>, merapi_jimage::Error> {
        let Some(module) = module else { return Ok(self.appended.read().iter().find_map(|entry| entry.read(class))) };
        let mut patches = self.patches.iter().filter(|(patched, _)| patched == module);
        if let Some(found) = patches.find_map(|(_, entry)| entry.read(class)) {
            return Ok(Some(found));
        }
        Ok(self.image.find_class(module.as_bytes(), class)?.map(|bytes| (bytes, ["jrt:/", module].concat())))
    }
}

impl Entry {
    fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), jar: OnceLock::new() }
    }

    fn read(&self, class: &[u8]) -> Option<Found> {
        let file = format!("{}.class", mutf8::to_string(class));
        let mut bytes = Vec::new();
        match self.jar.get_or_init(|| open_jar(&self.path).map(Mutex::new)) {
            Some(jar) => drop(jar.lock().by_name(&file).ok()?.read_to_end(&mut bytes).ok()?),
            None => bytes = fs::read(self.path.join(file)).ok()?,
        }
        Some((bytes.into(), self.path.to_string_lossy().into_owned()))
    }
}

pub(crate) fn open() -> Result<(), String> {
    let options = crate::options();
    let path = options.java_home.join("lib/modules");
    let refuse =
        |cause: &dyn std::fmt::Display| format!("Cannot read the JDK's classes from {}: {cause}", path.display());
    let file = File::open(&path).map_err(|error| refuse(&error))?;
    let image_bytes = map_image(&file).map_err(|error| refuse(&error))?;
    let image = Image::new(image_bytes).map_err(|error| refuse(&error))?;
    let patches = options.patch_modules.iter();
    let patches = patches.flat_map(|(module, paths)| paths.iter().map(|path| (module.clone(), Entry::new(path))));
    let appended = options.boot_class_path_append.iter().map(|path| Entry::new(path));
    BOOT_PATH.get_or_init(|| BootPath {
        image_bytes,
        image,
        patches: patches.collect(),
        appended: RwLock::new(appended.collect()),
    });
    Ok(())
}

fn map_image(file: &File) -> io::Result<&'static [u8]> {
    let size = file.metadata()?.len() as usize;
    // SAFETY: the address is only a hint, and the mapping is never removed. Package managers replace the image by
    // renaming, and never write to one that is installed.
    unsafe {
        match libc::mmap(IMAGE_ADDRESS as _, size.max(1), libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(std::slice::from_raw_parts(start.cast(), size)),
        }
    }
}

/// The JDK's whole image.
pub fn image_bytes() -> &'static [u8] {
    boot_path().image_bytes
}

pub fn is_at_usual_address() -> bool {
    image_bytes().as_ptr() as usize == IMAGE_ADDRESS
}

pub(super) fn is_in_image(bytes: &[u8]) -> bool {
    image_bytes().as_ptr_range().contains(&bytes.as_ptr())
}

fn boot_path() -> &'static BootPath {
    BOOT_PATH.get().expect("the runtime has started")
}

pub fn is_jar(path: &Path) -> bool {
    open_jar(path).is_some()
}

fn open_jar(path: &Path) -> Option<ZipArchive<File>> {
    ZipArchive::new(File::open(path).ok()?).ok()
}

/// Adds a jar or folder to the end of the boot loader's path.
pub fn append(path: &Path) {
    boot_path().appended.write().push(Entry::new(path));
}

/// The class's bytes in the image, if it is in a module of the image and stored whole.
pub fn find_in_image(module: &str, name: &[u8]) -> Option<&'static [u8]> {
    match boot_path().image.find_class(module.as_bytes(), name) {
        Ok(Some(Cow::Borrowed(bytes))) => Some(bytes),
        _ => None,
    }
}

pub(super) fn load(thread: &mut Thread, name: &[u8]) -> JavaResult<Option<ClassRef>> {
    // This also keeps a name from leaving its folder.
    if !is_class_name(name, u16::MAX) {
        return Ok(None);
    }
    let loader = Loader::boot();
    let module = match loader.find_package(descriptor::package_of(name)) {
        Some(package) => Some(package.module()),
        None => (!modules::are_defined()).then(modules::java_base),
    };
    let found = boot_path().read(module.and_then(|module| module.name()), name);
    let found = found.map_err(|error| exceptions::throw(thread, "java/lang/InternalError", error.to_string()))?;
    let Some((bytes, source)) = found else { return Ok(None) };
    let bytes = match &bytes {
        Cow::Borrowed(bytes) => Bytes::Lasting(bytes),
        Cow::Owned(bytes) => Bytes::Borrowed(bytes),
    };
    let definition = Definition { source: Some(&source), ..Definition::new(loader, Some(name), bytes) };
    let class = define::define_or_share(thread, &definition)?;
    class.package().boot_source.get_or_init(|| source);
    Ok(Some(class))
}
