//! Links machine code into the code cache, through a short-lived cranelift-jit module.

use std::io;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_jit::{BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule};
use cranelift_module::{
    Linkage, Module, ModuleError, ModuleReloc, ModuleRelocTarget, ModuleResult, default_libcall_names,
};
use merapi_backend::{CODE_ALIGNMENT, MachineCode};
use merapi_runtime::MethodRef;
use merapi_runtime::code_cache::CodeBlob;
use rustc_hash::FxHashMap;

use crate::stubs;

/// Hands out one blob of the code cache, which is always executable and outlives the module.
struct BlobMemory(Option<(usize, usize)>);

impl JITMemoryProvider for BlobMemory {
    fn allocate(&mut self, size: usize, align: u64, _: JITMemoryKind) -> io::Result<*mut u8> {
        let fits = self.0.take().filter(|&(start, room)| size <= room && start.is_multiple_of(align as usize));
        fits.map(|(start, _)| start as *mut u8).ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }

    unsafe fn free_memory(&mut self) {}

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        Ok(())
    }
}

/// Fills `blob` with the code of `method`. Under `perf record`, cranelift-jit writes `name` to the perf map.
pub(crate) fn link(
    isa: &OwnedTargetIsa,
    code: &MachineCode,
    method: MethodRef,
    name: &str,
    blob: &CodeBlob,
) -> Result<(), Box<ModuleError>> {
    let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
    builder.memory_provider(Box::new(BlobMemory(Some((blob.start(), blob.size())))));
    // An import's name is its address.
    builder.symbol_lookup_fn(Box::new(|name| name.parse().ok().map(|address: usize| address as *const u8)));
    let mut module = JITModule::new(builder);

    let signature = Signature::new(CallConv::Winch);
    let mut imports = FxHashMap::default();
    let mut relocations = Vec::with_capacity(code.relocations.len());
    for relocation in &code.relocations {
        let import = match imports.get(&relocation.symbol) {
            Some(&import) => import,
            None => {
                let name = stubs::address(relocation.symbol, method).to_string();
                *imports.entry(relocation.symbol).or_insert(module.declare_function(
                    &name,
                    Linkage::Import,
                    &signature,
                )?)
            }
        };
        let name = ModuleRelocTarget::from(import);
        // Every target is within reach, and the module would set aside a veneer for each call.
        let kind = if relocation.kind == Reloc::X86CallPCRel4 { Reloc::X86PCRel4 } else { relocation.kind };
        relocations.push(ModuleReloc { offset: relocation.offset, kind, name, addend: relocation.addend });
    }
    let function = module.declare_function(name, Linkage::Local, &signature)?;
    module.define_function_bytes(function, CODE_ALIGNMENT as u64, &code.bytes, &relocations)?;
    Ok(module.finalize_definitions()?)
}
