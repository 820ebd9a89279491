//! The library's boot layer of modules and its built-in loaders, which come back through its hooks for an archive.
//!
//! They are captured as soon as the library has made them, before any of the program's code has run, and without the
//! class path. One file serves every program that starts from the same root modules.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use merapi_flags::log;
use merapi_runtime::loading::modules::{Audience, Declaration, JAVA_BASE, Module, Package};
use merapi_runtime::{ClassRef, Handle, JavaResult, Reference, Thread, invoke, known, linking, options};
use merapi_store::{Builder, Entry, Key, key_of};
use serde::{Deserialize, Serialize};

use crate::object_graph::{Graph, Limits, SavedGraph};
use crate::{Destination, saving};

known! {
    LOADERS_HOOK = "jdk/internal/loader/ArchivedClassLoaders" { ARCHIVED_LOADERS: Reference = "archivedClassLoaders" }
    LAYER_HOOK = "jdk/internal/module/ArchivedBootLayer" {
        ARCHIVED_LAYER: Reference = "archivedBootLayer",
        LAYER: Reference = "bootLayer",
    }
    BOOTSTRAP = "jdk/internal/module/ModuleBootstrap" {}
    SYSTEM = "java/lang/System" { BOOT_LAYER: Reference = "bootLayer" }
}

const PREFIX: &str = "jdk.module.";
/// The options that choose which of the JDK's modules the layer has.
const ROOTS: [&str; 2] = ["main", "addmods."];
/// The options that the library applies to a finished layer.
const ADJUSTMENTS: [&str; 5] =
    ["addreads.", "addexports.", "addopens.", "enable.native.access.", "illegal.native.access"];
/// The methods of `ModuleBootstrap` that apply them. A restored layer skips its own calls.
const ADJUSTERS: [&[u8]; 3] = [b"addExtraReads", b"addExtraExportsAndOpens", b"addEnableNativeAccess"];

const LIMITS: Limits = Limits {
    is_dependent: |class| {
        [&b"jdk/internal/loader/"[..], b"jdk/internal/module/"].iter().any(|it| class.name().starts_with(it))
    },
    is_dropped: |field| matches!(field.name(), b"ucp" | b"classLoaderValueMap"),
};

/// What the VM knows of a module. Other modules are named by their places in the list.
#[derive(Clone, Hash, Serialize, Deserialize)]
struct Outline<'a> {
    name: &'a str,
    version: Option<&'a str>,
    location: Option<&'a str>,
    reads: Vec<u16>,
    /// Each with the modules that it is exported to, or `None` for all.
    #[serde(borrow)]
    packages: Vec<(&'a [u8], Option<Vec<u16>>)>,
}

/// With their objects' numbers, `java.base` first.
type Modules<'a> = Vec<(u32, Outline<'a>)>;

#[derive(Serialize, Deserialize)]
struct SavedLayer<'a> {
    #[serde(borrow)]
    graph: SavedGraph<'a>,
    modules: Modules<'a>,
    fingerprint: Key,
}

/// How many times the library has called the hooks.
static CALLS: AtomicU8 = AtomicU8::new(0);
static IS_RESTORED: AtomicBool = AtomicBool::new(false);

fn module_options() -> impl Iterator<Item = (&'static [u8], &'static OsStr)> {
    options()
        .properties
        .iter()
        .filter_map(|(key, value)| Some((key.as_bytes().strip_prefix(PREFIX.as_bytes())?, &**value)))
}

fn is_among(names: &[&str], key: &[u8]) -> bool {
    names.iter().any(|name| key.starts_with(name.as_bytes()))
}

/// The name of the layer's section, unless the options make it a layer that only the library can build.
fn section() -> Option<String> {
    let options = options();
    let is_plain = options.agents.is_empty()
        && options.boot_class_path_append.is_empty()
        && !options.assertions.enabled("jdk.internal.module.ModuleBootstrap", true)
        && ["java.system.class.loader", "jdk.system.module.finder.disableFastPath"]
            .iter()
            .all(|it| options.property(it).is_none())
        && module_options().all(|(key, _)| is_among(&ROOTS, key) || is_among(&ADJUSTMENTS, key));
    let roots: Vec<_> = module_options().filter(|(key, _)| is_among(&ROOTS, key)).collect();
    is_plain.then(|| format!("boot layer {:x}", key_of(roots)))
}

/// The options that give another process the same root modules.
pub(crate) fn options_to_repeat() -> impl Iterator<Item = String> {
    module_options().filter(|(key, _)| is_among(&ROOTS, key)).map(|(key, value)| match key.starts_with(b"addmods") {
        true => format!("--add-modules={}", value.display()),
        false => format!("-D{PREFIX}{}={}", key.escape_ascii(), value.display()),
    })
}

fn with_saved<R>(read: impl FnOnce(&Entry, SavedLayer) -> Option<R>) -> Option<R> {
    let section = section()?;
    crate::with_shared(key_of(&section), |file| read(file, file.value(file.section(&section)?)?))
}

/// `CDS.initializeFromArchive`, which the class's initialiser calls.
pub fn restore_statics(thread: &mut Thread, class: ClassRef) -> JavaResult<()> {
    let is_hook = LOADERS_HOOK.is(class) || LAYER_HOOK.is(class);
    if !is_hook || CALLS.fetch_add(1, Relaxed) > 0 || !crate::is_active() || crate::is_verifying() {
        return Ok(());
    }
    with_saved(|file, saved| Some(restore(thread, file, saved))).unwrap_or(Ok(()))
}

fn restore(thread: &mut Thread, file: &Entry, saved: SavedLayer) -> JavaResult<()> {
    // If preparing has reached the other hook, the library has gone on without the loaders or without the layer.
    let Some(graph) = saved.graph.prepare(thread, file)?.filter(|_| CALLS.load(Relaxed) == 1) else { return Ok(()) };
    let objects = graph.materialize(thread)?;
    LOADERS_HOOK.get().mirror(thread).set_reference(&ARCHIVED_LOADERS, objects[0]);
    LAYER_HOOK.get().mirror(thread).set_reference(&ARCHIVED_LAYER, objects[1]);
    let mut modules = Vec::new();
    for &(number, Outline { name, version, location, ref packages, .. }) in &saved.modules {
        let (version, location) = (version.map(str::to_owned), location.map(str::to_owned));
        let packages = packages.iter().map(|&(name, _)| name.to_owned()).collect();
        let declaration = Declaration { name: name.to_owned(), version, location, is_open: false, packages };
        Module::define(thread, objects[number as usize], declaration)?;
        modules.push(Module::of(thread, objects[number as usize]));
    }
    for (module, (_, outline)) in modules.iter().zip(&saved.modules) {
        outline.reads.iter().for_each(|&other| module.add_reads(Some(modules[usize::from(other)])));
        for (package, audience) in &outline.packages {
            if audience.is_none() {
                module.add_exports(thread, package, Audience::Everyone)?;
            }
            for &other in audience.iter().flatten() {
                module.add_exports(thread, package, Audience::Only(modules[usize::from(other)]))?;
            }
        }
    }
    graph.classes.iter().try_for_each(|&class| linking::initialize(thread, class))?;
    IS_RESTORED.store(true, Relaxed);
    log::info!([Aot], "Using a boot layer of {} modules and {} objects", modules.len(), objects.len());
    Ok(())
}

/// `CDS.defineArchivedModules`. They are defined already, and only the command line is left to apply.
pub fn adjust_modules(thread: &mut Thread) -> JavaResult<()> {
    if module_options().next().is_none() {
        return Ok(());
    }
    // Reading the option takes it out of the system properties.
    invoke::call_named(thread, BOOTSTRAP.get(), "addModules", "()Ljava/util/Set;", &[])?;
    let archived = LAYER_HOOK.get().mirror(thread).reference(thread, &ARCHIVED_LAYER);
    let layer = archived.and_then(|archived| archived.reference(thread, &LAYER));
    for name in ADJUSTERS {
        let method = BOOTSTRAP.get().methods().pointers().find(|it| it.name() == name && it.head.argument_slots == 1);
        invoke::call(thread, method.expect("each release has the method"), &[layer.into()])?;
    }
    Ok(())
}

/// `None` if a module does more than an outline can say, or makes the library print a warning.
fn outline(module: &'static Module, all: &[&'static Module]) -> Option<Outline<'static>> {
    let name = module.name().filter(|name| !name.starts_with("jdk.incubator."))?;
    let unnamed = module.loader().unnamed_module();
    let places = |is_listed: &dyn Fn(&Module) -> bool| {
        (0..).zip(all).filter(|(_, other)| !other.is(module) && is_listed(other)).map(|(place, _)| place).collect()
    };
    let describe = |package: &'static Package| {
        (package.name(), (!package.is_exported_to(unnamed)).then(|| places(&|other| package.is_exported_to(other))))
    };
    let packages = module.loader().all_packages().into_iter().filter(|package| package.module().is(module));
    let mut packages: Vec<_> = packages.map(describe).collect();
    packages.sort_unstable();
    let (version, location, reads) = (module.version(), module.location(), places(&|other| module.reads(other)));
    (!module.reads(unnamed)).then_some(Outline { name, version, location, reads, packages })
}

fn capture(thread: &mut Thread) -> JavaResult<Option<(Graph, Modules<'static>)>> {
    let layer = SYSTEM.get().mirror(thread).reference(thread, &BOOT_LAYER);
    invoke::call_named(thread, LAYER_HOOK.get(), "archive", "(Ljava/lang/ModuleLayer;)V", &[layer.into()])?;
    let roots = [(&LOADERS_HOOK, &ARCHIVED_LOADERS), (&LAYER_HOOK, &ARCHIVED_LAYER)];
    let roots: Option<Vec<Handle>> =
        roots.iter().map(|&(hook, field)| hook.get().mirror(thread).reference(thread, field)).collect();
    let Some(graph) = roots.and_then(|roots| Graph::capture(thread, &roots, &LIMITS)) else { return Ok(None) };
    let objects = (0..).zip(graph.objects()).filter(|(_, object)| known::MODULE.is(object.class()));
    let named = objects.filter(|(_, object)| object.reference(thread, &known::MODULE_NAME).is_some());
    let mut modules: Vec<_> = named.map(|(number, &object)| (number, Module::of(thread, object))).collect();
    modules.sort_unstable_by_key(|(_, module)| (module.name() != Some(JAVA_BASE), module.name()));
    let all: Vec<_> = modules.iter().map(|&(_, module)| module).collect();
    let outlines = modules.iter().map(|&(number, module)| Some((number, outline(module, &all)?)));
    Ok(outlines.collect::<Option<_>>().map(|outlines| (graph, outlines)))
}

/// Saves the layer that the library has just built, unless this is the first run that the cache has seen.
pub(crate) fn save(thread: &mut Thread) -> JavaResult<()> {
    let can_save = matches!(crate::cache().destination, Destination::Folder(_) | Destination::Completion(..));
    let is_wanted = crate::entry().is_some() && !IS_RESTORED.load(Relaxed) && (can_save || crate::is_verifying());
    let is_adjusted = module_options().any(|(key, _)| is_among(&ADJUSTMENTS, key));
    let Some(section) = section().filter(|_| is_wanted && !is_adjusted) else { return Ok(()) };
    let Some((graph, modules)) = capture(thread)? else {
        log::info!([Aot], "The boot layer cannot be saved");
        return Ok(());
    };
    let fingerprint = key_of((graph.fingerprint(), modules.iter().map(|(_, outline)| outline).collect::<Vec<_>>()));
    if crate::is_verifying() {
        match with_saved(|_, saved| Some(saved.fingerprint == fingerprint)) {
            Some(true) => log::info!([Aot], "Verified a boot layer of {} modules", modules.len()),
            Some(false) => merapi_runtime::fatal("the cache's boot layer differs from what the library builds"),
            None => {}
        }
        return Ok(());
    }
    let description = format!("(a boot layer of {} modules)", modules.len());
    saving::write_shared(key_of(&section), description, &|builder: &mut Builder| {
        let graph = graph.save(builder);
        builder.add_section(&section, &SavedLayer { graph, modules: modules.clone(), fingerprint });
    });
    Ok(())
}
