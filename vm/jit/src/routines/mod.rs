//! Rust routines that optimised code calls in place of loops that it cannot make as fast.
//!
//! A routine that stands in for a library method takes that method's arguments, and checks them itself. It *refuses*,
//! with nothing changed, whatever the method would throw on: the method then runs. It may refuse anything else too.

mod arrays;
mod base64;
mod ciphers;
mod decimals;
mod digests;
mod integers;
mod search;
mod strings;

use std::marker::PhantomData;

use merapi_baseline::math;
use merapi_classfile::Kind;
use merapi_layout::call::LeafCall;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, ObjectRef, align_object_size};
use merapi_optimizer::ir::{Effect, Helper, Routine};
use merapi_runtime::{JavaThread, KnownField, Method, Object, Primitive, Reference, calls};

use self::digests::Address;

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
    fn raw_part(self, start: i32, length: i32) -> Option<*mut [T]> {
        let (all, start, length) = (self.elements()?, usize::try_from(start).ok()?, usize::try_from(length).ok()?);
        (start + length <= all.len())
            .then(|| std::ptr::slice_from_raw_parts_mut(all.cast::<T>().wrapping_add(start), length))
    }

    #[inline]
    pub fn part<'a>(self, start: i32, length: i32) -> Option<&'a [T]> {
        // SAFETY: as for `all`.
        self.raw_part(start, length).map(|elements| unsafe { &*elements })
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
        // SAFETY: as for `all`, and the caller's contract.
        self.raw_part(start, length).map(|elements| unsafe { &mut *elements })
    }

    /// A zeroed array of `kind`, which is `T`, unless that takes a collection.
    fn allocate(kind: Kind, length: i32) -> Option<Self> {
        assert_eq!(kind.size(), size_of::<T>());
        let size = align_object_size(ARRAY_BASE_OFFSET as usize + usize::try_from(length).ok()? * size_of::<T>());
        let array = merapi_runtime::gc::heap().allocate(&JavaThread::current()?.head.allocation, size)?;
        // SAFETY: the bytes are zero and this thread's, and compiled code would write the same two words.
        unsafe {
            (array as *mut u32).write(merapi_runtime::loading::arrays::primitive_array(kind).address());
            ((array + ARRAY_LENGTH_OFFSET as usize) as *mut i32).write(length);
            Some(Self::at(array))
        }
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

fn object(address: Option<ObjectRef>) -> Option<Object<'static>> {
    // SAFETY: compiled code passes a current address, and nothing collects during a routine.
    address.map(|address| unsafe { Object::new(address) })
}

/// The array in one of an object's fields.
fn array_in<T: Primitive>(receiver: Option<ObjectRef>, field: &KnownField<Reference>) -> Option<Array<T>> {
    let array = object(receiver)?.reference(field)?;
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

impl Answer for i64 {
    fn encode(answer: Option<Self>) -> i64 {
        answer.unwrap_or(REFUSED)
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

/// Defines routines, each by a function that gives its address. In a body, `?` refuses.
macro_rules! routine {
    ($($(#[$meta:meta])* fn $name:ident $(<$generic:ident: $bound:path>)? ($($argument:ident: $type:ty),*) -> $answer:ty $body:block)*) => {$(
        $(#[$meta])*
        pub(crate) fn $name $(<$generic: $bound>)? () -> usize {
            #[inline(always)]
            fn body $(<$generic: $bound>)? ($($argument: $type),*) -> Option<$answer> {
                Some($body)
            }
            extern "C" fn entry $(<$generic: $bound>)? ($($argument: $type),*) -> i64 {
                $crate::routines::Answer::encode(body $(::<$generic>)? ($($argument),*))
            }
            entry $(::<$generic>)? as *const () as usize
        }
    )*};
}
pub(crate) use routine;

routine! {
    fn pause() -> () {
        std::hint::spin_loop();
    }
}

struct Entry {
    class: &'static str,
    name: &'static str,
    descriptor: &'static str,
    effect: Effect,
    address: fn() -> usize,
}

macro_rules! table {
    ($($class:literal { $($effect:ident $name:literal $descriptor:literal => $function:expr,)* })*) => {
        &[$($(Entry {
            class: $class,
            name: $name,
            descriptor: $descriptor,
            effect: Effect::$effect,
            address: $function,
        },)*)*]
    };
}

static TABLE: &[Entry] = table! {
    "java/lang/Math" {
        Pure "sin" "(D)D" => || math::function_named(b"sin"),
        Pure "cos" "(D)D" => || math::function_named(b"cos"),
        Pure "tan" "(D)D" => || math::function_named(b"tan"),
        Pure "exp" "(D)D" => || math::function_named(b"exp"),
        Pure "log" "(D)D" => || math::function_named(b"log"),
        Pure "log10" "(D)D" => || math::function_named(b"log10"),
        Pure "pow" "(DD)D" => || math::function_named(b"pow"),
    }
    "java/lang/Thread" {
        WritesFields "onSpinWait" "()V" => pause,
    }
    "java/lang/StringLatin1" {
        Reads "equals" "([B[B)Z" => strings::equals,
        Reads "compareTo" "([B[B)I" => strings::compare::<u8>,
        Reads "hashCode" "([B)I" => strings::hash::<u8>,
        Reads "indexOfChar" "([BIII)I" => strings::index_of_char::<u8>,
        Reads "compareToUTF16" "([B[B)I" => strings::compare_with_utf16,
        Reads "indexOf" "([BI[BII)I" => strings::index_of::<u8, u8>,
        Reads "lastIndexOf" "([BII)I" => strings::last_index_of_byte,
        Writes "inflate" "([BI[CII)V" => strings::inflate_to_chars,
        Writes "inflate" "([BI[BII)V" => strings::inflate_to_bytes,
    }
    "java/lang/StringUTF16" {
        Reads "equals" "([B[B)Z" => strings::equals,
        Reads "compareTo" "([B[B)I" => strings::compare::<u16>,
        Reads "hashCode" "([B)I" => strings::hash::<u16>,
        Reads "indexOfChar" "([BIII)I" => strings::index_of_char::<u16>,
        Reads "indexOfUnsafe" "([BI[BII)I" => strings::index_of::<u16, u16>,
        Reads "indexOfLatin1Unsafe" "([BI[BII)I" => strings::index_of::<u16, u8>,
        Writes "toBytes" "([CII)[B" => strings::to_bytes,
        Writes "compress" "([CI[BII)I" => strings::compress_chars,
        Writes "compress" "([BI[BII)I" => strings::compress_bytes,
        Writes "getChars" "([BII[CI)V" => strings::get_chars,
    }
    "java/lang/StringCoding" {
        Reads "countPositives" "([BII)I" => strings::count_positives,
        Reads "hasNegatives" "([BII)Z" => strings::has_negatives,
        Writes "implEncodeISOArray" "([BI[BII)I" => strings::encode_bytes_as_latin1,
        Writes "implEncodeAsciiArray" "([CI[BII)I" => strings::encode_chars_as_ascii,
    }
    "sun/nio/cs/ISO_8859_1$Encoder" {
        Writes "implEncodeISOArray" "([CI[BII)I" => strings::encode_chars_as_latin1,
    }
    "jdk/internal/util/ArraysSupport" {
        Reads "vectorizedMismatch" "(Ljava/lang/Object;JLjava/lang/Object;JII)I" => arrays::vectorized_mismatch,
        Reads "vectorizedHashCode" "(Ljava/lang/Object;IIII)I" => arrays::vectorized_hash,
    }
    "java/util/DualPivotQuicksort" {
        Writes "sort" "(Ljava/util/DualPivotQuicksort$Sorter;[IIII)V" => arrays::sort::<i32>,
        Writes "sort" "(Ljava/util/DualPivotQuicksort$Sorter;[JIII)V" => arrays::sort::<i64>,
        Writes "sort" "(Ljava/util/DualPivotQuicksort$Sorter;[FIII)V" => arrays::sort::<f32>,
        Writes "sort" "(Ljava/util/DualPivotQuicksort$Sorter;[DIII)V" => arrays::sort::<f64>,
    }
    "java/util/Arrays" {
        Writes "fill" "([BB)V" => arrays::fill::<u8>,
        Writes "fill" "([ZZ)V" => arrays::fill::<u8>,
        Writes "fill" "([CC)V" => arrays::fill::<u16>,
        Writes "fill" "([SS)V" => arrays::fill::<u16>,
        Writes "fill" "([II)V" => arrays::fill::<u32>,
        Writes "fill" "([JJ)V" => arrays::fill::<u64>,
        Writes "fill" "([BIIB)V" => arrays::fill_range::<u8>,
        Writes "fill" "([ZIIZ)V" => arrays::fill_range::<u8>,
        Writes "fill" "([CIIC)V" => arrays::fill_range::<u16>,
        Writes "fill" "([SIIS)V" => arrays::fill_range::<u16>,
        Writes "fill" "([IIII)V" => arrays::fill_range::<u32>,
        Writes "fill" "([JIIJ)V" => arrays::fill_range::<u64>,
        Reads "hashCode" "([B)I" => arrays::hash::<i8>,
        Reads "hashCode" "([C)I" => arrays::hash::<u16>,
        Reads "hashCode" "([S)I" => arrays::hash::<i16>,
        Reads "hashCode" "([I)I" => arrays::hash::<i32>,
    }
    "java/math/BigInteger" {
        Writes "implMultiplyToLen" "([II[II[I)[I" => integers::multiply,
        Writes "shiftLeftImplWorker" "([I[IIII)V" => integers::shift_left,
        Writes "shiftRightImplWorker" "([I[IIII)V" => integers::shift_right,
        Writes "implSquareToLen" "([II[II)[I" => integers::square,
        Writes "implMontgomeryMultiply" "([I[I[IIJ[I)[I" => integers::montgomery_multiply,
        Writes "implMontgomerySquare" "([I[IIJ[I)[I" => integers::montgomery_square,
    }
    "java/util/zip/CRC32" {
        Reads "updateBytes0" "(I[BII)I" => digests::crc32::<Array<u8>>,
        Reads "updateByteBuffer0" "(IJII)I" => digests::crc32::<Address>,
        Reads "update" "(II)I" => digests::crc32_of_byte,
    }
    "java/util/zip/CRC32C" {
        Reads "updateBytes" "(I[BII)I" => digests::crc32c::<Array<u8>>,
        Reads "updateDirectByteBuffer" "(IJII)I" => digests::crc32c::<Address>,
    }
    "sun/security/provider/DigestBase" {
        Writes "implCompressMultiBlock0" "([BII)I" => digests::compress_many,
    }
    "sun/security/provider/MD5" {
        Writes "implCompress0" "([BI)V" => digests::compress_one,
    }
    "sun/security/provider/SHA" {
        Writes "implCompress0" "([BI)V" => digests::compress_one,
    }
    "sun/security/provider/SHA2" {
        Writes "implCompress0" "([BI)V" => digests::compress_one,
    }
    "sun/security/provider/SHA5" {
        Writes "implCompress0" "([BI)V" => digests::compress_one,
    }
    "com/sun/crypto/provider/GHASH" {
        Writes "processBlocks" "([BII[J[J)V" => digests::ghash,
    }
    "com/sun/crypto/provider/AESCrypt" {
        Writes "implEncryptBlock" "([BI[BI)V" => ciphers::encrypt_block,
        Writes "implDecryptBlock" "([BI[BI)V" => ciphers::decrypt_block,
    }
    "com/sun/crypto/provider/ElectronicCodeBook" {
        Writes "implECBEncrypt" "([BII[BI)I" => ciphers::encrypt_each,
        Writes "implECBDecrypt" "([BII[BI)I" => ciphers::decrypt_each,
    }
    "com/sun/crypto/provider/CipherBlockChaining" {
        Writes "implEncrypt" "([BII[BI)I" => ciphers::encrypt_chained,
        Writes "implDecrypt" "([BII[BI)I" => ciphers::decrypt_chained,
    }
    "com/sun/crypto/provider/CounterMode" {
        WritesFields "implCrypt" "([BII[BI)I" => ciphers::apply_counter,
    }
    "java/util/Base64$Encoder" {
        Writes "encodeBlock" "([BII[BIZ)V" => base64::encode,
    }
    "java/util/Base64$Decoder" {
        Writes "decodeBlock" "([BII[BIZZ)I" => base64::decode,
    }
    "java/util/zip/Adler32" {
        Reads "updateBytes" "(I[BII)I" => digests::adler32::<Array<u8>>,
        Reads "updateByteBuffer" "(IJII)I" => digests::adler32::<Address>,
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
    Some(Routine { id: id as u16, effect: TABLE[id].effect })
}

pub(crate) fn address(helper: Helper) -> usize {
    match helper {
        Helper::FloatRemainder => calls::leaf(LeafCall::FloatRemainder),
        Helper::DoubleRemainder => calls::leaf(LeafCall::DoubleRemainder),
        Helper::CopyBytes => libc::memmove as *const () as usize,
        Helper::CopyReferences => arrays::copy_references as *const () as usize,
        Helper::DecimalLength => decimals::length as *const () as usize,
        Helper::WriteDecimal => decimals::write as *const () as usize,
        Helper::Mismatch => arrays::mismatch(),
        Helper::Routine(routine) => (TABLE[usize::from(routine.id)].address)(),
    }
}
