//! Baseline code in a form that another run can install.
//!
//! The cache keeps each class's block where it was. All other data that code names lies in a few *areas*, which the
//! body and the code's [facts](Fact) lead to, and saved code has offsets into those.

use std::hash::Hash;
use std::ops::Range;

use merapi_classfile::Kind;
use merapi_layout::address_map::{METASPACE, ROOT_TABLE};
use merapi_runtime::code_cache::CodeBlob;
use merapi_runtime::loading::redefinition;
use merapi_runtime::{BodyRef, Thread, debugging};
use serde::{Deserialize, Serialize};

use super::facts::{Fact, Facts};
use super::{Assembled, CompiledCode, assemble};
use crate::Level;
use crate::assembler::{Assembler, Reference};
use crate::profile::Profile;

/// Each fact has the instruction that used it.
pub type FactList = Vec<(u16, Fact)>;
pub type Saved = (FactList, Image<Vec<u8>>);

/// Level 3 code as it would be at address zero, with every area there too.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Image<Bytes> {
    code: Bytes,
    relocations: Bytes,
    sites: Bytes,
    entries: Bytes,
}

/// Four bytes of code, as their distance from those of the relocation before, and the number of what to add to them.
type Relocation = [u16; 2];
const CODE_ADDRESS: u16 = u16::MAX;
const NEGATED_CODE_ADDRESS: u16 = u16::MAX - 1;

/// What saved code takes to be the same in every run, besides the classes' blocks.
pub fn surroundings() -> impl Hash {
    use Kind::*;
    let arrays = [Boolean, Byte, Char, Short, Int, Long, Float, Double].map(|kind| crate::array_class(kind).address());
    (crate::stubs::stubs(), arrays)
}

/// Under an agent, the compiler inlines less and may call a debugger.
fn is_plain(body: BodyRef) -> bool {
    !debugging::is_possible() && !redefinition::is_expected() && !body.class().is_redefined()
}

fn area_of<T: ?Sized>(data: &T) -> Range<u32> {
    let start = std::ptr::from_ref(data).addr() as u32;
    start..start + size_of_val(data) as u32
}

/// `None` unless the facts hold.
///
/// # Safety
/// They are those of the body, or of one with the same class file and address in an earlier run.
unsafe fn areas(thread: &Thread, body: BodyRef, facts: &[(u16, Fact)]) -> Option<Vec<Range<u32>>> {
    let mut areas = Vec::with_capacity(facts.len() + 8);
    // SAFETY: the caller's contract, and they are checked in order.
    facts.iter().try_for_each(|&(_, fact)| unsafe { fact.check(thread, body, &mut areas) })?;
    let (counters, types, handlers) = Profile::ensure(body).parts();
    areas.extend([area_of(counters), area_of(types), area_of(handlers)]);
    areas.extend([area_of(&body.head), area_of(body.version().links()), area_of(body.head.call_sites.get())]);
    Some(areas)
}

impl Image<Vec<u8>> {
    /// `None` if the code names other data that moves, or is too large.
    fn new(Assembled { asm, sites, entries, .. }: &Assembled, areas: &[Range<u32>]) -> Option<Self> {
        let mut code = vec![0; asm.size()];
        asm.finish(&mut code, 0);
        let mut references: Vec<_> = asm.references().collect();
        references.sort_unstable_by_key(|&(offset, _)| offset);
        let (mut relocations, mut last) = (Vec::<Relocation>::new(), 0);
        for (offset, reference) in references {
            let word = code[offset as usize..].first_chunk_mut()?;
            let address = u32::from_le_bytes(*word);
            let addend = match reference {
                Reference::Inward => CODE_ADDRESS,
                Reference::Outward => NEGATED_CODE_ADDRESS,
                Reference::Data if ![METASPACE, ROOT_TABLE].iter().any(|it| it.contains(address as usize)) => continue,
                Reference::Data => {
                    let index = areas.iter().rposition(|area| area.contains(&address))?;
                    *word = (address - areas[index].start).to_le_bytes();
                    u16::try_from(index).ok().filter(|&index| index < NEGATED_CODE_ADDRESS)?
                }
            };
            relocations.push([u16::try_from(offset - std::mem::replace(&mut last, offset)).ok()?, addend]);
        }
        Some(Self {
            code,
            relocations: bytemuck::cast_slice(&relocations).to_vec(),
            sites: bytemuck::cast_slice(sites).to_vec(),
            entries: bytemuck::cast_slice(entries).to_vec(),
        })
    }

    fn borrowed(&self) -> Image<&[u8]> {
        Image { code: &self.code, relocations: &self.relocations, sites: &self.sites, entries: &self.entries }
    }
}

/// As [`compile`](super::compile) at level 3, and also gives what to save of the code, if it can be saved.
pub fn compile_to_save(thread: &Thread, body: BodyRef) -> (Option<&'static CodeBlob>, Option<Saved>) {
    let assembled = assemble(thread, body, Level::Profiled, Facts::Noting(Vec::new()));
    let Facts::Noting(facts) = &assembled.facts else { unreachable!("they were asked for") };
    // SAFETY: the facts are the body's.
    let areas = is_plain(body).then(|| unsafe { areas(thread, body, facts) }).flatten();
    let saved = areas.and_then(|areas| Image::new(&assembled, &areas)).map(|image| (facts.clone(), image));
    (assembled.install(body, Level::Profiled), saved)
}

/// Installs saved code if its facts hold, and the code cache has room. If `is_verifying`, it first compiles the body
/// afresh from those facts, and stops the VM unless that gives the same.
///
/// # Safety
/// The facts and the image were saved together, for a method at this address and in the same [`surroundings`].
pub unsafe fn restore<'i>(
    thread: &Thread,
    body: BodyRef,
    facts: &[(u16, Fact)],
    image: impl FnOnce() -> Option<Image<&'i [u8]>>,
    is_verifying: bool,
) -> Option<&'static CodeBlob> {
    // SAFETY: the caller's contract.
    let (areas, image) = (is_plain(body).then(|| unsafe { areas(thread, body, facts) })??, image()?);
    if is_verifying {
        let afresh = Image::new(&assemble(thread, body, Level::Profiled, Facts::Repeating(facts)), &areas);
        if afresh.is_none_or(|afresh| afresh.borrowed() != image) && is_plain(body) {
            merapi_runtime::fatal(&format!(
                "the cache's baseline code for {} differs from what compiling gives",
                *body.method()
            ));
        }
    }
    let write = |code: &mut [u8], address: u32| {
        code.copy_from_slice(image.code);
        let mut offset = 0;
        for relocation in image.relocations.as_chunks::<{ size_of::<Relocation>() }>().0 {
            let [distance, addend]: Relocation = bytemuck::pod_read_unaligned(relocation);
            offset += usize::from(distance);
            let word = code[offset..].first_chunk_mut().expect("a relocation lies within its code");
            let addend = match addend {
                CODE_ADDRESS => address,
                NEGATED_CODE_ADDRESS => address.wrapping_neg(),
                area => areas[usize::from(area)].start,
            };
            *word = u32::from_le_bytes(*word).wrapping_add(addend).to_le_bytes();
        }
    };
    // SAFETY: the tables are the compiler's own for this code.
    unsafe { CompiledCode::install(body, Level::Profiled, image.code.len(), write, image.sites, image.entries) }
}
