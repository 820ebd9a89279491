//! The library's classes and fields that the VM uses, each found on first use so that boot pays only for its own.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, Ordering};

use merapi_layout::meta::AtomicMeta;

use crate::handle::{Offset, Reference};
use crate::{Class, ClassRef, JavaResult, Loader, Thread, linking, loading};

/// A class of the boot loader.
pub struct KnownClass {
    name: &'static str,
    class: AtomicMeta<Class>,
}

impl KnownClass {
    pub const fn new(name: &'static str) -> Self {
        Self { name, class: AtomicMeta::none() }
    }

    #[inline]
    pub fn loaded(&self) -> Option<ClassRef> {
        self.class.load().or_else(|| {
            let class = Loader::boot().find_loaded(self.name.as_bytes());
            class.map(|class| self.class.publish(class))
        })
    }

    /// A class that boot has loaded, or of which there is an instance.
    #[inline]
    pub fn get(&self) -> ClassRef {
        self.loaded().unwrap_or_else(|| panic!("{} is not loaded", self.name))
    }

    #[inline]
    pub fn load(&self, thread: &mut Thread) -> JavaResult<ClassRef> {
        self.loaded().map_or_else(|| loading::load(thread, Loader::boot(), self.name.as_bytes()), Ok)
    }

    #[inline]
    pub fn initialized(&self, thread: &mut Thread) -> JavaResult<ClassRef> {
        let class = self.load(thread)?;
        linking::initialize(thread, class)?;
        Ok(class)
    }

    /// Whether `class` is this class or a subtype of it.
    #[inline]
    pub fn is_supertype_of(&self, class: ClassRef) -> bool {
        self.loaded().is_some_and(|known| class.is_subtype_of(known))
    }

    #[inline]
    pub fn is(&self, class: ClassRef) -> bool {
        self.loaded() == Some(class)
    }
}

/// A field, of a primitive type `T` or a [`Reference`], that a loaded boot class declares. A reference to it converts
/// to an [`Offset`]: in an instance, or for a static field in the class's mirror.
pub struct KnownField<T> {
    class: &'static KnownClass,
    name: &'static str,
    offset: AtomicU32,
    value: PhantomData<fn() -> T>,
}

impl<T> KnownField<T> {
    pub const fn new(class: &'static KnownClass, name: &'static str) -> Self {
        Self { class, name, offset: AtomicU32::new(0), value: PhantomData }
    }

    #[inline]
    pub fn offset(&self) -> u32 {
        match self.offset.load(Ordering::Relaxed) {
            0 => self.find(),
            offset => offset,
        }
    }

    #[cold]
    fn find(&self) -> u32 {
        let fields = self.class.get().fields().get();
        let field = fields.iter().find(|field| field.name() == self.name.as_bytes());
        let field =
            field.filter(|field| size_of::<T>() == if field.kind().is_reference() { 0 } else { field.kind().size() });
        let Some(field) = field else {
            crate::fatal(&format!("this JDK's {} lacks the expected field {}", self.class.name, self.name))
        };
        self.offset.store(field.offset(), Ordering::Relaxed);
        field.offset()
    }
}

impl<T> From<&KnownField<T>> for Offset<T> {
    #[inline]
    fn from(field: &KnownField<T>) -> Self {
        // SAFETY: `find` checked the field's type.
        unsafe { Offset::new(field.offset()) }
    }
}

/// Declares boot classes and their fields as statics:
///
/// ```text
/// known! { pub BUFFER = "java/nio/Buffer" { ADDRESS: i64 = "address", SEGMENT: Reference = "segment" } }
/// ```
#[macro_export]
macro_rules! known {
    ($($visibility:vis $class:ident = $class_name:literal { $($field:ident: $type:ty = $name:literal),* $(,)? })*) => {$(
        $visibility static $class: $crate::KnownClass = $crate::KnownClass::new($class_name);
        $($visibility static $field: $crate::KnownField<$type> = $crate::KnownField::new(&$class, $name);)*
    )*};
}

known! {
    pub OBJECT = "java/lang/Object" {}
    pub CLONEABLE = "java/lang/Cloneable" {}
    pub SERIALIZABLE = "java/io/Serializable" {}
    pub CLASS = "java/lang/Class" {
        CLASS_LOADER_OF_CLASS: Reference = "classLoader",
        CLASS_MODULE: Reference = "module",
        CLASS_COMPONENT_TYPE: Reference = "componentType",
        CLASS_DATA: Reference = "classData",
        CLASS_MODIFIERS: u16 = "modifiers",
        CLASS_IS_PRIMITIVE: u8 = "primitive",
        CLASS_PROTECTION_DOMAIN: Reference = "protectionDomain",
    }
    pub STRING = "java/lang/String" { STRING_VALUE: Reference = "value", STRING_CODER: u8 = "coder" }
    pub SYSTEM = "java/lang/System" { SYSTEM_SECURITY: Reference = "security" }
    pub CLASS_LOADER = "java/lang/ClassLoader" {
        LOADER_PARENT: Reference = "parent",
        LOADER_NAME: Reference = "name",
        LOADER_NAME_AND_ID: Reference = "nameAndId",
        LOADER_UNNAMED_MODULE: Reference = "unnamedModule",
        LOADER_PARALLEL_LOCK_MAP: Reference = "parallelLockMap",
    }
    pub MODULE = "java/lang/Module" { MODULE_LOADER: Reference = "loader", MODULE_NAME: Reference = "name" }
    pub THREAD = "java/lang/Thread" {
        THREAD_NAME: Reference = "name",
        THREAD_ID: i64 = "tid",
        THREAD_EETOP: u64 = "eetop",
        THREAD_INTERRUPTED: u8 = "interrupted",
        THREAD_PARK_BLOCKER: Reference = "parkBlocker",
    }
    pub THREAD_GROUP_CLASS = "java/lang/ThreadGroup" { THREAD_GROUP_PARENT: Reference = "parent" }
    pub THROWABLE = "java/lang/Throwable" {
        THROWABLE_BACKTRACE: Reference = "backtrace",
        THROWABLE_DEPTH: i32 = "depth",
        THROWABLE_MESSAGE: Reference = "detailMessage",
        THROWABLE_CAUSE: Reference = "cause",
        THROWABLE_STACK_TRACE: Reference = "stackTrace",
    }
    pub REFERENCE = "java/lang/ref/Reference" {
        REFERENT: Reference = "referent",
        REFERENCE_NEXT: Reference = "next",
        REFERENCE_DISCOVERED: Reference = "discovered",
    }
    pub SOFT_REFERENCE = "java/lang/ref/SoftReference" {
        SOFT_REFERENCE_TIMESTAMP: i64 = "timestamp",
        SOFT_REFERENCE_CLOCK: i64 = "clock",
    }
    pub REFLECT_METHOD = "java/lang/reflect/Method" {}
    pub METHOD_ACCESSOR = "jdk/internal/reflect/MethodAccessorImpl" {}
    pub MODULES = "jdk/internal/module/Modules" {}
    pub FINALIZER = "java/lang/ref/Finalizer" {}
    pub METHOD_HANDLE = "java/lang/invoke/MethodHandle" {
        METHOD_HANDLE_FORM: Reference = "form",
        METHOD_HANDLE_TYPE: Reference = "type",
    }
    pub VAR_HANDLE = "java/lang/invoke/VarHandle" {}
    pub LAMBDA_FORM = "java/lang/invoke/LambdaForm" { LAMBDA_FORM_ENTRY: Reference = "vmentry" }
    pub MEMBER_NAME = "java/lang/invoke/MemberName" {}
    pub METHOD_HANDLE_NATIVES = "java/lang/invoke/MethodHandleNatives" {}
    pub CALL_SITE = "java/lang/invoke/CallSite" { CALL_SITE_TARGET: Reference = "target" }
}

/// The fields that the VM adds at the start of a few classes, unseen by reflection.
pub mod hidden {
    use merapi_layout::class::mirror;

    use crate::handle::{Offset, Reference};

    macro_rules! hidden_fields {
        ($($(#[$doc:meta])* $name:ident: $type:ty = $offset:expr;)*) => {$(
            $(#[$doc])*
            // SAFETY: `of` makes class layout leave room for it.
            pub const $name: Offset<$type> = unsafe { Offset::new($offset) };
        )*};
    }

    hidden_fields! {
        MIRROR_CLASS: u32 = mirror::CLASS_OFFSET;
        MIRROR_SIZE: u32 = mirror::SIZE_OFFSET;
        MIRROR_STATIC_REFERENCES: u32 = mirror::STATIC_REFERENCES_OFFSET;
        MIRROR_PROTECTION_DOMAIN: Reference = mirror::HIDDEN_FIELDS_END;
        MIRROR_SIGNERS: Reference = mirror::HIDDEN_FIELDS_END + 4;
        /// The address of the `Loader`.
        LOADER_DATA: u64 = 8;
        /// A list of what must live as long as the loader.
        LOADER_RETAINED: Reference = 16;
        /// The address of the `Module`.
        MODULE_DATA: u64 = 8;
        /// A resolved member's `Link`.
        MEMBER_NAME_LINK: u64 = 8;
        /// The address of a resolved member's method or field.
        MEMBER_NAME_MEMBER: u32 = 16;
        /// A yielded continuation's frames, and what it waits for.
        CHUNK_WORDS: Reference = 8;
        CHUNK_REFERENCES: Reference = 12;
        CHUNK_MONITOR: Reference = 16;
        CHUNK_WAIT: u32 = 20;
        /// How many monitor entries it had made, and how many bytes of stack its frames need.
        CHUNK_LOCK_COUNT: u32 = 24;
        CHUNK_STACK_SIZE: u32 = 28;
        THREAD_SCOPED_VALUE_CACHE: Reference = merapi_layout::thread::SCOPED_VALUE_CACHE_OFFSET;
        /// The address of the method that a `ResolvedMethodName` stands for.
        RESOLVED_METHOD: u32 = 8;
    }

    /// Where a boot class's hidden fields end, and which of them are references.
    pub(crate) fn of(class: &[u8]) -> Option<(u32, Vec<Offset<Reference>>)> {
        Some(match class {
            b"java/lang/Class" => (MIRROR_SIGNERS.get() + 4, vec![MIRROR_PROTECTION_DOMAIN, MIRROR_SIGNERS]),
            b"java/lang/ClassLoader" => (LOADER_RETAINED.get() + 4, vec![LOADER_RETAINED]),
            b"java/lang/Module" => (MODULE_DATA.get() + 8, vec![]),
            b"java/lang/invoke/MemberName" => (MEMBER_NAME_MEMBER.get() + 4, vec![]),
            b"jdk/internal/vm/StackChunk" => {
                (CHUNK_STACK_SIZE.get() + 4, vec![CHUNK_WORDS, CHUNK_REFERENCES, CHUNK_MONITOR])
            }
            b"java/lang/Thread" => (THREAD_SCOPED_VALUE_CACHE.get() + 4, vec![THREAD_SCOPED_VALUE_CACHE]),
            b"java/lang/invoke/ResolvedMethodName" => (RESOLVED_METHOD.get() + 4, vec![]),
            _ => return None,
        })
    }
}
