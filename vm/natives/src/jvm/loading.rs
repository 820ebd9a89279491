//! Finding and defining classes.

use std::ffi::CStr;

use merapi_classfile::{Kind, mutf8};
use merapi_runtime::linking::{self, access};
use merapi_runtime::loading::define::{self, Bytes, Definition, Hidden};
use merapi_runtime::loading::{self, arrays};
use merapi_runtime::{ClassRef, Handle, JavaResult, Loader, exceptions};

use super::internal_name;
use crate::invoke::generated;

/// The options of `Lookup.defineHiddenClass`.
const NESTMATE: i32 = 1;
const HIDDEN: i32 = 1 << 1;
const STRONG: i32 = 1 << 2;

/// # Safety
/// `start` is the address of `length` bytes that outlive the call in which they are used.
unsafe fn class_file<'a>(start: *const u8, length: i32) -> Bytes<'a> {
    // SAFETY: the caller's contract.
    Bytes::Borrowed(if length > 0 { unsafe { std::slice::from_raw_parts(start, length as usize) } } else { &[] })
}

exports! {
    fn JVM_FindPrimitiveClass(thread, name: &CStr) -> JavaResult<ClassRef> {
        let kind = Kind::ALL.into_iter().find(|kind| !kind.is_reference() && kind.name().as_bytes() == name.to_bytes());
        let missing = || exceptions::throw(thread, "java/lang/ClassNotFoundException", name.to_string_lossy());
        kind.map(arrays::primitive).ok_or_else(missing)
    }

    fn JVM_FindClassFromBootLoader(thread, name: &CStr) -> JavaResult<Option<ClassRef>> {
        loading::try_load(thread, Loader::boot(), name.to_bytes())
    }

    fn JVM_FindClassFromCaller(
        thread,
        name: &CStr,
        initializes: bool,
        loader: Option<Handle>,
        caller: Option<ClassRef>,
    ) -> JavaResult<ClassRef> {
        let name = name.to_bytes();
        let Some(class) = loading::try_load(thread, Loader::of(loader), name)? else {
            return Err(exceptions::throw(thread, "java/lang/ClassNotFoundException", mutf8::to_string(name)));
        };
        if let (Some(loader), Some(caller)) = (loader, caller) {
            linking::check_package_permission(thread, loader, caller, class)?;
        }
        if initializes {
            linking::initialize(thread, class)?;
        }
        Ok(class)
    }

    fn JVM_FindLoadedClass(thread, loader: Option<Handle>, name: Option<Handle>) -> JavaResult<Option<ClassRef>> {
        let Some(name) = name else { return Ok(None) };
        let (loader, name) = (Loader::of(loader), internal_name(thread, name));
        if name.starts_with(b"[") {
            return Ok(loading::peek(loader, &name));
        }
        loader.find_loaded(&name).map_or_else(|| loading::load_ahead_of_loader(thread, loader, &name), |class| Ok(Some(class)))
    }

    fn JVM_DefineClassWithSource(
        thread,
        name: Option<&CStr>,
        loader: Option<Handle>,
        start: *const u8,
        length: i32,
        protection_domain: Option<Handle>,
        source: Option<&CStr>,
    ) -> JavaResult<ClassRef> {
        // SAFETY: the library passes its own copy of the class file.
        let bytes = unsafe { class_file(start, length) };
        let source = source.map(|source| mutf8::to_string(source.to_bytes()));
        let plain = Definition::new(Loader::of(loader), name.map(CStr::to_bytes), bytes);
        define::define(thread, &Definition { protection_domain, source: source.as_deref(), ..plain })
    }

    fn JVM_LookupDefineClass(
        thread,
        lookup: ClassRef,
        name: Option<&CStr>,
        start: *const u8,
        length: i32,
        protection_domain: Option<Handle>,
        initializes: bool,
        options: i32,
        class_data: Option<Handle>,
    ) -> JavaResult<ClassRef> {
        // SAFETY: the library passes its own copy of the class file.
        let bytes = unsafe { class_file(start, length) };
        let nest_host = (options & NESTMATE != 0).then(|| access::nest_host(thread, lookup)).transpose()?;
        let hidden = (options & HIDDEN != 0).then_some(Hidden { nest_host, is_strong: options & STRONG != 0 });
        let host_name = nest_host.map(|host| host.external_name());
        let source = Some(host_name.as_deref().unwrap_or("__JVM_LookupDefineClass__"));
        let plain = Definition::new(lookup.loader(), name.map(CStr::to_bytes), bytes);
        let class = define::define(thread, &Definition { protection_domain, source, hidden, class_data, ..plain })?;
        if hidden.is_some() {
            generated::note_defined(thread, lookup, class, class_data.is_some());
        }
        if initializes { linking::initialize(thread, class) } else { linking::link(thread, class) }?;
        Ok(class)
    }
}
