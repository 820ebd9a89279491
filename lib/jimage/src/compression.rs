//! Undoes `jlink --compress`. A resource may be wrapped several times, each time behind a header.

use std::io::Read;

use crate::{Error, Image, big_endian};

const MAGIC: u32 = 0xCAFE_FAFA;
const DAMAGED: Error = Error::Damaged("compressed resource");
/// jlink has two compressors, so more layers than this are a loop.
const MAX_LAYERS: usize = 4;

pub(crate) fn expand(image: &Image<'_>, stored: &[u8], size: usize) -> Result<Vec<u8>, Error> {
    let mut content = expand_layer(image, stored)?;
    for _ in 1..MAX_LAYERS {
        if content.starts_with(&MAGIC.to_ne_bytes()) && content.len() != size {
            content = expand_layer(image, &content)?;
        }
    }
    if content.len() == size { Ok(content) } else { Err(DAMAGED) }
}

/// Gives the expanded size, the compressor's name and the payload.
fn header<'a, 'b>(image: &Image<'a>, layer: &'b [u8]) -> Option<(u64, &'a [u8], &'b [u8])> {
    let (_stored_size, rest) = layer.strip_prefix(&MAGIC.to_ne_bytes())?.split_first_chunk::<8>()?;
    let (size, rest) = rest.split_first_chunk()?;
    let (name, rest) = rest.split_first_chunk()?;
    let (_configuration_and_last_flag, payload) = rest.split_first_chunk::<5>()?;
    Some((u64::from_ne_bytes(*size), image.string(u32::from_ne_bytes(*name) as usize)?, payload))
}

fn expand_layer(image: &Image<'_>, layer: &[u8]) -> Result<Vec<u8>, Error> {
    let (size, compressor, payload) = header(image, layer).ok_or(DAMAGED)?;
    // The size is only a hint until the payload bears it out.
    let mut content = Vec::with_capacity((size as usize).min(8 * payload.len()));
    match compressor {
        b"zip" => {
            flate2::bufread::ZlibDecoder::new(payload).take(size).read_to_end(&mut content).or(Err(DAMAGED))?;
        }
        b"compact-cp" => restore_pool(image, payload, &mut content).ok_or(DAMAGED)?,
        other => return Err(Error::UnknownCompression(String::from_utf8_lossy(other).into())),
    }
    Ok(content)
}

/// Rebuilds a class file whose `Utf8` constants were moved to the image's string table.
fn restore_pool(image: &Image<'_>, mut input: &[u8], class: &mut Vec<u8>) -> Option<()> {
    const UTF8: u8 = 1;
    const SHARED_STRING: u8 = 23;
    const SHARED_DESCRIPTOR: u8 = 25;
    let head = input.split_off(..10)?;
    class.extend(head);
    let mut index = 1;
    while index < big_endian(&head[8..]) {
        let tag = *input.split_off_first()?;
        index += if matches!(tag, 5 | 6) { 2 } else { 1 };
        let size = match tag {
            SHARED_STRING | SHARED_DESCRIPTOR => {
                let mut text = image.string(packed_number(&mut input)?)?.to_vec();
                if tag == SHARED_DESCRIPTOR {
                    text = restore_descriptor(image, &text, &mut input)?;
                }
                class.push(UTF8);
                class.extend(u16::try_from(text.len()).ok()?.to_be_bytes());
                class.extend(text);
                continue;
            }
            UTF8 => 2 + big_endian(input.get(..2)?),
            7 | 8 | 16 | 19 | 20 => 2,
            15 => 3,
            3 | 4 | 9..=12 | 17 | 18 => 4,
            5 | 6 => 8,
            _ => return None,
        };
        class.push(tag);
        class.extend(input.split_off(..size)?);
    }
    class.extend(input);
    Some(())
}

/// Puts a package and a simple name back after each `L` of `shape`.
fn restore_descriptor(image: &Image<'_>, shape: &[u8], input: &mut &[u8]) -> Option<Vec<u8>> {
    let length = packed_number(input)?;
    let mut names = input.split_off(..length)?;
    let mut descriptor = Vec::new();
    for &byte in shape {
        descriptor.push(byte);
        if byte == b'L' && length > 0 {
            let package = image.string(packed_number(&mut names)?)?;
            descriptor.extend(package);
            descriptor.extend((!package.is_empty()).then_some(b'/'));
            descriptor.extend(image.string(packed_number(&mut names)?)?);
        }
    }
    Some(descriptor)
}

/// With the top bit set, two bits give the length in bytes and the rest the value; otherwise it takes four bytes.
fn packed_number(input: &mut &[u8]) -> Option<usize> {
    let first = usize::from(*input.split_off_first()?);
    let (length, high) = if first & 0x80 == 0 { (4, first) } else { (first >> 5 & 3, first & 0x1f) };
    let low = input.split_off(..length.checked_sub(1)?)?;
    Some(high << (8 * low.len()) | big_endian(low))
}
