//! A method's stable identity.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use bitflags::bitflags;
use merapi_classfile::{Attributes, Code, Kind, MethodAccess, MethodDescriptor, descriptor, mutf8};
use merapi_layout::class::VTABLE_OFFSET;
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::meta::{AtomicMeta, Meta};
use merapi_layout::method::MethodHead;

use super::{Body, BodyRef, Class, ClassRef, Name, starts_with_head};
use crate::hooks::{self, NativeBinding, NativeKind};
use crate::{JavaResult, Thread, known};

pub type MethodRef = Meta<Method>;

bitflags! {
    /// The JDK's annotations that the VM obeys. They count only in classes of the boot and platform loaders.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Annotations: u8 {
        const HIDDEN = 1;
        const FORCE_INLINE = 1 << 1;
        const DONT_INLINE = 1 << 2;
        const CALLER_SENSITIVE = 1 << 3;
        const COMPILED_LAMBDA_FORM = 1 << 4;
        const INTRINSIC_CANDIDATE = 1 << 5;
        const SCOPED = 1 << 6;
    }
}

const ANNOTATIONS_READ: u8 = 1 << 7;
const NO_VTABLE_INDEX: u32 = u32::MAX;
const DIRECT_BINDING: u64 = 1 << 63;

#[repr(C)]
pub struct Method {
    pub head: MethodHead,
    name: Name,
    descriptor: Name,
    native_binding: AtomicU64,
    pub(crate) attributes_offset: u32,
    vtable_index: u32,
    result: Kind,
    annotations: AtomicU8,
    pub(crate) overridden: AtomicBool,
}

starts_with_head!(Method, MethodHead);

impl Method {
    /// A method with no attributes, table slot or entries yet.
    #[inline]
    pub(crate) fn new(class: ClassRef, access: MethodAccess, name: &'static [u8], descriptor: &'static [u8]) -> Self {
        let mut parameters = MethodDescriptor::new(descriptor).parameters();
        let slots: u16 = parameters.by_ref().map(|parameter| Kind::of(parameter).slots()).sum();
        Self {
            head: MethodHead {
                entry: AtomicUsize::new(0),
                stack_entry: AtomicU32::new(0),
                entry_stub: AtomicU32::new(0),
                // SAFETY: a class starts with its head. The class itself may not be written yet.
                class: unsafe { class.cast() },
                body: AtomicMeta::default(),
                argument_slots: slots + u16::from(!access.is_static()),
                access: access.bits(),
                intrinsic: None,
            },
            name: Name::new(name),
            descriptor: Name::new(descriptor),
            native_binding: AtomicU64::new(0),
            attributes_offset: 0,
            vtable_index: NO_VTABLE_INDEX,
            result: Kind::of(parameters.return_type()),
            annotations: AtomicU8::new(0),
            overridden: AtomicBool::new(false),
        }
    }

    pub(crate) fn set_vtable_index(&mut self, index: Option<u32>) {
        self.vtable_index = index.unwrap_or(NO_VTABLE_INDEX);
    }

    #[inline]
    pub fn name(&self) -> &'static [u8] {
        self.name.get()
    }

    #[inline]
    pub fn descriptor(&self) -> &'static [u8] {
        self.descriptor.get()
    }

    #[inline]
    pub fn signature(&self) -> MethodDescriptor<'static> {
        MethodDescriptor::new(self.descriptor())
    }

    /// The kind of each argument, the receiver first.
    pub fn argument_kinds(&self) -> impl Iterator<Item = Kind> + Clone + use<> {
        (!self.is_static()).then_some(Kind::Reference).into_iter().chain(self.signature().parameter_kinds())
    }

    #[inline]
    pub fn result_kind(&self) -> Kind {
        self.result
    }

    #[inline]
    pub fn class(&self) -> ClassRef {
        Class::from_head(self.head.class)
    }

    #[inline]
    pub fn access(&self) -> MethodAccess {
        MethodAccess::from_bits_retain(self.head.access)
    }

    #[inline]
    pub fn is_static(&self) -> bool {
        self.access().is_static()
    }

    #[inline]
    pub fn is_constructor(&self) -> bool {
        self.name() == b"<init>"
    }

    #[inline]
    pub fn has_code(&self) -> bool {
        !self.access().intersects(MethodAccess::NATIVE | MethodAccess::ABSTRACT)
    }

    #[inline]
    pub fn intrinsic(&self) -> Option<Intrinsic> {
        self.head.intrinsic
    }

    /// Whether no subclass can ever override the method.
    pub fn is_statically_bound(&self) -> bool {
        self.access().intersects(MethodAccess::FINAL | MethodAccess::PRIVATE | MethodAccess::STATIC)
            || self.class().access().is_final()
            || self.is_constructor()
    }

    /// Whether some linked class overrides this method of a class.
    pub fn is_overridden(&self) -> bool {
        self.overridden.load(Ordering::Acquire)
    }

    #[inline]
    pub fn vtable_index(&self) -> Option<u32> {
        (self.vtable_index != NO_VTABLE_INDEX).then_some(self.vtable_index)
    }

    /// The offset of the method's slot from the start of a receiver's class.
    pub fn vtable_offset(&self) -> Option<u32> {
        self.vtable_index().map(|index| VTABLE_OFFSET + index * size_of::<MethodRef>() as u32)
    }

    /// The method's place among its class's declared methods. Those that the runtime makes have none.
    pub fn slot(&self) -> Option<usize> {
        let methods = self.class().methods;
        let slot = self.pointer().address().checked_sub(methods.address)? as usize / size_of::<Self>();
        (slot < methods.len()).then_some(slot)
    }

    pub fn attributes(&self) -> Attributes<'static> {
        self.class().version().method_attributes(self)
    }

    /// The `Code` attribute as the class file has it. What runs is [`Body::code`].
    pub fn declared_code(&self) -> Option<Code<'static>> {
        self.attributes().code(self.class().pool())
    }

    /// The current version of a method of a linked class that [has code](Self::has_code).
    #[inline]
    pub fn body(&self) -> BodyRef {
        self.existing_body().unwrap_or_else(|| Body::create(self))
    }

    #[inline]
    pub fn existing_body(&self) -> Option<BodyRef> {
        self.head.body.load().map(Body::from_head)
    }

    #[inline]
    pub fn annotations(&self) -> Annotations {
        let mut bits = self.annotations.load(Ordering::Relaxed);
        if bits == 0 {
            bits = self.read_annotations().bits() | ANNOTATIONS_READ;
            self.annotations.store(bits, Ordering::Relaxed);
        }
        Annotations::from_bits_truncate(bits)
    }

    #[cold]
    fn read_annotations(&self) -> Annotations {
        let class = self.class();
        let is_polymorphic_instance = self.access().is_native() && self.slot().is_none();
        let mut found =
            if class.is_hidden() || is_polymorphic_instance { Annotations::HIDDEN } else { Annotations::empty() };
        for name in self.attributes().annotation_types(class.pool()).filter(|_| class.loader().is_privileged()) {
            found |= match name {
                b"Ljdk/internal/vm/annotation/Hidden;" => Annotations::HIDDEN,
                b"Ljdk/internal/vm/annotation/ForceInline;" => Annotations::FORCE_INLINE,
                b"Ljdk/internal/vm/annotation/DontInline;" => Annotations::DONT_INLINE,
                b"Ljdk/internal/reflect/CallerSensitive;" => Annotations::CALLER_SENSITIVE,
                b"Ljava/lang/invoke/LambdaForm$Compiled;" => Annotations::COMPILED_LAMBDA_FORM,
                b"Ljdk/internal/vm/annotation/IntrinsicCandidate;" => Annotations::INTRINSIC_CANDIDATE,
                b"Ljdk/internal/misc/ScopedMemoryAccess$Scoped;" => Annotations::SCOPED,
                _ => Annotations::empty(),
            };
        }
        if self.needs_template_frame() {
            found.difference(Annotations::FORCE_INLINE) | Annotations::DONT_INLINE
        } else {
            found
        }
    }

    /// Whether a stack walk or unwinding reads the method's locals, so that it must be neither optimised nor inlined.
    pub fn needs_template_frame(&self) -> bool {
        self.name() == b"executePrivileged" && self.class().name() == b"java/security/AccessController"
            || self.existing_body().is_some_and(|body| body.monitor_counter().is_some())
    }

    /// Whether the method only passes calls on for reflection or a method handle, and so is nobody's caller.
    pub fn is_skipped_by_caller_walks(&self) -> bool {
        let class = self.class();
        self.annotations().contains(Annotations::COMPILED_LAMBDA_FORM)
            || self.name() == b"invoke" && known::REFLECT_METHOD.is(class)
            || self.name().starts_with(b"invoke") && known::METHOD_ACCESSOR.is_supertype_of(class)
    }

    /// Whether stack traces leave the method out.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.annotations().contains(Annotations::HIDDEN)
    }

    pub fn native_binding(&self) -> Option<NativeBinding> {
        let word = self.native_binding.load(Ordering::Acquire);
        let kind = if word & DIRECT_BINDING == 0 { NativeKind::Jni } else { NativeKind::Direct };
        (word != 0).then_some(NativeBinding { address: (word & !DIRECT_BINDING) as usize, kind })
    }

    /// Registers or unregisters a native method's function.
    pub fn set_native_binding(&self, binding: Option<NativeBinding>) {
        let word = binding.map_or(0, |NativeBinding { address, kind }| {
            address as u64 | if kind == NativeKind::Direct { DIRECT_BINDING } else { 0 }
        });
        let previous = self.native_binding.swap(word, Ordering::AcqRel);
        if previous != 0 && previous != word && self.class().is_linked() {
            hooks::executor().unbind_native(self.pointer());
        }
    }

    /// The native method's function, looked up now if none is registered.
    pub fn bind_native(&self, thread: &mut Thread) -> JavaResult<NativeBinding> {
        if let Some(binding) = self.native_binding() {
            return Ok(binding);
        }
        let binding = hooks::natives().look_up(thread, self.pointer())?;
        self.set_native_binding(Some(binding));
        Ok(binding)
    }

    /// The method as linkage errors name it: `void a.B.m(int)`.
    pub fn external_name(&self) -> String {
        descriptor::external_method(self.class().name(), self.name(), self.descriptor())
    }
}

/// The method as compilation logs name it: `a.B::m`.
impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", *self.class(), mutf8::to_string(self.name()))
    }
}
