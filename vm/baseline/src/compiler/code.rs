//! The tables that follow a method's baseline code in its blob.

use std::sync::atomic::Ordering::Relaxed;

use merapi_runtime::BodyRef;
use merapi_runtime::code_cache::{self, CodeBlob};
use merapi_runtime::frames::Frame;

use crate::assembler::Assembler;
use crate::frame::{TemplateFormat, TemplateFrame};
use crate::target::Masm;
use crate::{Level, stubs};

/// No instruction starts here, since bytecode is shorter.
pub const ENTERING: u16 = u16::MAX;

/// A return address.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Site {
    pub offset: u32,
    pub bci: u16,
    pub depth: u16,
}

/// A place where control can arrive from outside: after the prologue, at a loop header or at a handler.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Entry {
    pub offset: u32,
    pub bci: u16,
    pub is_handler: bool,
}

/// The sites follow it, sorted by offset, and then the entries.
#[repr(C)]
struct Header {
    start: u32,
    body: BodyRef,
    level: Level,
    sites: u32,
    entries: u32,
}

#[derive(Clone, Copy)]
pub struct CompiledCode(&'static Header);

impl CompiledCode {
    pub fn install(
        asm: &Masm,
        body: BodyRef,
        level: Level,
        sites: &[Site],
        entries: &[Entry],
    ) -> Option<&'static CodeBlob> {
        let code_size = asm.size().next_multiple_of(align_of::<Header>());
        let size = code_size + size_of::<Header>() + size_of_val(sites) + size_of_val(entries);
        let blob = code_cache::allocate(size, &TemplateFormat)?;
        let header = (blob.start() + code_size) as *mut Header;
        let start = blob.start() as u32;
        // SAFETY: the blob is new and has room for all four parts, which share one alignment.
        unsafe {
            stubs::write_code(asm, blob.start());
            header.write(Header { start, body, level, sites: sites.len() as u32, entries: entries.len() as u32 });
            let first_site = header.add(1).cast::<Site>();
            first_site.copy_from_nonoverlapping(sites.as_ptr(), sites.len());
            first_site.add(sites.len()).cast::<Entry>().copy_from_nonoverlapping(entries.as_ptr(), entries.len());
        }
        blob.data.store(header as usize, Relaxed);
        code_cache::name_for_profilers(blob.start(), asm.size(), || {
            format!("{} [level {}]", *body.method(), level as u8)
        });
        Some(blob)
    }

    /// The blob holds either baseline code or the interpreter.
    #[inline]
    pub fn of(blob: &CodeBlob) -> Option<Self> {
        // SAFETY: `install` set the word, and the interpreter's is zero.
        unsafe { (blob.data.load(Relaxed) as *const Header).as_ref() }.map(Self)
    }

    pub fn level(self) -> Level {
        self.0.level
    }

    #[inline]
    fn tables(self) -> (&'static [Site], &'static [Entry]) {
        let sites = (std::ptr::from_ref(self.0) as usize + size_of::<Header>()) as *const Site;
        // SAFETY: `install` wrote them there.
        unsafe {
            let entries = std::slice::from_raw_parts(sites.add(self.0.sites as usize).cast(), self.0.entries as usize);
            (std::slice::from_raw_parts(sites, self.0.sites as usize), entries)
        }
    }

    #[inline]
    pub fn frame(self, frame: &Frame) -> TemplateFrame {
        let (sites, offset) = (self.tables().0, frame.pc as u32 - self.0.start);
        let site = sites[sites.binary_search_by_key(&offset, |site| site.offset).expect("every call has a site")];
        let bci = (site.bci != ENTERING).then_some(site.bci.into());
        TemplateFrame { fp: frame.fp, body: self.0.body, bci, depth: site.depth.into(), code: Some(self) }
    }

    fn entry(self, bci: u16, is_handler: bool) -> usize {
        let entry = self.tables().1.iter().find(|entry| entry.bci == bci && entry.is_handler == is_handler);
        (self.0.start + entry.expect("loop headers and handlers have entries").offset) as usize
    }

    /// For a frame that is at a loop header, or has just been entered.
    pub fn entry_at(self, bci: Option<u32>) -> usize {
        self.entry(bci.map_or(ENTERING, |bci| bci as u16), false)
    }

    pub fn handler_entry(self, bci: u32) -> usize {
        self.entry(bci as u16, true)
    }
}
