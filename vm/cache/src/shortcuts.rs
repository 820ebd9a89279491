//! Defining a built-in loader's classes without running the loader.
//!
//! The first class that a package gets from a module or jar always goes through the loader, which defines the package,
//! checks its sealing and makes the protection domain. For the others it would do nothing new.

use std::sync::LazyLock;

use merapi_classfile::descriptor;
use merapi_runtime::known::hidden;
use merapi_runtime::loading::define::{self, Bytes, Definition};
use merapi_runtime::loading::{boot_path, modules::Package};
use merapi_runtime::{ClassRef, JavaResult, Loader, Thread, hooks, linking, options};
use merapi_store::Key;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::class_path;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Image,
    /// By its place on the class path.
    Jar(u32),
}

/// The first class of each package, by the package's address.
static FIRST_CLASSES: LazyLock<Mutex<FxHashMap<(usize, Origin), ClassRef>>> = LazyLock::new(Mutex::default);

/// An agent can change what a loader does, and add to the boot loader's path.
fn is_simple(loader: &Loader) -> bool {
    loader.is_built_in() && !loader.is_boot() && options().patch_modules.is_empty() && !hooks::has_agents()
}

fn address(package: &Package) -> usize {
    std::ptr::from_ref(package) as usize
}

pub(crate) fn note(class: ClassRef, content: Key) {
    if !is_simple(class.loader()) || class.is_hidden() {
        return;
    }
    if crate::is_verifying() && locate(class.loader(), class.name()).is_some_and(|(_, bytes, _)| bytes != class.bytes())
    {
        merapi_runtime::fatal(&format!("the cache has another class file for {}", *class));
    }
    let origin = match class.module().name() {
        Some(module) => boot_path::find_in_image(module, class.name())
            .filter(|&it| std::ptr::eq(it, class.bytes()))
            .map(|_| Origin::Image),
        None => class_path::find(class.name())
            .filter(|saved| saved.file.key() == content)
            .map(|saved| Origin::Jar(saved.jar)),
    };
    match origin {
        Some(origin) => drop(FIRST_CLASSES.lock().entry((address(class.package()), origin)).or_insert(class)),
        None if class.module().name().is_none() && !class.loader().is_privileged() => class_path::record(class),
        None => {}
    }
}

pub(crate) fn load(thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>> {
    // A security manager has the loader check each request.
    let is_usable = is_simple(loader) && !crate::is_verifying();
    if !is_usable || linking::has_security_manager(thread) {
        return Ok(None);
    }
    let Some((first, bytes, source)) = locate(loader, name) else { return Ok(None) };
    let protection_domain = first.mirror(thread).reference(thread, hidden::MIRROR_PROTECTION_DOMAIN);
    let definition = Definition {
        protection_domain,
        source: Some(&source),
        ..Definition::new(loader, Some(name), Bytes::Lasting(bytes))
    };
    define::define_or_share(thread, &definition).map(Some)
}

fn locate(loader: &Loader, name: &[u8]) -> Option<(ClassRef, &'static [u8], String)> {
    let package = loader.find_package(descriptor::package_of(name))?;
    let first_from = |origin| FIRST_CLASSES.lock().get(&(address(package), origin)).copied();
    if let Some(module) = package.module().name() {
        return Some((first_from(Origin::Image)?, boot_path::find_in_image(module, name)?, ["jrt:/", module].concat()));
    }
    let saved = class_path::find(name).filter(|_| !loader.is_privileged())?;
    let first = first_from(Origin::Jar(saved.jar))?;
    class_path::read(name, saved).map(|(bytes, source)| (first, bytes, source))
}
