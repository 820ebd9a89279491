//! The natives of `Inflater`, on a faster zlib than the system's. Every jar is read through them.
//!
//! `Deflater` stays the JDK's, since another zlib would write other bytes.

use std::ffi::CStr;

use libz_rs_sys::{self as zlib, z_stream};
use merapi_runtime::{Handle, JavaResult, Thread, exceptions, known};

use crate::entry::{Native, Unused};
use crate::jni::arrays::elements;

known! {
    INFLATER = "java/util/zip/Inflater" { INPUT_CONSUMED: i32 = "inputConsumed", OUTPUT_CONSUMED: i32 = "outputConsumed" }
}

const WINDOW_BITS: i32 = 15;
/// Output is made this much at a time, with a chance for a safepoint in between.
const STEP: usize = 256 << 10;

/// How the library wants a call's outcome packed, above the count of bytes read.
const WRITTEN_SHIFT: u32 = 31;
const FINISHED: u64 = 1 << 62;
const NEEDS_DICTIONARY: u64 = 1 << 63;

/// Bytes in an array or at an address. The library has checked their bounds.
#[derive(Clone, Copy)]
struct Span {
    array: Option<Handle>,
    start: usize,
    length: usize,
}

impl Span {
    fn of(array: Handle, start: i32, length: i32) -> Self {
        Self { array: Some(array), start: start as usize, length: length as usize }
    }

    fn at(address: usize, length: i32) -> Self {
        Self { array: None, start: address, length: length as usize }
    }

    /// Valid until the next safepoint.
    fn pointer(self, index: usize) -> *mut u8 {
        (self.array.map_or(0, |array| elements(array) as usize) + self.start + index) as *mut u8
    }
}

fn throw(thread: &mut Thread, class: &str, stream: &z_stream) -> merapi_runtime::Thrown {
    // SAFETY: zlib's message is null or a static C string.
    let message = (!stream.msg.is_null()).then(|| unsafe { CStr::from_ptr(stream.msg) }.to_string_lossy());
    exceptions::throw_with(thread, class, message.as_deref(), None)
}

fn inflate(thread: &mut Thread, inflater: Handle, stream: *mut z_stream, input: Span, output: Span) -> JavaResult<u64> {
    // SAFETY: the library passes what `create` returned, and holds the inflater's lock.
    let stream = unsafe { &mut *stream };
    // This zlib writes past the bytes that it produces, and `read` promises to leave those alone.
    let mut scratch = Vec::<u8>::with_capacity(output.length.min(STEP));
    let (mut read, mut written) = (0, 0);
    let status = loop {
        let room = (output.length - written).min(STEP);
        (stream.next_in, stream.avail_in) = (input.pointer(read), (input.length - read) as u32);
        (stream.next_out, stream.avail_out) = (scratch.as_mut_ptr(), room as u32);
        // SAFETY: the stream names readable input and writable room.
        let status = unsafe { zlib::inflate(stream, zlib::Z_SYNC_FLUSH) };
        let made = room - stream.avail_out as usize;
        // SAFETY: zlib wrote that many bytes, and they fit the output.
        unsafe { output.pointer(written).copy_from_nonoverlapping(scratch.as_ptr(), made) };
        (read, written) = (input.length - stream.avail_in as usize, written + made);
        if status != zlib::Z_OK || made < room || written == output.length {
            break status;
        }
        thread.yield_to_safepoint();
    };
    let counts = read as u64 | (written as u64) << WRITTEN_SHIFT;
    match status {
        zlib::Z_OK | zlib::Z_BUF_ERROR => Ok(counts),
        zlib::Z_STREAM_END => Ok(counts | FINISHED),
        zlib::Z_NEED_DICT => Ok(counts | NEEDS_DICTIONARY),
        zlib::Z_DATA_ERROR => {
            inflater.write(&INPUT_CONSUMED, read as i32);
            inflater.write(&OUTPUT_CONSUMED, written as i32);
            Err(throw(thread, "java/util/zip/DataFormatException", stream))
        }
        _ => Err(throw(thread, "java/lang/InternalError", stream)),
    }
}

fn set_dictionary(thread: &mut Thread, stream: *mut z_stream, dictionary: Span) -> JavaResult<()> {
    // SAFETY: the library passes what `create` returned, and holds the inflater's lock.
    unsafe {
        match zlib::inflateSetDictionary(stream, dictionary.pointer(0), dictionary.length as u32) {
            zlib::Z_OK => Ok(()),
            _ => Err(throw(thread, "java/lang/IllegalArgumentException", &*stream)),
        }
    }
}

entries! {
    fn find_no_fields(_) {}

    fn create(thread, _class: Unused, is_raw: bool) -> JavaResult<*mut z_stream> {
        let mut stream = Box::<z_stream>::default();
        let window_bits = if is_raw { -WINDOW_BITS } else { WINDOW_BITS };
        // SAFETY: the stream is new, and the version and size are this zlib's own.
        match unsafe { zlib::inflateInit2_(&raw mut *stream, window_bits, zlib::zlibVersion(), size_of::<z_stream>() as i32) } {
            zlib::Z_OK => Ok(Box::into_raw(stream)),
            _ => Err(exceptions::throw_plain(thread, "java/lang/OutOfMemoryError")),
        }
    }

    fn reset(_, _class: Unused, stream: *mut z_stream) {
        // SAFETY: the library passes what `create` returned, and holds the inflater's lock.
        unsafe { zlib::inflateReset(stream) };
    }

    fn checksum(_, _class: Unused, stream: *mut z_stream) -> i32 {
        // SAFETY: the library passes what `create` returned, and holds the inflater's lock.
        unsafe { (*stream).adler as i32 }
    }

    fn end(_, _class: Unused, stream: *mut z_stream) {
        // SAFETY: the library passes what `create` returned, once.
        unsafe { zlib::inflateEnd(&raw mut *Box::from_raw(stream)) };
    }

    fn dictionary_in_array(thread, _class: Unused, stream: *mut z_stream, array: Handle, start: i32, length: i32) -> JavaResult<()> {
        set_dictionary(thread, stream, Span::of(array, start, length))
    }

    fn dictionary_at(thread, _class: Unused, stream: *mut z_stream, address: usize, length: i32) -> JavaResult<()> {
        set_dictionary(thread, stream, Span::at(address, length))
    }

    fn array_to_array(
        thread, this: Handle, stream: *mut z_stream, input: Handle, from: i32, count: i32, output: Handle, to: i32, room: i32,
    ) -> JavaResult<u64> {
        inflate(thread, this, stream, Span::of(input, from, count), Span::of(output, to, room))
    }

    fn array_to_buffer(
        thread, this: Handle, stream: *mut z_stream, input: Handle, from: i32, count: i32, to: usize, room: i32,
    ) -> JavaResult<u64> {
        inflate(thread, this, stream, Span::of(input, from, count), Span::at(to, room))
    }

    fn buffer_to_array(
        thread, this: Handle, stream: *mut z_stream, from: usize, count: i32, output: Handle, to: i32, room: i32,
    ) -> JavaResult<u64> {
        inflate(thread, this, stream, Span::at(from, count), Span::of(output, to, room))
    }

    fn buffer_to_buffer(
        thread, this: Handle, stream: *mut z_stream, from: usize, count: i32, to: usize, room: i32,
    ) -> JavaResult<u64> {
        inflate(thread, this, stream, Span::at(from, count), Span::at(to, room))
    }
}

pub(crate) fn natives_of(class_name: &[u8]) -> &'static [Native] {
    match class_name {
        b"java/util/zip/Inflater" => natives![
            "initIDs" => find_no_fields,
            "init" => create,
            "reset" => reset,
            "getAdler" => checksum,
            "end" => end,
            "setDictionary" => dictionary_in_array,
            "setDictionaryBuffer" => dictionary_at,
            "inflateBytesBytes" => array_to_array,
            "inflateBytesBuffer" => array_to_buffer,
            "inflateBufferBytes" => buffer_to_array,
            "inflateBufferBuffer" => buffer_to_buffer,
        ],
        _ => &[],
    }
}
