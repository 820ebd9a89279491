//! The VM's side of a class loader.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::modules::{Module, Package};
use super::{constraints, describe};
use crate::known::{self, hidden};
use crate::metadata::metaspace::{Arena, Usage};
use crate::{ClassRef, Handle, JavaResult, Thread, objects};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Boot,
    Platform,
    Application,
    /// Made by the library's reflection for one generated accessor.
    Reflection,
    Custom,
}

/// Lives until its `ClassLoader` is collected. Whoever holds one across a safepoint keeps that object reachable.
pub struct Loader {
    role: Role,
    /// Weak, unless the loader is built in. The boot loader has none.
    pub(super) object: Option<RootSlot>,
    pub(super) arena: Arena,
    /// The classes that this loader has defined or initiated, by name.
    dictionary: RwLock<FxHashMap<&'static [u8], ClassRef>>,
    pub(super) defined: Mutex<Defined>,
    pub(super) packages: RwLock<FxHashMap<Box<[u8]>, Box<Package>>>,
    /// The unnamed module, then the named ones. Boxed, since classes point to them.
    #[expect(clippy::vec_box)]
    pub(super) modules: Mutex<Vec<Box<Module>>>,
}

#[derive(Default)]
pub(super) struct Defined {
    /// With hidden and array classes.
    pub(super) classes: Vec<ClassRef>,
    /// Each hidden class that can be unloaded on its own, with its arena.
    pub(super) weak: Vec<(ClassRef, Box<Arena>)>,
}

static BOOT: LazyLock<Loader> = LazyLock::new(|| Loader::new(Role::Boot, None));
/// Every loader but the boot loader.
pub(super) static LOADERS: Mutex<Vec<&'static Loader>> = Mutex::new(Vec::new());

impl Loader {
    fn new(role: Role, object: Option<RootSlot>) -> Self {
        Self {
            role,
            object,
            arena: Arena::default(),
            dictionary: RwLock::default(),
            defined: Mutex::default(),
            packages: RwLock::default(),
            modules: Mutex::default(),
        }
    }

    #[inline]
    pub fn boot() -> &'static Loader {
        &BOOT
    }

    /// The loader behind a `ClassLoader`; null is the boot loader.
    #[inline]
    pub fn of(object: Option<Handle>) -> &'static Loader {
        object.map_or(Self::boot(), |object| Self::existing(object).unwrap_or_else(|| Self::register(object)))
    }

    #[inline]
    fn existing(object: Handle) -> Option<&'static Loader> {
        // SAFETY: only `register` writes the field, and the loader is freed after its object.
        unsafe { (object.read(hidden::LOADER_DATA) as *const Loader).as_ref() }
    }

    #[cold]
    fn register(object: Handle) -> &'static Loader {
        let mut loaders = LOADERS.lock();
        if let Some(loader) = Self::existing(object) {
            return loader;
        }
        let class = object.class();
        let role = match class.name() {
            _ if !class.loader().is_boot() => Role::Custom,
            b"jdk/internal/loader/ClassLoaders$PlatformClassLoader" => Role::Platform,
            b"jdk/internal/loader/ClassLoaders$AppClassLoader" => Role::Application,
            b"jdk/internal/reflect/DelegatingClassLoader" => Role::Reflection,
            _ => Role::Custom,
        };
        let owner = if matches!(role, Role::Platform | Role::Application) { Owner::Strong } else { Owner::Weak };
        let loader: &'static Loader = Box::leak(Box::new(Self::new(role, Some(roots::add(owner, Some(object.raw()))))));
        loaders.push(loader);
        std::sync::atomic::fence(Ordering::Release);
        object.write(hidden::LOADER_DATA, std::ptr::from_ref(loader) as u64);
        loader
    }

    /// Every loader, the boot loader first. The list is valid until the next safepoint.
    pub fn all() -> Vec<&'static Loader> {
        std::iter::once(Self::boot()).chain(LOADERS.lock().iter().copied()).collect()
    }

    /// The `ClassLoader`. The boot loader has none.
    pub fn object(&self, thread: &Thread) -> Option<Handle> {
        thread.load_root(self.object?)
    }

    #[inline]
    pub fn is(&self, other: &Loader) -> bool {
        std::ptr::eq(self, other)
    }

    #[inline]
    pub fn is_boot(&self) -> bool {
        self.role == Role::Boot
    }

    /// The boot and platform loaders, whose classes' annotations the VM obeys.
    #[inline]
    pub fn is_privileged(&self) -> bool {
        matches!(self.role, Role::Boot | Role::Platform)
    }

    /// The boot, platform and application loaders, which are never unloaded.
    #[inline]
    pub fn is_built_in(&self) -> bool {
        matches!(self.role, Role::Boot | Role::Platform | Role::Application)
    }

    pub fn is_for_reflection(&self) -> bool {
        self.role == Role::Reflection
    }

    /// The class that this loader has defined or initiated under `name`.
    #[inline]
    pub fn find_loaded(&self, name: &[u8]) -> Option<ClassRef> {
        self.dictionary.read().get(name).copied()
    }

    /// Every class that this loader has defined, with hidden and array classes. Valid until the next safepoint.
    pub fn classes(&self) -> Vec<ClassRef> {
        self.defined.lock().classes.clone()
    }

    /// Every class that this loader has defined or initiated under its name. Valid until the next safepoint.
    pub fn initiated_classes(&self) -> Vec<ClassRef> {
        self.dictionary.read().values().copied().collect()
    }

    /// What the loader's classes take, without those hidden ones that have arenas of their own.
    pub fn metaspace_usage(&self) -> Usage {
        self.arena.usage()
    }

    /// Enters `class` under its name, and returns the class that is there now: another if that came first.
    pub(super) fn enter(&'static self, thread: &mut Thread, class: ClassRef) -> JavaResult<ClassRef> {
        let entered = constraints::admit(self, class, || *self.dictionary.write().entry(class.name()).or_insert(class));
        entered.map_err(|other| {
            let message = format!(
                "loader constraint violation: loader {} wants to load {} {}. A different {} with the same name was \
                 previously loaded by {}. ({})",
                describe::loader(thread, self),
                describe::kind(class),
                *class,
                describe::kind(other),
                describe::loader(thread, other.loader()),
                describe::place_with_parent(thread, other),
            );
            super::linkage_error(thread, message)
        })
    }

    pub(super) fn expect_classes(&self, count: usize) {
        self.dictionary.write().reserve(count);
    }

    /// Enters a class before there is any other loader.
    pub(super) fn enter_unconstrained(&self, class: ClassRef) {
        self.dictionary.write().insert(class.name(), class);
    }

    /// Records that this loader answers with `class`.
    pub(super) fn record_initiated(&'static self, thread: &mut Thread, class: ClassRef) -> JavaResult<ClassRef> {
        if let Some(known) = self.find_loaded(class.name()) {
            return Ok(known);
        }
        if class.head.unloadable {
            let mirror = class.mirror(thread);
            self.retain(thread, mirror)?;
        }
        self.enter(thread, class)
    }

    /// Keeps `object` alive as long as this loader.
    pub(super) fn retain(&self, thread: &mut Thread, object: Handle) -> JavaResult<()> {
        let Some(loader) = self.object(thread) else {
            roots::add(Owner::Strong, Some(object.raw()));
            return Ok(());
        };
        let node = objects::new_array_of(thread, known::OBJECT.get(), 2)?;
        node.set_element(0, object);
        let _list = self.defined.lock();
        node.set_element(1, loader.reference(thread, hidden::LOADER_RETAINED));
        loader.set_reference(hidden::LOADER_RETAINED, node);
        Ok(())
    }
}
