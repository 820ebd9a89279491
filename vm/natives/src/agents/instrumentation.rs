//! Changing classes: as they load, and afterwards.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use merapi_runtime::hooks::{Listener, Transformed};
use merapi_runtime::known::hidden;
use merapi_runtime::loading::boot_path;
use merapi_runtime::loading::define::Definition;
use merapi_runtime::loading::redefinition::{self, Refusal};
use merapi_runtime::safepoint::Stopped;
use merapi_runtime::{ClassRef, Handle, MethodRef, Thread, invoke, known, strings};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::environment::{Capabilities, Environment, Phase, environments, phase, require_on_load_or_live};
use super::events::{self, Event};
use super::interface::{Error, Out, Outcome, Parameter, given, in_vm, require, text};
use super::system;
use crate::entry::{Env, JniRef};
use crate::jvm::reflection::stable_pool;

/// Each class's file as it was before the agents that can retransform changed it, if they did.
static BASES: LazyLock<Mutex<FxHashMap<ClassRef, Vec<u8>>>> = LazyLock::new(Mutex::default);

pub struct Unloading;

impl Listener for Unloading {
    fn classes_unloading(&self, _: &Stopped, _: &[ClassRef]) {
        BASES.lock().retain(|class, _| !class.is_unloading());
        stable_pool::forget_unloading();
    }
}

/// What agents are told of a class file.
struct Subject<'a> {
    redefined: Option<Handle>,
    loader: Option<Handle>,
    protection_domain: Option<Handle>,
    name: Option<&'a [u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    Everyone,
    Retransformers,
}

impl Subject<'_> {
    /// Passes the file through each agent that can retransform, or each that cannot. `None` if none changed it.
    fn pass(&self, thread: &mut Thread, original: &[u8], can_retransform: bool) -> Option<Vec<u8>> {
        type Callback = unsafe extern "C" fn(
            &Environment,
            Env,
            JniRef,
            JniRef,
            *const c_char,
            JniRef,
            i32,
            *const u8,
            &mut i32,
            &mut *mut u8,
        );
        let mut changed: Option<Vec<u8>> = None;
        let subscribers = events::subscribers(Event::ClassFileLoad, thread.address()).into_iter();
        for (environment, callback) in
            subscribers.filter(|(it, _)| it.can(Capabilities::RETRANSFORM) == can_retransform)
        {
            let name = self.name.and_then(|name| CString::new(name).ok());
            let name = name.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
            let (bytes, mut length, mut start) = (changed.as_deref().unwrap_or(original), 0, std::ptr::null_mut());
            // SAFETY: JVMTI gives the callback this signature.
            events::call_agent(
                thread,
                [self.redefined, self.loader, self.protection_domain],
                |env, [class, loader, domain]| unsafe {
                    let callback = std::mem::transmute::<usize, Callback>(callback);
                    callback(
                        environment,
                        env,
                        class,
                        loader,
                        name,
                        domain,
                        bytes.len() as i32,
                        bytes.as_ptr(),
                        &mut length,
                        &mut start,
                    );
                },
            );
            // SAFETY: the agent leaves null, or hands over that many bytes from `Allocate`.
            unsafe {
                changed = given(start, length).map(<[u8]>::to_vec).ok().or(changed);
                libc::free(start.cast());
            }
        }
        changed
    }

    fn transform(&self, thread: &mut Thread, original: &[u8], audience: Audience) -> Option<Transformed> {
        let base = (audience == Audience::Everyone).then(|| self.pass(thread, original, false)).flatten();
        match self.pass(thread, base.as_deref().unwrap_or(original), true) {
            Some(bytes) => Some(Transformed { bytes, retransformation_base: base.or_else(|| Some(original.to_vec())) }),
            None => base.map(|bytes| Transformed { bytes, retransformation_base: None }),
        }
    }
}

pub fn transform_new(thread: &mut Thread, definition: &Definition<'_>) -> Option<Transformed> {
    thread.scope(|thread| {
        let Definition { loader, name, bytes, protection_domain, .. } = *definition;
        let subject = Subject { redefined: None, loader: loader.object(thread), protection_domain, name };
        subject.transform(thread, bytes.get(), Audience::Everyone)
    })
}

pub fn note_transformed(thread: &mut Thread, class: ClassRef, transformed: &Transformed) {
    if let Some(base) = &transformed.retransformation_base {
        BASES.lock().insert(class, base.clone());
    }
    // The new code may call the agent, whose classes are in an unnamed module.
    let module = class.module();
    if module.name().is_some() && module.note_transformed() {
        events::without_exceptions(thread, |thread| {
            let arguments = [module.object(thread).into()];
            let modules = known::MODULES.load(thread).ok()?;
            invoke::call_named(thread, modules, "transformedByAgent", "(Ljava/lang/Module;)V", &arguments).ok()
        });
    }
}

fn error_for(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Unmodifiable => Error::UNMODIFIABLE_CLASS,
        Refusal::Malformed => Error::INVALID_CLASS_FORMAT,
        Refusal::UnsupportedVersion => Error::UNSUPPORTED_VERSION,
        Refusal::OtherName => Error::NAMES_DONT_MATCH,
        Refusal::Unverifiable => Error::FAILS_VERIFICATION,
        Refusal::OutOfMemory => Error::OUT_OF_MEMORY,
        Refusal::HierarchyChanged => Error::UNSUPPORTED_REDEFINITION_HIERARCHY_CHANGED,
        Refusal::ModifiersChanged => Error::UNSUPPORTED_REDEFINITION_CLASS_MODIFIERS_CHANGED,
        Refusal::AttributeChanged => Error::UNSUPPORTED_REDEFINITION_CLASS_ATTRIBUTE_CHANGED,
        Refusal::FieldsChanged => Error::UNSUPPORTED_REDEFINITION_SCHEMA_CHANGED,
        Refusal::MethodAdded => Error::UNSUPPORTED_REDEFINITION_METHOD_ADDED,
        Refusal::MethodDeleted => Error::UNSUPPORTED_REDEFINITION_METHOD_DELETED,
        Refusal::MethodModifiersChanged => Error::UNSUPPORTED_REDEFINITION_METHOD_MODIFIERS_CHANGED,
    }
}

fn replace(thread: &mut Thread, files: Vec<(ClassRef, Vec<u8>)>, audience: Audience) -> Outcome {
    require(files.iter().all(|&(class, _)| redefinition::is_modifiable(class)), Error::UNMODIFIABLE_CLASS)?;
    let transform = |(class, bytes): (ClassRef, Vec<u8>)| {
        let mirror = class.mirror(thread);
        let (loader, protection_domain) =
            (class.loader().object(thread), mirror.reference(thread, hidden::MIRROR_PROTECTION_DOMAIN));
        let subject = Subject { redefined: Some(mirror), loader, protection_domain, name: Some(class.name()) };
        stable_pool::remember(class);
        (
            class,
            subject.transform(thread, &bytes, audience).unwrap_or(Transformed { bytes, retransformation_base: None }),
        )
    };
    let transformed: Vec<_> = files.into_iter().map(transform).collect();
    let definitions: Vec<_> = transformed.iter().map(|(class, file)| (*class, &file.bytes[..])).collect();
    redefinition::redefine(thread, &definitions).map_err(error_for)?;
    for (class, file) in &transformed {
        BASES.lock().remove(class);
        note_transformed(thread, *class, file);
    }
    Ok(())
}

/// The name that a native method had before agents wrapped it.
pub(crate) fn unprefixed(method: MethodRef) -> &'static [u8] {
    let prefixes: Vec<_> = environments().iter().flat_map(|it| it.native_method_prefixes.lock().clone()).collect();
    let name =
        prefixes.iter().rev().fold(method.name(), |name, prefix| name.strip_prefix(prefix.as_bytes()).unwrap_or(name));
    if method.class().declared_method(name, method.descriptor()).is_some() { name } else { method.name() }
}

fn set_prefixes(environment: &Environment, prefixes: &[*const c_char]) -> Outcome {
    environment.require(Capabilities::NATIVE_METHOD_PREFIX)?;
    // SAFETY: JVMTI requires C strings.
    let prefixes = prefixes.iter().map(|&prefix| unsafe { text(prefix) }.map(CStr::to_owned));
    *environment.native_method_prefixes.lock() = prefixes.collect::<Outcome<_>>()?;
    Ok(())
}

fn append_to_system_loader(thread: &mut Thread, jar: &CStr) -> Outcome {
    let descriptor = "()Ljava/lang/ClassLoader;";
    let loader =
        invoke::call_named(thread, known::CLASS_LOADER.get(), "getSystemClassLoader", descriptor, &[])?.object();
    let loader = loader.ok_or(Error::CLASS_LOADER_UNSUPPORTED)?;
    let append =
        invoke::method_named(thread, loader.class(), "appendToClassPathForInstrumentation", "(Ljava/lang/String;)V");
    let append = append.map_err(|_| Error::CLASS_LOADER_UNSUPPORTED)?;
    let arguments = [loader.into(), strings::from_modified_utf8(thread, jar.to_bytes())?.into()];
    Ok(invoke::call(thread, append, &arguments).map(drop)?)
}

/// Once the VM is live, only a jar may be added to a path.
fn checked_segment(segment: &CStr) -> Outcome<&OsStr> {
    require_on_load_or_live()?;
    let path = OsStr::from_bytes(segment.to_bytes());
    require(phase() == Phase::OnLoad || boot_path::is_jar(path.as_ref()), Error::ILLEGAL_ARGUMENT).map(|()| path)
}

#[repr(C)]
pub struct ClassDefinition {
    class: JniRef,
    length: i32,
    bytes: *const u8,
}

functions! {
    45 IsModifiableClass => |_, (_, _), class: ClassRef, answer: Out<bool>| { answer.set(redefinition::is_modifiable(class)) }
    87 RedefineClasses => |own, (thread, _), count: i32, definitions: *const ClassDefinition| {
        own.require(Capabilities::REDEFINE)?;
        // SAFETY: the agent passes that many definitions, each with a class and with as many bytes as it says.
        let files = unsafe {
            let read = |it: &ClassDefinition| Ok((ClassRef::decode(it.class, thread)?, given(it.bytes, it.length)?.to_vec()));
            given(definitions, count)?.iter().map(read).collect::<Outcome<_>>()?
        };
        replace(thread, files, Audience::Everyone)
    }
    152 RetransformClasses => |own, (thread, _), count: i32, classes: *const JniRef| {
        own.require(Capabilities::RETRANSFORM)?;
        let with_base = |class: ClassRef| (class, BASES.lock().get(&class).map_or(class.bytes(), Vec::as_slice).to_vec());
        // SAFETY: the agent passes that many classes.
        let files = unsafe { given(classes, count)?.iter().map(|&it| ClassRef::decode(it, thread).map(with_base)).collect::<Outcome<_>>()? };
        replace(thread, files, Audience::Retransformers)
    }
    73 SetNativeMethodPrefix => |own, _, prefix: *const c_char| { set_prefixes(own, Some(prefix).filter(|it| !it.is_null()).as_slice()) }
    74 SetNativeMethodPrefixes => |own, _, count: i32, prefixes: *const *const c_char| {
        // SAFETY: the agent passes that many prefixes.
        set_prefixes(own, if count == 0 { &[] } else { unsafe { given(prefixes, count) }? })
    }
    149 AddToBootstrapClassLoaderSearch => |_, _, segment: *const c_char| {
        // SAFETY: JVMTI requires a C string.
        checked_segment(unsafe { text(segment) }?).map(|path| boot_path::append(path.as_ref()))
    }
    151 AddToSystemClassLoaderSearch => |_, _, segment: *const c_char| {
        // SAFETY: JVMTI requires a C string.
        let segment = unsafe { text(segment) }?;
        let path = checked_segment(segment)?;
        if phase() == Phase::Live {
            return in_vm(|thread, _| append_to_system_loader(thread, segment));
        }
        let key = OsStr::new("java.class.path");
        system::set_property(key, [&system::property(key).unwrap_or_default(), path].join(OsStr::new(":")));
        Ok(())
    }
}
