//! What agents ask about classes.

use std::ffi::{CStr, c_char};

use merapi_classfile::{ClassAccess, Reader};
use merapi_layout::class::state;
use merapi_runtime::{ClassRef, Handle, Loader, Thread, known};

use super::environment::{Capabilities, Environment};
use super::interface::{Error, Out, Outcome, Results, c_string, hand_over, optional_c_string, require};
use crate::entry::JniRef;
use crate::jvm::reflection::members::generic_signature;

const VERIFIED_AND_PREPARED: i32 = 1 | 2;
const INITIALIZED: i32 = 4;
const FAILED: i32 = 8;
const ARRAY: i32 = 16;
const PRIMITIVE: i32 = 32;

fn status(class: ClassRef) -> i32 {
    match class.state() {
        _ if class.is_primitive() => PRIMITIVE,
        _ if class.is_array() => ARRAY,
        state::LOADED => 0,
        state::INITIALIZED => VERIFIED_AND_PREPARED | INITIALIZED,
        state::FAILED => VERIFIED_AND_PREPARED | FAILED,
        _ => VERIFIED_AND_PREPARED,
    }
}

pub fn prepared(class: ClassRef) -> Outcome<ClassRef> {
    require(status(class) != 0, Error::CLASS_NOT_PREPARED).map(|()| class)
}

/// A hidden class's suffix follows a dot.
fn signature(class: ClassRef) -> Vec<u8> {
    let mut signature = class.descriptor();
    if let Some(plus) = signature.iter().rposition(|&byte| byte == b'+').filter(|_| class.element().is_hidden()) {
        signature[plus] = b'.';
    }
    signature
}

fn hand_over_classes(
    thread: &Thread,
    results: &mut Results,
    classes: impl IntoIterator<Item = ClassRef>,
    count: Out<i32>,
    array: Out<*mut JniRef>,
) -> Outcome {
    let mirrors: Vec<_> =
        classes.into_iter().filter(|class| !class.is_primitive()).map(|class| class.mirror(thread)).collect();
    results.hand_over(&mirrors, count, array)
}

fn loader_of(object: Option<Handle>) -> Outcome<&'static Loader> {
    let is_loader = object.is_none_or(|object| known::CLASS_LOADER.is_supertype_of(object.class()));
    require(is_loader, Error::ILLEGAL_ARGUMENT).map(|()| Loader::of(object))
}

functions! {
    78 GetLoadedClasses => |_, (thread, results), count: Out<i32>, array: Out<*mut JniRef>| {
        hand_over_classes(thread, results, Loader::all().into_iter().flat_map(Loader::classes), count, array)
    }
    79 GetClassLoaderClasses => |_, (thread, results), loader: Option<Handle>, count: Out<i32>, array: Out<*mut JniRef>| {
        let primitives = Loader::boot().classes().into_iter().filter(|class| class.is_primitive());
        let elements = loader_of(loader)?.initiated_classes().into_iter().chain(primitives);
        let with_arrays = elements.flat_map(|element| std::iter::successors(Some(element), |class| class.array_class()));
        hand_over_classes(thread, results, with_arrays, count, array)
    }
    48 GetClassSignature => |_, (_, _), class: ClassRef, plain: Out<*mut c_char>, generic: Out<*mut c_char>| {
        plain.offer(|| c_string(&signature(class)))?;
        generic.offer(|| optional_c_string(generic_signature(class.version(), class.attributes())))
    }
    49 GetClassStatus => |_, (_, _), class: ClassRef, answer: Out<i32>| { answer.set(status(class)) }
    50 GetSourceFileName => |own, (_, _), class: ClassRef, name: Out<*mut c_char>| {
        own.require(Capabilities::SOURCE_FILE_NAME)?;
        name.set(c_string(class.attributes().source_file(class.pool()).ok_or(Error::ABSENT_INFORMATION)?)?)
    }
    90 GetSourceDebugExtension => |own, (_, _), class: ClassRef, text: Out<*mut c_char>| {
        own.require(Capabilities::SOURCE_DEBUG_EXTENSION)?;
        text.set(c_string(class.attributes().find(class.pool(), "SourceDebugExtension").ok_or(Error::ABSENT_INFORMATION)?)?)
    }
    51 GetClassModifiers => |_, (_, _), class: ClassRef, answer: Out<i32>| {
        answer.set((class.modifiers() | class.access() & ClassAccess::SUPER).bits().into())
    }
    52 GetClassMethods => |_, (_, _), class: ClassRef, count: Out<i32>, array: Out<*mut usize>| {
        hand_over(&Vec::from_iter(prepared(class)?.methods().pointers().map(|it| it.address() as usize)), count, array)
    }
    53 GetClassFields => |_, (_, _), class: ClassRef, count: Out<i32>, array: Out<*mut usize>| {
        hand_over(&Vec::from_iter(prepared(class)?.fields().pointers().map(|it| it.address() as usize)), count, array)
    }
    54 GetImplementedInterfaces => |_, (thread, results), class: ClassRef, count: Out<i32>, array: Out<*mut JniRef>| {
        let interfaces = prepared(class)?.interfaces().iter().copied().filter(|_| !class.is_array());
        hand_over_classes(thread, results, interfaces, count, array)
    }
    55 IsInterface => |_, (_, _), class: ClassRef, answer: Out<bool>| { answer.set(class.is_interface()) }
    56 IsArrayClass => |_, (_, _), class: ClassRef, answer: Out<bool>| { answer.set(class.is_array()) }
    57 GetClassLoader => |_, (thread, results), class: ClassRef, loader: Out<JniRef>| { results.set(loader, class.loader().object(thread)) }
    145 GetClassVersionNumbers => |_, (_, _), class: ClassRef, minor: Out<i32>, major: Out<i32>| {
        let mut header = Reader::new(class.bytes());
        minor.set(header.u32().and(header.u16()).ok_or(Error::ABSENT_INFORMATION)?.into())?;
        major.set(class.major_version().into())
    }
    3 GetAllModules => |_, (thread, results), count: Out<i32>, array: Out<*mut JniRef>| {
        let mut modules: Vec<_> = Loader::all().into_iter().flat_map(Loader::all_packages).map(|it| it.module()).collect();
        modules.extend(Loader::all().into_iter().map(Loader::unnamed_module));
        modules.sort_by_key(|&module| std::ptr::from_ref(module));
        modules.dedup_by(|a, b| a.is(b));
        results.hand_over(&Vec::from_iter(modules.iter().filter_map(|module| module.object(thread))), count, array)
    }
    40 GetNamedModule => |_, (thread, results), loader: Option<Handle>, package: &CStr, module: Out<JniRef>| {
        let found = loader_of(loader)?.find_package(package.to_bytes()).map(|package| package.module());
        results.set(module, found.filter(|module| module.name().is_some()).and_then(|module| module.object(thread)))
    }
}
