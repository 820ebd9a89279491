//! As much of annotations as the VM reads itself. The class library parses the rest, and reports malformed ones.

use crate::attributes::entries;
use crate::{ConstantPool, Reader};

/// Deeper nesting is treated as malformed, which bounds the recursion.
const MAX_DEPTH: u32 = 64;

/// The type descriptors in the body of a `RuntimeVisibleAnnotations` attribute.
pub fn types<'a, 'p>(pool: ConstantPool<'p>, body: &'a [u8]) -> impl Iterator<Item = &'p [u8]> + use<'a, 'p> {
    entries(body, |reader| annotation(reader, 0)).map_while(move |index| pool.try_utf8(index))
}

/// Reads past one annotation and gives its type's index.
fn annotation(reader: &mut Reader<'_>, depth: u32) -> Option<u16> {
    let type_index = reader.u16()?;
    for _ in 0..reader.u16()? {
        reader.u16()?;
        skip_value(reader, depth)?;
    }
    Some(type_index)
}

fn skip_value(reader: &mut Reader<'_>, depth: u32) -> Option<()> {
    match reader.u8().filter(|_| depth < MAX_DEPTH)? {
        b'e' => reader.u32().map(drop),
        b'@' => annotation(reader, depth + 1).map(drop),
        b'[' => (0..reader.u16()?).try_for_each(|_| skip_value(reader, depth + 1)),
        _ => reader.u16().map(drop),
    }
}
