//! Why a library will not load, where the dynamic linker's own message misleads.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use goblin::elf::Elf;
use goblin::elf::header::{self, Header};

fn read_header(path: &OsStr) -> Option<Header> {
    let mut bytes = [0; header::header64::SIZEOF_EHDR];
    File::open(path).ok()?.read_exact(&mut bytes).ok()?;
    Elf::parse_header(&bytes).ok()
}

fn platform(machine: u16) -> &'static str {
    match machine {
        header::EM_X86_64 => "AMD 64",
        header::EM_386 => "IA 32",
        other => header::machine_to_str(other),
    }
}

/// The linker skips a library built for another processor, and then reports that there is no such file.
pub(super) fn possible_cause(path: &CStr) -> Option<String> {
    let library = read_header(OsStr::from_bytes(path.to_bytes()))?;
    let own = read_header(OsStr::new("/proc/self/exe"))?;
    if library.e_machine != own.e_machine {
        return Some(format!(
            "can't load {} .so on a {} platform",
            platform(library.e_machine),
            platform(own.e_machine)
        ));
    }
    let differs = |index: usize| library.e_ident[index] != own.e_ident[index];
    let mismatches = [(header::EI_DATA, "endianness mismatch"), (header::EI_CLASS, "architecture word width mismatch")];
    mismatches.into_iter().find(|&(index, _)| differs(index)).map(|(_, cause)| cause.to_owned())
}
