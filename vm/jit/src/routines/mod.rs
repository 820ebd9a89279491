//! Rust routines that optimised code calls in place of loops that it cannot make as fast.
//!
//! A routine that stands in for a library method takes that method's arguments, and checks them itself. It *refuses*,
//! with nothing changed, whatever the method would throw on: the code then deoptimises and runs the method.

mod arrays;
mod base64;
mod ciphers;
mod digests;
mod integers;
mod strings;

use std::marker::PhantomData;

use merapi_layout::call::LeafCall;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, ObjectRef};
use merapi_optimizer::ir::{Helper, Routine};
use merapi_runtime::{KnownField, Method, Object, Primitive, Reference, calls};

/// An array of primitives, or null, as compiled code passes it. No collection happens during a routine.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Array<T>(usize, PhantomData<T>);

impl<T: Primitive> Array<T> {
    /// # Safety
    /// `address` is zero or that of an array of `T`, which stays in place while the result is used.
    unsafe fn at(address: usize) -> Self {
        Self(address, PhantomData)
    }

    #[inline]
    fn elements(self) -> Option<*mut [T]> {
        // SAFETY: verified bytecode passes only arrays of the descriptor's type, and this one is not null.
        let length = || unsafe { ((self.0 + ARRAY_LENGTH_OFFSET as usize) as *const u32).read() } as usize;
        (self.0 != 0)
            .then(|| std::ptr::slice_from_raw_parts_mut((self.0 + ARRAY_BASE_OFFSET as usize) as *mut T, length()))
    }

    #[inline]
    pub fn all<'a>(self) -> Option<&'a [T]> {
        // SAFETY: the elements stay in place, and a racing write can only change which values are seen.
        self.elements().map(|elements| unsafe { &*elements })
    }

    #[inline]
    pub fn part<'a>(self, start: i32, length: i32) -> Option<&'a [T]> {
        self.all()?.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(length).ok()?)
    }

    /// # Safety
    /// No other slice of this array is used while the result is.
    #[inline]
    pub unsafe fn all_mut<'a>(self) -> Option<&'a mut [T]> {
        // SAFETY: as for `all`, and the caller's contract.
        self.elements().map(|elements| unsafe { &mut *elements })
    }

    /// # Safety
    /// As for [`Self::all_mut`].
    #[inline]
    pub unsafe fn part_mut<'a>(self, start: i32, length: i32) -> Option<&'a mut [T]> {
        // SAFETY: the caller's contract.
        unsafe { self.all_mut() }?.get_mut(usize::try_from(start).ok()?..)?.get_mut(..usize::try_from(length).ok()?)
    }

    /// Part of this array to read and as long a part of another to write.
    #[inline]
    fn into_other<'a, U: Primitive>(
        self,
        from: i32,
        to: Array<U>,
        at: i32,
        length: i32,
    ) -> Option<(&'a [T], &'a mut [U])> {
        (self.0 != to.0).then_some(())?;
        // SAFETY: the arrays differ, and a routine takes no other slice of its target.
        Some((self.part(from, length)?, unsafe { to.part_mut(at, length) }?))
    }
}

/// The array in one of an object's fields.
fn array_in<T: Primitive>(receiver: Option<ObjectRef>, field: &KnownField<Reference>) -> Option<Array<T>> {
    // SAFETY: compiled code passes a current address, and nothing collects during a routine.
    let array = unsafe { Object::new(receiver?) }.reference(field)?;
    // SAFETY: `elements` checks that the array's elements are of this size.
    (!array.elements::<T>().is_empty()).then(|| unsafe { Array::at(array.raw().address()) })
}

/// What a routine's body gives, and how compiled code receives it.
pub(crate) trait Answer {
    fn encode(answer: Option<Self>) -> i64
    where
        Self: Sized;
}

const REFUSED: i64 = i64::MIN;

impl Answer for i32 {
    fn encode(answer: Option<Self>) -> i64 {
        answer.map_or(REFUSED, i64::from)
    }
}

impl Answer for bool {
    fn encode(answer: Option<Self>) -> i64 {
        answer.map_or(REFUSED, i64::from)
    }
}

impl Answer for () {
    fn encode(answer: Option<Self>) -> i64 {
        answer.map_or(REFUSED, |()| 0)
    }
}

impl<T> Answer for Array<T> {
    fn encode(answer: Option<Self>) -> i64 {
        answer.map_or(0, |array| array.0 as i64)
    }
}

/// Defines routines. In a body, `?` refuses.
macro_rules! routine {
    ($($(#[$meta:meta])* fn $name:ident $(<$generic:ident: $bound:path>)? ($($argument:ident: $type:ty),*) -> $answer:ty $body:block)*) => {$(
        $(#[$meta])*
        pub(crate) extern "C" fn $name $(<$generic: $bound>)? ($($argument: $type),*) -> i64 {
            #[inline(always)]
            fn body $(<$generic: $bound>)? ($($argument: $type),*) -> Option<$answer> {
                Some($body)
            }
            $crate::routines::Answer::encode(body $(::<$generic>)? ($($argument),*))
        }
    )*};
}
pub(crate) use routine;

struct Entry {
    class: &'static str,
    name: &'static str,
    descriptor: &'static str,
    writes_memory: bool,
    writes_fields: bool,
    address: fn() -> usize,
}

macro_rules! table {
    (@writes reads) => { (false, false) };
    (@writes writes) => { (true, false) };
    (@writes writes_fields) => { (true, true) };
    ($($class:literal { $($effect:ident $name:literal $descriptor:literal => $function:expr,)* })*) => {
        &[$($(Entry {
            class: $class,
            name: $name,
            descriptor: $descriptor,
            writes_memory: table!(@writes $effect).0,
            writes_fields: table!(@writes $effect).1,
            address: || $function as *const () as usize,
        },)*)*]
    };
}

static TABLE: &[Entry] = table! {
    "java/lang/StringLatin1" {
        reads "equals" "([B[B)Z" => strings::equals,
        reads "compareTo" "([B[B)I" => strings::compare::<u8>,
        reads "hashCode" "([B)I" => strings::hash::<u8>,
        reads "indexOfChar" "([BIII)I" => strings::index_of_char::<u8>,
        reads "indexOf" "([BI[BII)I" => strings::index_of_latin1,
        writes "inflate" "([BI[CII)V" => strings::inflate_to_chars,
        writes "inflate" "([BI[BII)V" => strings::inflate_to_bytes,
    }
    "java/lang/StringUTF16" {
        reads "equals" "([B[B)Z" => strings::equals,
        reads "compareTo" "([B[B)I" => strings::compare::<u16>,
        reads "hashCode" "([B)I" => strings::hash::<u16>,
        reads "indexOfChar" "([BIII)I" => strings::index_of_char::<u16>,
        writes "compress" "([CI[BII)I" => strings::compress_chars,
        writes "compress" "([BI[BII)I" => strings::compress_bytes,
        writes "getChars" "([BII[CI)V" => strings::get_chars,
    }
    "java/lang/StringCoding" {
        reads "countPositives" "([BII)I" => strings::count_positives,
        reads "hasNegatives" "([BII)Z" => strings::has_negatives,
        writes "implEncodeISOArray" "([BI[BII)I" => strings::encode_bytes_as_latin1,
        writes "implEncodeAsciiArray" "([CI[BII)I" => strings::encode_chars_as_ascii,
    }
    "sun/nio/cs/ISO_8859_1$Encoder" {
        writes "implEncodeISOArray" "([CI[BII)I" => strings::encode_chars_as_latin1,
    }
    "jdk/internal/util/ArraysSupport" {
        reads "vectorizedMismatch" "(Ljava/lang/Object;JLjava/lang/Object;JII)I" => arrays::vectorized_mismatch,
    }
    "java/util/Arrays" {
        writes "fill" "([BB)V" => arrays::fill::<u8>,
        writes "fill" "([ZZ)V" => arrays::fill::<u8>,
        writes "fill" "([CC)V" => arrays::fill::<u16>,
        writes "fill" "([SS)V" => arrays::fill::<u16>,
        writes "fill" "([II)V" => arrays::fill::<u32>,
        writes "fill" "([JJ)V" => arrays::fill::<u64>,
        writes "fill" "([BIIB)V" => arrays::fill_range::<u8>,
        writes "fill" "([ZIIZ)V" => arrays::fill_range::<u8>,
        writes "fill" "([CIIC)V" => arrays::fill_range::<u16>,
        writes "fill" "([SIIS)V" => arrays::fill_range::<u16>,
        writes "fill" "([IIII)V" => arrays::fill_range::<u32>,
        writes "fill" "([JIIJ)V" => arrays::fill_range::<u64>,
        reads "hashCode" "([B)I" => arrays::hash::<i8>,
        reads "hashCode" "([C)I" => arrays::hash::<u16>,
        reads "hashCode" "([I)I" => arrays::hash::<i32>,
    }
    "java/math/BigInteger" {
        writes "implSquareToLen" "([II[II)[I" => integers::square,
        writes "implMontgomeryMultiply" "([I[I[IIJ[I)[I" => integers::montgomery_multiply,
        writes "implMontgomerySquare" "([I[IIJ[I)[I" => integers::montgomery_square,
    }
    "java/util/zip/CRC32" {
        reads "updateBytes0" "(I[BII)I" => digests::crc32,
        reads "update" "(II)I" => digests::crc32_of_byte,
    }
    "java/util/zip/CRC32C" {
        reads "updateBytes" "(I[BII)I" => digests::crc32c,
    }
    "sun/security/provider/SHA" {
        writes "implCompress0" "([BI)V" => digests::sha1,
    }
    "sun/security/provider/SHA2" {
        writes "implCompress0" "([BI)V" => digests::sha256,
    }
    "sun/security/provider/SHA5" {
        writes "implCompress0" "([BI)V" => digests::sha512,
    }
    "com/sun/crypto/provider/GHASH" {
        writes "processBlocks" "([BII[J[J)V" => digests::ghash,
    }
    "com/sun/crypto/provider/AESCrypt" {
        writes "implEncryptBlock" "([BI[BI)V" => ciphers::encrypt_block,
        writes "implDecryptBlock" "([BI[BI)V" => ciphers::decrypt_block,
    }
    "com/sun/crypto/provider/CipherBlockChaining" {
        writes "implEncrypt" "([BII[BI)I" => ciphers::encrypt_chained,
        writes "implDecrypt" "([BII[BI)I" => ciphers::decrypt_chained,
    }
    "com/sun/crypto/provider/CounterMode" {
        writes_fields "implCrypt" "([BII[BI)I" => ciphers::apply_counter,
    }
    "java/util/Base64$Encoder" {
        writes "encodeBlock" "([BII[BIZ)V" => base64::encode,
    }
    "java/util/Base64$Decoder" {
        writes "decodeBlock" "([BII[BIZZ)I" => base64::decode,
    }
    "java/util/zip/Adler32" {
        reads "updateBytes" "(I[BII)I" => digests::adler32,
    }
};

/// The routine that stands in for `method`, if any does.
pub(crate) fn of(method: &Method) -> Option<Routine> {
    let class = method.class();
    if !class.loader().is_boot() {
        return None;
    }
    let id = TABLE.iter().position(|entry| {
        entry.name.as_bytes() == method.name()
            && entry.class.as_bytes() == class.name()
            && entry.descriptor.as_bytes() == method.descriptor()
    })?;
    Some(Routine { id: id as u16, writes_memory: TABLE[id].writes_memory, writes_fields: TABLE[id].writes_fields })
}

pub(crate) fn address(helper: Helper) -> usize {
    match helper {
        Helper::FloatRemainder => calls::leaf(LeafCall::FloatRemainder),
        Helper::DoubleRemainder => calls::leaf(LeafCall::DoubleRemainder),
        Helper::CopyBytes => arrays::copy_bytes as *const () as usize,
        Helper::CopyReferences => arrays::copy_references as *const () as usize,
        Helper::Mismatch => arrays::mismatch as *const () as usize,
        Helper::Routine(routine) => (TABLE[usize::from(routine.id)].address)(),
    }
}
