//! How Rust holds and reads objects.
//!
//! A [`Handle`] survives collections. An [`Object`] is a bare address that borrows the thread, so the compiler
//! rejects its use after any call that might collect.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use merapi_heap::barrier;
use merapi_heap::roots::{self, Owner};
use merapi_layout::class::Shape;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, ObjectRef, REFERENCE_SIZE, RootSlot};

use crate::{Class, ClassRef, Thread};

/// A type of which any bits in a field or array element are a value. A `boolean` is a `u8`.
pub trait Primitive: Copy + Default + 'static {}

impl Primitive for u8 {}
impl Primitive for i8 {}
impl Primitive for u16 {}
impl Primitive for i16 {}
impl Primitive for u32 {}
impl Primitive for i32 {}
impl Primitive for u64 {}
impl Primitive for i64 {}
impl Primitive for f32 {}
impl Primitive for f64 {}

/// The type of an [`Offset`] at which a reference lies.
pub enum Reference {}

/// Where objects of some class keep a `T`. Using it on an object of another class is a bug in the VM.
pub struct Offset<T>(u32, PhantomData<fn() -> T>);

impl<T> Offset<T> {
    /// # Safety
    /// Every object that this is used on has a `T` there.
    #[inline]
    pub const unsafe fn new(offset: u32) -> Self {
        Self(offset, PhantomData)
    }

    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl<T> Clone for Offset<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Offset<T> {}

/// An object, for as long as nothing can collect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object<'t>(ObjectRef, PhantomData<&'t Thread>);

impl<'t> Object<'t> {
    /// # Safety
    /// `raw` is current, and no collection happens during `'t`.
    #[inline]
    pub unsafe fn new(raw: ObjectRef) -> Self {
        Self(raw, PhantomData)
    }

    #[inline]
    pub fn raw(self) -> ObjectRef {
        self.0
    }

    #[inline]
    pub fn class(self) -> ClassRef {
        Class::from_head(self.0.class())
    }

    #[inline]
    fn place<T>(self, offset: u32) -> *mut T {
        (self.0.address() + offset as usize) as *mut T
    }

    /// A load with at least acquire ordering on x86-64, and never torn.
    #[inline]
    pub fn read<T: Primitive>(self, offset: impl Into<Offset<T>>) -> T {
        // SAFETY: the offset's contract.
        unsafe { self.place::<T>(offset.into().0).read_volatile() }
    }

    #[inline]
    pub fn write<T: Primitive>(self, offset: impl Into<Offset<T>>, value: T) {
        // SAFETY: the offset's contract.
        unsafe { self.place::<T>(offset.into().0).write_volatile(value) }
    }

    #[inline]
    pub fn field(self, offset: impl Into<Offset<Reference>>) -> ReferenceField<'t> {
        // SAFETY: the offset's contract.
        ReferenceField(unsafe { barrier::Field::new(self.0, offset.into().0 as usize) }, PhantomData)
    }

    #[inline]
    pub fn reference(self, offset: impl Into<Offset<Reference>>) -> Option<Object<'t>> {
        self.field(offset).load()
    }

    /// The length of an array.
    #[inline]
    pub fn length(self) -> usize {
        debug_assert!(self.class().is_array());
        // SAFETY: every array has its length there, and no object is smaller than that.
        unsafe { self.place::<u32>(ARRAY_LENGTH_OFFSET).read() as usize }
    }

    /// An element of an array of references. Storing to it checks no type.
    #[inline]
    pub fn element(self, index: usize) -> ReferenceField<'t> {
        assert!(self.0.class().shape == Shape::ReferenceArray && index < self.length());
        let offset = ARRAY_BASE_OFFSET as usize + index * REFERENCE_SIZE as usize;
        // SAFETY: just checked.
        ReferenceField(unsafe { barrier::Field::new(self.0, offset) }, PhantomData)
    }

    /// The elements of an array of primitives of `T`'s size. Other threads may be writing them.
    #[inline]
    pub fn elements_pointer<T: Primitive>(self) -> *mut [T] {
        let class = self.0.class();
        assert!(class.shape == Shape::PrimitiveArray && 1 << class.element_shift == size_of::<T>());
        std::ptr::slice_from_raw_parts_mut(self.place(ARRAY_BASE_OFFSET), self.length())
    }

    #[inline]
    pub fn elements<T: Primitive>(self) -> &'t [T] {
        // SAFETY: the array stays in place during `'t`, and a racing write can only change which values are seen.
        unsafe { &*self.elements_pointer() }
    }

    /// Copies `values` into an array of primitives, from index `start` on.
    #[inline]
    pub fn write_elements<T: Primitive>(self, start: usize, values: &[T]) {
        let elements = self.elements_pointer::<T>();
        assert!(start <= elements.len() && values.len() <= elements.len() - start);
        // SAFETY: the range was just checked, and the copy allows overlap.
        unsafe { std::ptr::copy(values.as_ptr(), elements.cast::<T>().add(start), values.len()) }
    }
}

/// A field or array element that holds a reference.
#[derive(Clone, Copy)]
pub struct ReferenceField<'t>(barrier::Field, PhantomData<&'t Thread>);

impl<'t> ReferenceField<'t> {
    #[inline]
    pub fn raw(self) -> barrier::Field {
        self.0
    }

    #[inline]
    pub fn load(self) -> Option<Object<'t>> {
        self.0.load(Ordering::Acquire).map(|raw| Object(raw, PhantomData))
    }

    #[inline]
    pub fn store(self, value: Option<Object<'_>>) {
        self.0.store(value.map(Object::raw), Ordering::Release);
    }
}

/// A local reference: a word of the current thread's handle stack that holds an object, never null. It lasts until
/// the enclosing [`Thread::scope`], runtime call or native method ends. `Option<Handle>` is a JNI `jobject`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Handle(NonNull<ObjectRef>);

impl Handle {
    /// # Safety
    /// `slot` holds an object, which the collector keeps current for as long as the handle is used.
    #[inline]
    pub unsafe fn from_slot(slot: NonNull<ObjectRef>) -> Self {
        Self(slot)
    }

    #[inline]
    pub fn slot(self) -> NonNull<ObjectRef> {
        self.0
    }

    /// The object's address right now.
    #[inline]
    pub fn raw(self) -> ObjectRef {
        // SAFETY: the constructor's contract. Volatile, since a collection on another thread changes the word.
        unsafe { self.0.read_volatile() }
    }

    #[inline]
    pub fn get(self, _thread: &Thread) -> Object<'_> {
        Object(self.raw(), PhantomData)
    }

    /// For the accessors below, none of which lets the address out.
    #[inline]
    fn now<'t>(self) -> Object<'t> {
        Object(self.raw(), PhantomData)
    }

    #[inline]
    pub fn class(self) -> ClassRef {
        self.now().class()
    }

    #[inline]
    pub fn is_instance_of(self, class: ClassRef) -> bool {
        self.class().is_subtype_of(class)
    }

    #[inline]
    pub fn is_same(self, other: Handle) -> bool {
        self.raw() == other.raw()
    }

    #[inline]
    pub fn read<T: Primitive>(self, offset: impl Into<Offset<T>>) -> T {
        self.now().read(offset)
    }

    #[inline]
    pub fn write<T: Primitive>(self, offset: impl Into<Offset<T>>, value: T) {
        self.now().write(offset, value);
    }

    #[inline]
    pub fn reference(self, thread: &Thread, offset: impl Into<Offset<Reference>>) -> Option<Handle> {
        self.now().reference(offset).map(|object| thread.handle(object))
    }

    #[inline]
    pub fn set_reference(self, offset: impl Into<Offset<Reference>>, value: impl Into<Option<Handle>>) {
        self.now().field(offset).store(value.into().map(Self::now));
    }

    #[inline]
    pub fn length(self) -> usize {
        self.now().length()
    }

    #[inline]
    pub fn element(self, thread: &Thread, index: usize) -> Option<Handle> {
        self.now().element(index).load().map(|object| thread.handle(object))
    }

    /// Stores into an array of references, with no type check.
    #[inline]
    pub fn set_element(self, index: usize, value: impl Into<Option<Handle>>) {
        self.now().element(index).store(value.into().map(Self::now));
    }
}

/// Keeps an object alive for any thread, until it is dropped. Only a running thread may drop one.
pub struct GlobalHandle(RootSlot);

impl GlobalHandle {
    pub fn new(object: Handle) -> Self {
        Self(roots::add(Owner::Strong, Some(object.raw())))
    }

    /// The object's address right now.
    pub fn raw(&self) -> ObjectRef {
        self.0.object().expect("the root is strong")
    }

    /// The word that has the object's address, for generated code to read.
    pub fn slot(&self) -> RootSlot {
        self.0
    }

    pub fn local(&self, thread: &Thread) -> Handle {
        thread.load_root(self.0).expect("the root is strong")
    }
}

impl Drop for GlobalHandle {
    fn drop(&mut self) {
        roots::free(self.0);
    }
}
