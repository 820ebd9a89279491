//! Where fields go. Equal field lists get equal layouts in every loader, which some libraries rely on.

use merapi_classfile::{Field, Kind};
use merapi_layout::object::REFERENCE_SIZE;

/// What lies on each side of `@Contended` fields, and of all fields of such a class.
pub(super) const CONTENDED_PADDING: u32 = 64;

fn size_of_kind(kind: Kind) -> u32 {
    if kind.is_reference() { REFERENCE_SIZE } else { kind.size() as u32 }
}

/// The offset of each field in declaration order, and where the last ends.
pub(super) struct Layout {
    pub(super) offsets: Vec<u32>,
    pub(super) instance_end: u32,
    /// Static references come first, from the start of the static area.
    pub(super) static_references: u32,
    pub(super) static_end: u32,
}

/// The instance fields whose index `is_contended` accepts come last, together, with padding on both sides.
pub(super) fn lay_out(
    fields: &[Field<'_>],
    kinds: &[Kind],
    is_contended: impl Fn(usize) -> bool,
    instance_start: u32,
    static_start: u32,
) -> Layout {
    let mut offsets = vec![0; fields.len()];
    let indices = |is_static| (0..fields.len()).filter(move |&index| fields[index].access.is_static() == is_static);
    let contended: Vec<_> = indices(false).filter(|&index| is_contended(index)).collect();
    let plain = indices(false).filter(|index| !contended.contains(index));
    let mut instance_end = pack(plain, kinds, instance_start, &mut offsets);
    if !contended.is_empty() {
        instance_end =
            pack(contended.into_iter(), kinds, instance_end + CONTENDED_PADDING, &mut offsets) + CONTENDED_PADDING;
    }
    let references_end =
        pack(indices(true).filter(|&index| kinds[index].is_reference()), kinds, static_start, &mut offsets);
    let static_end =
        pack(indices(true).filter(|&index| !kinds[index].is_reference()), kinds, references_end, &mut offsets);
    Layout { offsets, instance_end, static_references: (references_end - static_start) / REFERENCE_SIZE, static_end }
}

/// Places at each offset the largest remaining field that is aligned there, so that small fields fill the gaps.
fn pack(indices: impl Iterator<Item = usize> + Clone, kinds: &[Kind], mut offset: u32, offsets: &mut [u32]) -> u32 {
    let mut by_size =
        [8, 4, 2, 1].map(|size| (size, indices.clone().filter(move |&index| size_of_kind(kinds[index]) == size)));
    let mut remaining = indices.count();
    while remaining > 0 {
        let mut aligned = by_size.iter_mut().filter(|(size, _)| offset.is_multiple_of(*size));
        match aligned.find_map(|(size, fields)| Some((*size, fields.next()?))) {
            Some((size, index)) => {
                offsets[index] = offset;
                offset += size;
                remaining -= 1;
            }
            None => offset += 1,
        }
    }
    offset
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_fields_fill_the_gap_before_a_long() {
        let kinds = [Kind::Long, Kind::Byte, Kind::Reference, Kind::Short, Kind::Byte];
        let mut offsets = [0; 5];
        assert_eq!(pack(0..5, &kinds, 9, &mut offsets), 25);
        assert_eq!(offsets, [16, 9, 12, 10, 24]);
    }
}
