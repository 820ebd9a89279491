//! How linkage errors describe loaders, modules and where a class is.

use super::modules::Module;
use crate::{ClassRef, Loader, Thread, known, objects, strings};

pub fn kind(class: ClassRef) -> &'static str {
    match class.access() {
        access if access.is_interface() => "interface",
        access if access.is_abstract() && !class.is_array() => "abstract class",
        _ => "class",
    }
}

/// `'app'`, or `a.Loader @1b2c`.
pub fn loader(thread: &Thread, loader: &Loader) -> String {
    let Some(object) = loader.object(thread) else { return "'bootstrap'".to_owned() };
    let name = object.get(thread).reference(&known::LOADER_NAME_AND_ID);
    name.map_or_else(|| object.class().external_name(), strings::to_string)
}

/// `module m`, or `unnamed module @0x1b2c`.
pub fn module(thread: &Thread, module: &Module) -> String {
    let hash = || module.object(thread).map_or(0, |object| objects::identity_hash(thread, object));
    module.name().map_or_else(|| format!("unnamed module @{:#x}", hash()), |name| format!("module {name}"))
}

fn module_of_loader(thread: &Thread, module: &Module, with_parent: bool) -> String {
    let is_of_jdk = module
        .location()
        .is_some_and(|location| location.starts_with("jrt:/java.") || location.starts_with("jrt:/jdk."));
    let name = match (module.name(), module.version().filter(|_| !is_of_jdk)) {
        (None, _) => "unnamed module".to_owned(),
        (Some(name), None) => format!("module {name}"),
        (Some(name), Some(version)) => format!("module {name}@{version}"),
    };
    let own = module.loader();
    let parent = own.object(thread).filter(|_| with_parent && !own.is_built_in());
    let parent = parent.map(|object| Loader::of(object.reference(thread, &known::LOADER_PARENT)));
    let parent = parent.map(|parent| format!(", parent loader {}", loader(thread, parent))).unwrap_or_default();
    format!("{name} of loader {}{parent}", loader(thread, own))
}

/// `a.B is in unnamed module of loader 'app'`
pub fn place(thread: &Thread, class: ClassRef) -> String {
    format!("{} is in {}", *class, module_of_loader(thread, class.module(), false))
}

pub fn place_with_parent(thread: &Thread, class: ClassRef) -> String {
    format!("{} is in {}", *class, module_of_loader(thread, class.module(), true))
}

/// The places of two classes, said once if they share a module.
pub fn places(thread: &Thread, first: ClassRef, second: ClassRef) -> String {
    if first.module().is(second.module()) {
        format!("{} and {} are in {}", *first, *second, module_of_loader(thread, first.module(), false))
    } else {
        format!("{}; {}", place(thread, first), place(thread, second))
    }
}
