//! Deriving a class from its bytes (JVMS 5.3.5).

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use merapi_classfile::{Checks, ClassFile, descriptor, mutf8};
use merapi_flags::{flag, log};
use merapi_heap::roots;

use super::build::{self, Blueprint};
use super::{archive, boot_path, describe, dotted, modules, unloading};
use crate::known;
use crate::linking::access;
use crate::metadata::ClassFlags;
use crate::metadata::metaspace::Arena;
use crate::{ClassRef, Handle, JavaResult, Loader, Thread, Thrown, exceptions, hooks, invoke, mirror};

/// Class-file major versions are this far ahead of JDK releases.
const MAJOR_VERSION_OFFSET: u32 = 44;

#[derive(Clone, Copy)]
pub enum Bytes<'a> {
    /// These are in the JDK's image or in the cache, and the class points into them.
    Lasting(&'static [u8]),
    /// These are copied. They must not be in the Java heap.
    Borrowed(&'a [u8]),
}

/// What `Lookup.defineHiddenClass` adds to a definition.
#[derive(Clone, Copy)]
pub struct Hidden {
    /// The host of the nest that the class joins.
    pub nest_host: Option<ClassRef>,
    /// Whether the class lives as long as its loader.
    pub is_strong: bool,
}

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub loader: &'static Loader,
    /// The internal name that the class must have. A hidden class is named after it, whatever its file says.
    pub name: Option<&'a [u8]>,
    pub bytes: Bytes<'a>,
    pub protection_domain: Option<Handle>,
    /// Where the bytes came from, such as `jrt:/java.sql`.
    pub source: Option<&'a str>,
    pub hidden: Option<Hidden>,
    pub class_data: Option<Handle>,
}

impl<'a> Definition<'a> {
    pub fn new(loader: &'static Loader, name: Option<&'a [u8]>, bytes: Bytes<'a>) -> Self {
        Self { loader, name, bytes, protection_domain: None, source: None, hidden: None, class_data: None }
    }
}

impl<'a> Bytes<'a> {
    pub fn get(self) -> &'a [u8] {
        match self {
            Self::Lasting(bytes) => bytes,
            Self::Borrowed(bytes) => bytes,
        }
    }
}

static MAKES_MIRRORS: AtomicBool = AtomicBool::new(false);

pub(super) fn start_making_mirrors() {
    MAKES_MIRRORS.store(true, Ordering::Relaxed);
}

/// Defines a class. A handle to its mirror is left in the current scope.
pub fn define(thread: &mut Thread, definition: &Definition<'_>) -> JavaResult<ClassRef> {
    derive(thread, definition)?.or_else(|existing| {
        // The cache has got in between the loader's look for the class and its definition.
        if existing.flags.contains(ClassFlags::AHEAD_OF_LOADER) && existing.bytes() == definition.bytes.get() {
            return Ok(existing);
        }
        let loader = describe::loader(thread, definition.loader);
        let (kind, place) = (describe::kind(existing), describe::place_with_parent(thread, existing));
        let message = format!("loader {loader} attempted duplicate {kind} definition for {}. ({place})", *existing);
        Err(super::linkage_error(thread, message))
    })
}

/// For definitions that threads make without their loader's lock: the first serves them all.
pub fn define_or_share(thread: &mut Thread, definition: &Definition<'_>) -> JavaResult<ClassRef> {
    derive(thread, definition).map(|(Ok(class) | Err(class))| class)
}

/// The JDK's own classes are trusted whichever of its loaders defines them, and are used where they lie in the image.
fn from_image(definition: &Definition<'_>) -> Option<&'static [u8]> {
    let module = definition.source?.strip_prefix("jrt:/").filter(|_| definition.loader.is_built_in())?;
    boot_path::find_in_image(module, definition.name?)
        .filter(|&stored| std::ptr::eq(stored, definition.bytes.get()) || stored == definition.bytes.get())
}

pub(super) fn full_checks() -> Checks {
    let options = crate::options();
    Checks::Full { max_major: (options.jdk.feature + MAJOR_VERSION_OFFSET) as u16, previews: options.enable_preview }
}

/// The new class, or the one that already has its name.
fn derive(thread: &mut Thread, definition: &Definition<'_>) -> JavaResult<Result<ClassRef, ClassRef>> {
    thread.check_stack()?;
    let Some(agents) = hooks::agents().filter(|_| definition.hidden.is_none()) else {
        return unloading::timed(|| derive_as_given(thread, definition));
    };
    let transformed = agents.transform(thread, definition);
    let bytes = transformed.as_ref().map_or(definition.bytes, |transformed| Bytes::Borrowed(&transformed.bytes));
    let derived = unloading::timed(|| derive_as_given(thread, &Definition { bytes, ..*definition }))?;
    Ok(derived.inspect(|&class| agents.class_loaded(thread, class, transformed)))
}

fn derive_as_given(thread: &mut Thread, definition: &Definition<'_>) -> JavaResult<Result<ClassRef, ClassRef>> {
    let loader = definition.loader;
    let options = crate::options();
    let in_image = if loader.is_boot() { None } else { from_image(definition) };
    let bytes = in_image.map_or(definition.bytes, Bytes::Lasting);
    let is_local = loader.is_boot() || in_image.is_some();
    let is_checked =
        options.flags.get(if is_local { flag::BytecodeVerificationLocal } else { flag::BytecodeVerificationRemote });
    let is_in_image = is_local && matches!(bytes, Bytes::Lasting(_));
    let archive = archive::get();
    let content = if archive.is_none() || is_in_image { 0 } else { merapi_store::key_of_bytes(bytes.get()) };
    let is_trusted = is_in_image && !is_checked || !is_in_image && archive.is_some_and(|it| it.is_well_formed(content));
    let checks = if is_trusted { Checks::Trusted } else { full_checks() };
    let file = ClassFile::parse(bytes.get(), checks)
        .map_err(|error| exceptions::throw(thread, error.exception(), error.message(definition.name)))?;
    let name = checked_name(thread, definition, &file)?;

    let (superclass, interfaces) = load_supertypes(thread, definition, name, &file)?;
    if let Some(existing) = loader.find_loaded(name).filter(|_| definition.hidden.is_none()) {
        return Ok(Err(existing));
    }
    unloading::make_room_for_class(thread, file.bytes.len())?;
    let is_weak = definition.hidden.is_some_and(|hidden| !hidden.is_strong);
    let own_arena = is_weak.then(Box::<Arena>::default);
    let mut flags = ClassFlags::empty();
    flags.set(ClassFlags::HIDDEN, definition.hidden.is_some());
    flags.set(ClassFlags::WEAK, is_weak);
    flags.set(ClassFlags::AHEAD_OF_LOADER, matches!(definition.bytes, Bytes::Lasting(_)) && !loader.is_boot());
    flags.set(ClassFlags::REFLECTION_ACCESSOR, loader.is_for_reflection());
    flags.set(ClassFlags::VERIFIED_ON_LINKING, is_checked && !loader.is_for_reflection());
    let is_early = loader.is_boot() && !modules::are_defined();
    let module = || if is_early { modules::java_base() } else { loader.unnamed_module() };
    let blueprint = Blueprint {
        name,
        // SAFETY: an arena of its own is dropped only with the class, below or when that is unloaded.
        arena: own_arena.as_deref().map_or(&loader.arena, |arena| unsafe { &*std::ptr::from_ref(arena) }),
        package: loader.package_in(descriptor::package_of(name), module),
        superclass,
        interfaces: &interfaces,
        flags,
        content,
    };
    let lasting = if let Bytes::Lasting(bytes) = bytes { Some(bytes) } else { None };
    let built = build::from_file(&blueprint, &file, lasting);
    let class = built.map_err(|message| incompatible(thread, message))?;
    check_supertypes(thread, class)?;

    let admission = archive::Admission::begin(class);
    let published = publish(thread, definition, class);
    if !matches!(published, Ok(Ok(_))) {
        roots::free_class(class.head_pointer());
        return published;
    }
    let mut defined = loader.defined.lock();
    defined.classes.push(class);
    defined.weak.extend(own_arena.map(|arena| (class, arena)));
    drop(defined);
    unloading::count_loaded(class);
    admission.finish();
    if let Some(archive) = archive {
        archive.defined(class, content, !is_in_image);
    }
    log::info!([Class, Load], "{} source: {}", *class, definition.source.unwrap_or("__JVM_DefineClass__"));
    published
}

fn checked_name<'n>(thread: &mut Thread, definition: &Definition<'n>, file: &'n ClassFile<'_>) -> JavaResult<&'n [u8]> {
    let name = definition.name.unwrap_or(file.name());
    if name != file.name() && definition.hidden.is_none() {
        let message = format!("{} (wrong name: {})", mutf8::to_string(name), mutf8::to_string(file.name()));
        return Err(exceptions::throw(thread, "java/lang/NoClassDefFoundError", message));
    }
    if name.starts_with(b"java/") && !definition.loader.is_privileged() {
        let (loader, package) = (describe::loader(thread, definition.loader), dotted(descriptor::package_of(name)));
        let message = format!("Class loader (instance of): {loader} tried to load prohibited package name: {package}");
        return Err(exceptions::throw(thread, "java/lang/SecurityException", message));
    }
    Ok(name)
}

thread_local! {
    /// The classes whose supertypes this thread is loading.
    static DERIVING: RefCell<Vec<(*const Loader, Vec<u8>)>> = const { RefCell::new(Vec::new()) };
}

fn load_supertypes(
    thread: &mut Thread,
    definition: &Definition<'_>,
    name: &[u8],
    file: &ClassFile<'_>,
) -> JavaResult<(Option<ClassRef>, Vec<ClassRef>)> {
    let loader = definition.loader;
    let mut load = |supertype: &[u8]| {
        if let Some(class) = loader.find_loaded(supertype) {
            return Ok(class);
        }
        if definition.hidden.is_some() {
            return super::load(thread, loader, supertype);
        }
        let key = (std::ptr::from_ref(loader), name.to_vec());
        if DERIVING.with_borrow(|deriving| deriving.contains(&key)) {
            return Err(exceptions::throw(thread, "java/lang/ClassCircularityError", mutf8::to_string(name)));
        }
        DERIVING.with_borrow_mut(|deriving| deriving.push(key));
        let loaded = super::load(thread, loader, supertype);
        DERIVING.with_borrow_mut(Vec::pop);
        loaded
    };
    let interfaces =
        file.interfaces().map(|index| load(file.pool().class_name(index))).collect::<JavaResult<Vec<_>>>()?;
    let superclass = file.super_name().map(load).transpose()?;
    let objection = match (superclass, interfaces.iter().find(|interface| !interface.is_interface())) {
        (_, Some(&class)) => {
            let place = describe::place(thread, class);
            format!("class {} can not implement {}, because it is not an interface ({place})", dotted(name), *class)
        }
        (Some(class), _) if class.is_interface() => {
            format!("class {} has interface {} as super class", dotted(name), *class)
        }
        (Some(class), _) if class.access().is_final() => {
            format!("class {} cannot inherit from final class {}", dotted(name), *class)
        }
        _ => return Ok((superclass, interfaces)),
    };
    Err(incompatible(thread, objection))
}

fn incompatible(thread: &mut Thread, message: String) -> Thrown {
    exceptions::throw(thread, "java/lang/IncompatibleClassChangeError", message)
}

/// Why `supertype`, if it is sealed, does not permit `class`.
fn sealing_objection(thread: &Thread, supertype: ClassRef, class: ClassRef) -> Option<String> {
    let pool = supertype.pool();
    let mut permitted =
        supertype.attributes().permitted_subclasses(pool).filter(|_| supertype.major_version() >= 61)?;
    let loader = |it: ClassRef| describe::loader(thread, it.loader());
    if !supertype.module().is(class.module()) {
        let [own, sealed] = [class, supertype].map(|it| {
            format!(
                "{} is in module '{}' with loader {}",
                *it,
                it.module().name().unwrap_or("unnamed module"),
                loader(it)
            )
        });
        return Some(format!("Failed same module check: subclass {own}, and sealed class {sealed}"));
    }
    if !class.access().is_public() && !class.is_in_package_of(&supertype) {
        let [own, sealed] = [class, supertype].map(|it| {
            format!("{} is in package '{}' with classloader {}", *it, mutf8::to_string(it.package().name()), loader(it))
        });
        return Some(format!("Failed same package check: non-public subclass {own}, and sealed class {sealed}"));
    }
    (!permitted.any(|index| pool.class_name(index) == class.name())).then(|| {
        format!(
            "Failed listed permitted subclass check: class {} is not a permitted subclass of {}",
            *class, *supertype
        )
    })
}

fn check_supertypes(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    if class.loader().is_boot() && !class.flags.contains(ClassFlags::VERIFIED_ON_LINKING)
        || class.is_reflection_accessor()
    {
        return Ok(());
    }
    for supertype in class.superclass().into_iter().chain(class.interfaces().iter().copied()) {
        let (relation, verb) = match (supertype.is_interface(), class.is_interface()) {
            (false, _) if supertype.access().is_abstract() => ("abstract superclass", "inherit from sealed class"),
            (false, _) => ("superclass", "inherit from sealed class"),
            (true, false) => ("superinterface", "implement sealed interface"),
            (true, true) => ("superinterface", "extend sealed interface"),
        };
        if let Some(reason) = sealing_objection(thread, supertype, class) {
            let brief = format!("class {} cannot {verb} {}", *class, *supertype);
            return Err(incompatible(thread, if crate::release().explains_sealing { reason } else { brief }));
        }
        if let Err(denial) = access::check_class(class, supertype) {
            let message = match denial.module_reason(thread, class, supertype) {
                Some(reason) => format!(
                    "{} check failed: {reason}",
                    if supertype.is_interface() { "superinterface" } else { "superclass access" }
                ),
                None => format!(
                    "class {} cannot access its {relation} {} ({})",
                    *class,
                    *supertype,
                    describe::places(thread, class, supertype)
                ),
            };
            return Err(exceptions::throw(thread, "java/lang/IllegalAccessError", message));
        }
    }
    Ok(())
}

/// Makes the mirror, and lets other threads find the class.
fn publish(
    thread: &mut Thread,
    definition: &Definition<'_>,
    class: ClassRef,
) -> JavaResult<Result<ClassRef, ClassRef>> {
    let loader = definition.loader;
    if MAKES_MIRRORS.load(Ordering::Relaxed) {
        let mirror = mirror::create(thread, class)?;
        mirror::set_protection_domain(mirror, definition.protection_domain);
        mirror.set_reference(&known::CLASS_DATA, definition.class_data);
        if let Some(Hidden { nest_host, is_strong }) = definition.hidden {
            class.nest_host.store(Some(nest_host.unwrap_or(class)));
            mirror::keep_loaded(class, nest_host.unwrap_or(class));
            if is_strong && class.head.unloadable {
                loader.retain(thread, mirror)?;
            }
            return Ok(Ok(class));
        }
        if let Some(object) = loader.object(thread) {
            // From then on the loader keeps the class alive.
            let arguments = [object.into(), mirror.into()];
            invoke::call_named(thread, known::CLASS_LOADER.get(), "addClass", "(Ljava/lang/Class;)V", &arguments)?;
        }
    }
    let entered = loader.enter(thread, class)?;
    Ok(if entered == class { Ok(class) } else { Err(entered) })
}
