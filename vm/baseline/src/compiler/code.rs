//! The tables that follow a method's baseline code in its blob.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use merapi_runtime::BodyRef;
use merapi_runtime::code_cache::{self, CodeBlob};
use merapi_runtime::frames::Frame;

use crate::Level;
use crate::frame::{TemplateFormat, TemplateFrame};

/// No instruction starts here, since bytecode is shorter.
pub const ENTERING: u16 = u16::MAX;

/// A return address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    pub offset: u32,
    pub bci: u16,
    pub depth: u16,
}

/// A place where control can arrive from outside: after the prologue, at a loop header or at a handler.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub offset: u32,
    pub bci: u16,
    pub is_handler: u16,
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
    /// `write` fills in `code_size` bytes, given their address.
    ///
    /// # Safety
    /// What it writes is the compiler's code for the body, and the bytes of that code's tables follow.
    pub unsafe fn install(
        body: BodyRef,
        level: Level,
        code_size: usize,
        write: impl FnOnce(&mut [u8], u32),
        sites: &[u8],
        entries: &[u8],
    ) -> Option<&'static CodeBlob> {
        let header_offset = code_size.next_multiple_of(align_of::<Header>());
        let size = header_offset + size_of::<Header>() + sites.len() + entries.len();
        let blob = code_cache::allocate(size, &TemplateFormat)?;
        let (start, header) = (blob.start() as u32, (blob.start() + header_offset) as *mut Header);
        let counts = [sites.len() / size_of::<Site>(), entries.len() / size_of::<Entry>()].map(|count| count as u32);
        // SAFETY: the blob is new and has room for all four parts, which share one alignment.
        unsafe {
            write(std::slice::from_raw_parts_mut(blob.start() as *mut u8, code_size), start);
            header.write(Header { start, body, level, sites: counts[0], entries: counts[1] });
            let tables = header.add(1).cast::<u8>();
            tables.copy_from_nonoverlapping(sites.as_ptr(), sites.len());
            tables.add(sites.len()).copy_from_nonoverlapping(entries.as_ptr(), entries.len());
        }
        blob.data.store(header as usize, Relaxed);
        code_cache::name_for_profilers(blob.start(), code_size, || {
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
        let entry = self.tables().1.iter().find(|entry| entry.bci == bci && entry.is_handler == u16::from(is_handler));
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
