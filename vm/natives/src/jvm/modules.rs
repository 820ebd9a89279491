//! What the library tells the VM about modules, and asks about the boot loader's packages.

use merapi_classfile::mutf8;
use merapi_runtime::loading::modules::{Audience, Declaration, Module};
use merapi_runtime::{Handle, JavaResult, Loader, Thread, known, strings};

use super::{illegal_argument, internal_name, optional_string, string_array};

fn export(thread: &mut Thread, module: Handle, package: Handle, audience: Audience<'_>) -> JavaResult<()> {
    let package = internal_name(thread, package);
    Module::of(thread, module).add_exports(thread, &package, audience)
}

exports! {
    fn JVM_DefineModule(
        thread,
        module: Handle,
        is_open: bool,
        version: Option<Handle>,
        location: Option<Handle>,
        packages: Option<Handle>,
    ) -> JavaResult<()> {
        let text = |string: Option<Handle>| string.map(|string| strings::to_string(string.get(thread)));
        let (version, location) = (text(version), text(location));
        let Some(name) = text(module.reference(thread, &known::MODULE_NAME)) else {
            return Err(illegal_argument(thread, "Module name cannot be null"));
        };
        let packages = packages.iter().flat_map(|&array| (0..array.length()).map(move |index| (array, index)));
        let packages = packages.filter_map(|(array, index)| array.element(thread, index));
        let packages = packages.map(|package| internal_name(thread, package)).collect();
        Module::define(thread, module, Declaration { name, version, location, is_open, packages })
    }

    fn JVM_SetBootLoaderUnnamedModule(thread, module: Handle) -> JavaResult<()> {
        Module::define_boot_unnamed(thread, module)
    }

    fn JVM_AddReadsModule(thread, reader: Handle, other: Option<Handle>) {
        Module::of(thread, reader).add_reads(other.map(|other| Module::of(thread, other)));
    }

    fn JVM_AddModuleExports(thread, module: Handle, package: Handle, reader: Handle) -> JavaResult<()> {
        let reader = Module::of(thread, reader);
        export(thread, module, package, Audience::Only(reader))
    }

    fn JVM_AddModuleExportsToAll(thread, module: Handle, package: Handle) -> JavaResult<()> {
        export(thread, module, package, Audience::Everyone)
    }

    fn JVM_AddModuleExportsToAllUnnamed(thread, module: Handle, package: Handle) -> JavaResult<()> {
        export(thread, module, package, Audience::AllUnnamed)
    }

    /// Where the boot loader found a package, if it has loaded a class of it.
    fn JVM_GetSystemPackage(thread, name: Handle) -> JavaResult<Option<Handle>> {
        let package = Loader::boot().find_package(&strings::to_modified_utf8(name.get(thread)));
        optional_string(thread, package.and_then(|package| package.boot_source()).map(mutf8::from_str).as_deref())
    }

    fn JVM_GetSystemPackages(thread) -> JavaResult<Handle> {
        let mut packages = Loader::boot().all_packages();
        packages.retain(|package| package.boot_source().is_some() && !package.name().is_empty());
        string_array(thread, packages.into_iter().map(|package| package.name()))
    }
}
