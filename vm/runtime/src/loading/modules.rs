//! Run-time modules and packages, and what each reads and exports (JVMS 5.3.6).

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use merapi_classfile::mutf8;
use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::dotted;
use crate::known::{self, hidden};
use crate::{Handle, JavaResult, Loader, Thread, exceptions, invoke, strings};

pub const JAVA_BASE: &str = "java.base";

pub struct Module {
    /// Other modules refer to this one by a number that is never reused, since it may be unloaded before them.
    id: u64,
    name: Option<String>,
    loader: &'static Loader,
    /// A named module has this once it is defined, as has the boot loader's unnamed one.
    details: OnceLock<Details>,
    reads: Mutex<FxHashSet<u64>>,
    reads_all_unnamed: AtomicBool,
    is_transformed: AtomicBool,
}

struct Details {
    /// Weak: the loader retains the object.
    object: RootSlot,
    version: Option<String>,
    location: Option<String>,
    is_open: bool,
}

/// A run-time package.
pub struct Package {
    name: Box<[u8]>,
    module: &'static Module,
    is_exported: AtomicBool,
    is_exported_to_unnamed: AtomicBool,
    exported_to: Mutex<FxHashSet<u64>>,
    /// Where the boot loader found the package's first class.
    pub(super) boot_source: OnceLock<String>,
}

/// To whom a package is exported.
pub enum Audience<'a> {
    Everyone,
    AllUnnamed,
    Only(&'a Module),
}

/// The arguments of `Module.defineModule0`.
pub struct Declaration {
    pub name: String,
    pub version: Option<String>,
    pub location: Option<String>,
    pub is_open: bool,
    /// With slashes.
    pub packages: Vec<Vec<u8>>,
}

static JAVA_BASE_MODULE: OnceLock<&'static Module> = OnceLock::new();

/// Until the library defines it, this module holds every class that the boot loader finds in the image.
pub fn java_base() -> &'static Module {
    JAVA_BASE_MODULE.get_or_init(|| Loader::boot().add_module(Some(JAVA_BASE.to_owned())))
}

/// Has the library add one of the JDK's modules, which the program need not have resolved.
pub fn load(thread: &mut Thread, name: &str) -> JavaResult<()> {
    let (class, name) = (known::MODULES.load(thread)?, strings::from_str(thread, name)?);
    invoke::call_named(thread, class, "loadModule", "(Ljava/lang/String;)Ljava/lang/Module;", &[name.into()]).map(drop)
}

/// Whether the library has defined `java.base`, and so has begun to describe its modules.
pub fn are_defined() -> bool {
    java_base().details.get().is_some()
}

/// Makes the living forget that they read, or export to, the modules of loaders that are being unloaded.
pub(super) fn forget(dead: &[&Loader]) {
    let mut ids = FxHashSet::default();
    dead.iter().for_each(|loader| ids.extend(loader.modules.lock().iter().map(|module| module.id)));
    let prune = |set: &Mutex<FxHashSet<u64>>| set.lock().retain(|id| !ids.contains(id));
    for loader in Loader::all() {
        loader.modules.lock().iter().for_each(|module| prune(&module.reads));
        loader.packages.read().values().for_each(|package| prune(&package.exported_to));
    }
}

/// A loader's boxed parts stay where they are for as long as the loader does.
fn lasting<T>(part: &T) -> &'static T {
    // SAFETY: as above; nothing is removed from a live loader.
    unsafe { &*std::ptr::from_ref(part) }
}

impl Loader {
    fn add_module(&'static self, name: Option<String>) -> &'static Module {
        let mut modules = self.modules.lock();
        if modules.is_empty() {
            modules.push(Module::new(self, None));
        }
        if name.is_none() {
            return lasting(&*modules[0]);
        }
        modules.push(Module::new(self, name));
        lasting(&*modules[modules.len() - 1])
    }

    pub fn unnamed_module(&'static self) -> &'static Module {
        self.add_module(None)
    }

    pub fn find_package(&self, name: &[u8]) -> Option<&'static Package> {
        self.packages.read().get(name).map(|package| lasting(&**package))
    }

    pub fn all_packages(&self) -> Vec<&'static Package> {
        self.packages.read().values().map(|package| lasting(&**package)).collect()
    }

    /// The package, made in `module` if it is new.
    pub(super) fn package_in(&self, name: &[u8], module: impl FnOnce() -> &'static Module) -> &'static Package {
        self.find_package(name).unwrap_or_else(|| {
            let package = Package {
                name: name.into(),
                module: module(),
                is_exported: AtomicBool::new(false),
                is_exported_to_unnamed: AtomicBool::new(false),
                exported_to: Mutex::default(),
                boot_source: OnceLock::new(),
            };
            lasting(&**self.packages.write().entry(name.into()).or_insert(Box::new(package)))
        })
    }
}

impl Module {
    fn new(loader: &'static Loader, name: Option<String>) -> Box<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let (reads, reads_all_unnamed, is_transformed) = Default::default();
        Box::new(Self { id, name, loader, details: OnceLock::new(), reads, reads_all_unnamed, is_transformed })
    }

    /// The module behind a `java.lang.Module`. A named one that was never defined counts as unnamed.
    pub fn of(thread: &Thread, object: Handle) -> &'static Module {
        // SAFETY: only `attach` writes the field, and the object keeps the module's loader alive.
        let named = unsafe { (object.read(hidden::MODULE_DATA) as *const Module).as_ref() };
        named.unwrap_or_else(|| Loader::of(object.reference(thread, &known::MODULE_LOADER)).unnamed_module())
    }

    /// Gives the module to the loader that its object names.
    pub fn define(thread: &mut Thread, object: Handle, declaration: Declaration) -> JavaResult<()> {
        let Declaration { name, version, location, is_open, packages } = declaration;
        let loader = Loader::of(object.reference(thread, &known::MODULE_LOADER));
        let is_base = name == JAVA_BASE;
        if let Some((error, message)) = Self::objection(thread, loader, &name, &packages) {
            return Err(exceptions::throw(thread, error, message));
        }
        let module = if is_base { java_base() } else { loader.add_module(Some(name)) };
        for package in &packages {
            loader.package_in(package, || module);
        }
        module.attach(thread, object, version, location, is_open)
    }

    fn objection(thread: &Thread, loader: &Loader, name: &str, packages: &[Vec<u8>]) -> Option<(&'static str, String)> {
        const ILLEGAL_STATE: &str = "java/lang/IllegalStateException";
        if name == JAVA_BASE && !are_defined() {
            return None;
        }
        if name == JAVA_BASE || loader.modules.lock().iter().any(|module| module.name() == Some(name)) {
            return Some((ILLEGAL_STATE, format!("Module {name} is already defined")));
        }
        packages.iter().find_map(|package| {
            if !loader.is_privileged() && (package == b"java" || package.starts_with(b"java/")) {
                let class = loader.object(thread)?.class();
                let message = format!(
                    "Class loader (instance of): {} tried to define prohibited package name: {}",
                    *class,
                    dotted(package)
                );
                return Some(("java/lang/IllegalArgumentException", message));
            }
            let other = match loader.find_package(package)?.module.name() {
                Some(other) => format!("another module, {other},"),
                None => "the unnamed module".to_owned(),
            };
            let package = mutf8::to_string(package);
            Some((
                ILLEGAL_STATE,
                format!("Package {package} for module {name} is already in {other} defined to the class loader"),
            ))
        })
    }

    /// `BootLoader.setBootLoaderUnnamedModule0`
    pub fn define_boot_unnamed(thread: &mut Thread, object: Handle) -> JavaResult<()> {
        Loader::boot().unnamed_module().attach(thread, object, None, None, true)
    }

    fn attach(
        &'static self,
        thread: &mut Thread,
        object: Handle,
        version: Option<String>,
        location: Option<String>,
        is_open: bool,
    ) -> JavaResult<()> {
        self.loader.retain(thread, object)?;
        self.details.get_or_init(|| Details {
            object: roots::add(Owner::Weak, Some(object.raw())),
            version,
            location,
            is_open,
        });
        object.write(hidden::MODULE_DATA, std::ptr::from_ref(self) as u64);
        // Only these two can have classes before they have an object.
        if self.loader.is_boot() && (self.name.is_none() || self.is(java_base())) {
            for class in self.loader.classes().into_iter().filter(|class| class.module().is(self)) {
                thread.scope(|thread| class.mirror(thread).set_reference(&known::CLASS_MODULE, object));
            }
        }
        Ok(())
    }

    /// The `java.lang.Module`, which during boot may not exist yet.
    pub fn object(&self, thread: &Thread) -> Option<Handle> {
        match self.details.get() {
            Some(details) => thread.load_root(details.object),
            None => self.loader.object(thread)?.reference(thread, &known::LOADER_UNNAMED_MODULE),
        }
    }

    pub(super) fn root(&self) -> Option<RootSlot> {
        self.details.get().map(|details| details.object)
    }

    #[inline]
    pub fn is(&self, other: &Module) -> bool {
        std::ptr::eq(self, other)
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn version(&self) -> Option<&str> {
        self.details.get()?.version.as_deref()
    }

    pub fn location(&self) -> Option<&str> {
        self.details.get()?.location.as_deref()
    }

    pub fn loader(&self) -> &'static Loader {
        self.loader
    }

    /// Notes that an agent has changed one of the module's classes, and says whether that is the first.
    pub fn note_transformed(&self) -> bool {
        !self.is_transformed.swap(true, Ordering::Relaxed)
    }

    /// Makes this module read `other`, or with `None` every unnamed module.
    pub fn add_reads(&self, other: Option<&Module>) {
        match other {
            Some(other) => drop(self.reads.lock().insert(other.id)),
            None => self.reads_all_unnamed.store(true, Ordering::Release),
        }
    }

    pub fn reads(&self, other: &Module) -> bool {
        self.name.is_none()
            || self.is(other)
            || other.is(java_base())
            || other.name.is_none() && self.reads_all_unnamed.load(Ordering::Acquire)
            || self.reads.lock().contains(&other.id)
    }

    /// Exports one of this module's packages, named with slashes.
    pub fn add_exports(&self, thread: &mut Thread, package: &[u8], audience: Audience<'_>) -> JavaResult<()> {
        let Some(name) = self.name() else { return Ok(()) };
        let Some(found) = self.loader.find_package(package).filter(|found| found.module.is(self)) else {
            let message = format!("package {} not found in from_module {name}", mutf8::to_string(package));
            return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", message));
        };
        match audience {
            Audience::Everyone => found.is_exported.store(true, Ordering::Release),
            Audience::AllUnnamed => found.is_exported_to_unnamed.store(true, Ordering::Release),
            Audience::Only(module) => drop(found.exported_to.lock().insert(module.id)),
        }
        Ok(())
    }
}

impl Package {
    /// With slashes.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    #[inline]
    pub fn module(&self) -> &'static Module {
        self.module
    }

    #[inline]
    pub fn loader(&self) -> &'static Loader {
        self.module.loader
    }

    /// Where the boot loader found the package, once it has loaded a class of it: `jrt:/module`, a jar or a folder.
    pub fn boot_source(&self) -> Option<&str> {
        self.boot_source.get().map(String::as_str)
    }

    pub fn is_exported_to(&self, other: &Module) -> bool {
        self.is_exported.load(Ordering::Acquire)
            || self.module.is(other)
            || self.module.details.get().is_none_or(|details| details.is_open)
            || other.name.is_none() && self.is_exported_to_unnamed.load(Ordering::Acquire)
            || self.exported_to.lock().contains(&other.id)
    }
}
