//! Loading: from a name or some bytes to a class (JVMS 5.3).

pub mod archive;
pub mod arrays;
pub mod boot_path;
mod build;
pub mod constraints;
pub mod define;
pub mod describe;
mod field_layout;
pub mod loader;
pub mod modules;
pub mod preloading;
pub mod redefinition;
mod supertypes;
pub mod unloading;
mod vtable;

use merapi_classfile::{Kind, descriptor, mutf8};

use crate::{ClassRef, JavaResult, Loader, Thread, Thrown, exceptions, hooks, invoke, known, mirror, monitor, strings};

/// The class that `loader` has for an internal name or array descriptor, or else `NoClassDefFoundError`.
pub fn load(thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<ClassRef> {
    let cause = match try_load(thread, loader, name) {
        Ok(Some(class)) => return Ok(class),
        Ok(None) => None,
        Err(thrown) => {
            let exception = thread.catch(thrown);
            if !exceptions::CLASS_NOT_FOUND.is_supertype_of(exception.class()) {
                return Err(thread.throw(exception));
            }
            Some(exception)
        }
    };
    Err(exceptions::throw_with(thread, "java/lang/NoClassDefFoundError", Some(&mutf8::to_string(name)), cause))
}

/// As [`load`], but a missing class is `None` or the loader's own `ClassNotFoundException`.
pub fn try_load(thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>> {
    if name.starts_with(b"[") {
        return load_array(thread, loader, name);
    }
    if let Some(class) = loader.find_loaded(name) {
        return Ok(Some(class));
    }
    thread.scope(|thread| {
        if loader.is_boot() {
            return boot_path::load(thread, name);
        }
        if let Some(class) = load_ahead_of_loader(thread, loader, name)? {
            return Ok(Some(class));
        }
        let found = match delegated_to_boot(loader, name) {
            Some(class) => Some(class),
            None => ask_loader(thread, loader, name)?,
        };
        found.map(|class| loader.record_initiated(thread, class)).transpose()
    })
}

/// Defines a class as `loader` would, if the cache knows what that would do.
pub fn load_ahead_of_loader(thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>> {
    archive::get().map_or(Ok(None), |archive| archive.load(thread, loader, name))
}

/// What a built-in loader is certain to answer with, without being asked.
fn delegated_to_boot(loader: &Loader, name: &[u8]) -> Option<ClassRef> {
    (loader.is_built_in() && name.starts_with(b"java/")).then(|| Loader::boot().find_loaded(name)).flatten()
}

fn ask_loader(thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>> {
    let object = loader.object(thread).expect("a loader in use is alive");
    let dotted: Vec<u8> = name.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect();
    let arguments = [object.into(), strings::from_modified_utf8(thread, &dotted)?.into()];
    let ask = |thread: &mut Thread| {
        let descriptor = "(Ljava/lang/String;)Ljava/lang/Class;";
        let answer =
            invoke::call_virtual_named(thread, known::CLASS_LOADER.get(), "loadClass", descriptor, &arguments)?;
        Ok(answer.object().map(mirror::class_of).filter(|class| class.name() == name && !class.is_primitive()))
    };
    if object.reference(thread, &known::LOADER_PARALLEL_LOCK_MAP).is_some() {
        return ask(thread);
    }
    monitor::synchronized(thread, object, |thread| {
        loader.find_loaded(name).map_or_else(|| ask(thread), |it| Ok(Some(it)))
    })
}

/// An array descriptor's dimensions, and its element type: a class's name, or a primitive.
fn split_array(name: &[u8]) -> Option<(usize, Result<&[u8], Kind>)> {
    let dimensions = descriptor::dimensions(name);
    let element = match &name[dimensions..] {
        [b'L', class @ .., b';'] if !class.starts_with(b"[") => Ok(class),
        &[letter] => Err(Kind::from_letter(letter).filter(|kind| !matches!(kind, Kind::Void | Kind::Reference))?),
        _ => return None,
    };
    (dimensions <= arrays::MAX_DIMENSIONS).then_some((dimensions, element))
}

fn load_array(thread: &mut Thread, loader: &'static Loader, name: &[u8]) -> JavaResult<Option<ClassRef>> {
    let Some((dimensions, element)) = split_array(name) else { return Ok(None) };
    let element = match element {
        Ok(class) => try_load(thread, loader, class)?,
        Err(kind) => Some(arrays::primitive(kind)),
    };
    element.map(|element| (0..dimensions).try_fold(element, |class, _| arrays::array_of(thread, class))).transpose()
}

/// What [`load`] would give, if that is known without running or allocating anything.
pub fn peek(loader: &Loader, name: &[u8]) -> Option<ClassRef> {
    if !name.starts_with(b"[") {
        return loader.find_loaded(name).or_else(|| delegated_to_boot(loader, name));
    }
    let (dimensions, element) = split_array(name)?;
    let element = element.map_or_else(|kind| Some(arrays::primitive(kind)), |class| peek(loader, class))?;
    (0..dimensions).try_fold(element, |class, _| class.array_class())
}

/// The type that a field or return descriptor names, as `context` sees it.
pub fn load_type(thread: &mut Thread, context: ClassRef, descriptor: &[u8]) -> JavaResult<ClassRef> {
    match descriptor::class_name(descriptor) {
        Some(name) => load(thread, context.loader(), name),
        None => Ok(arrays::primitive(Kind::of(descriptor))),
    }
}

/// The package of an internal name, with dots.
pub(crate) fn dotted(name: &[u8]) -> String {
    mutf8::to_string(name).replace('/', ".")
}

#[cold]
fn linkage_error(thread: &mut Thread, message: String) -> Thrown {
    exceptions::throw(thread, "java/lang/LinkageError", message)
}

/// Loads the classes without which no mirror or array can be made, and makes the primitive types.
fn load_essential_classes(thread: &mut Thread) -> JavaResult<()> {
    for class in [&known::CLASS, &known::CLONEABLE, &known::STRING] {
        class.load(thread)?;
    }
    arrays::create_primitives(thread)
}

/// Loads the essential classes, with any that the cache has ready, and then gives them all their mirrors.
pub fn load_first_classes(thread: &mut Thread) -> JavaResult<()> {
    archive::get().map_or(Ok(()), |archive| archive.preload(thread))?;
    load_essential_classes(thread)?;
    hooks::executor().note_primitive_arrays();
    for class in Loader::boot().classes() {
        thread.scope(|thread| mirror::create(thread, class).map(drop))?;
    }
    define::start_making_mirrors();
    Ok(())
}
