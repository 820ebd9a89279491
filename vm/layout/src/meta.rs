//! 32-bit pointers to metadata.
//!
//! Metadata lives until its class is unloaded, which happens only at a safepoint and only when no object, frame or
//! handle reaches the class. Whoever keeps a [`Meta`] across a safepoint in some other way must keep the class's
//! mirror reachable, or drop the pointer when told of the unloading.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};

/// A pointer to metadata below 2 GiB. `Option<Meta<T>>` is a `u32` in which zero is `None`.
#[repr(transparent)]
pub struct Meta<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Meta<T> {
    /// # Safety
    /// `address` is zero or the address of a live `T` in one of the metadata regions.
    #[inline]
    pub unsafe fn from_address(address: u32) -> Option<Self> {
        NonZeroU32::new(address).map(|address| Self(address, PhantomData))
    }

    #[inline]
    pub fn address(self) -> u32 {
        self.0.get()
    }

    /// The metadata, for as long as its class stays loaded.
    #[inline]
    pub fn get(self) -> &'static T {
        // SAFETY: the constructor's contract, and the module's rule on unloading.
        unsafe { &*(self.0.get() as usize as *const T) }
    }

    /// # Safety
    /// The same address also holds a `U`, as a structure holds its head.
    #[inline]
    pub unsafe fn cast<U>(self) -> Meta<U> {
        Meta(self.0, PhantomData)
    }
}

impl<T: 'static> Deref for Meta<T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        self.get()
    }
}

impl<T> Clone for Meta<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Meta<T> {}

impl<T> PartialEq for Meta<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Meta<T> {}

impl<T> Hash for Meta<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Meta<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An optional [`Meta`] that threads publish to each other.
#[repr(transparent)]
pub struct AtomicMeta<T>(AtomicU32, PhantomData<fn() -> T>);

impl<T> AtomicMeta<T> {
    pub const fn none() -> Self {
        Self(AtomicU32::new(0), PhantomData)
    }

    pub fn new(value: Option<Meta<T>>) -> Self {
        Self(AtomicU32::new(value.map_or(0, Meta::address)), PhantomData)
    }

    #[inline]
    pub fn load(&self) -> Option<Meta<T>> {
        // SAFETY: only addresses of `Meta<T>` are ever stored.
        unsafe { Meta::from_address(self.0.load(Ordering::Acquire)) }
    }

    #[inline]
    pub fn store(&self, value: Option<Meta<T>>) {
        self.0.store(value.map_or(0, Meta::address), Ordering::Release);
    }

    /// Stores `value` unless another thread got there first, and returns the winner.
    pub fn publish(&self, value: Meta<T>) -> Meta<T> {
        match self.0.compare_exchange(0, value.address(), Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => value,
            Err(_) => self.load().unwrap_or(value),
        }
    }
}

impl<T> Default for AtomicMeta<T> {
    fn default() -> Self {
        Self::new(None)
    }
}

/// A slice of metadata below 2 GiB.
#[repr(C)]
pub struct MetaSlice<T> {
    pub address: u32,
    pub len: u32,
    element: PhantomData<fn() -> T>,
}

impl<T: 'static> MetaSlice<T> {
    pub const EMPTY: Self = Self { address: align_of::<T>() as u32, len: 0, element: PhantomData };

    /// # Safety
    /// `address` is aligned and starts `len` live values in one of the metadata regions.
    pub unsafe fn from_raw_parts(address: u32, len: u32) -> Self {
        Self { address, len, element: PhantomData }
    }

    /// The values, for as long as their class stays loaded.
    #[inline]
    pub fn get(self) -> &'static [T] {
        // SAFETY: the constructor's contract, and the module's rule on unloading.
        unsafe { std::slice::from_raw_parts(self.address as usize as *const T, self.len as usize) }
    }

    /// A pointer to one element.
    #[inline]
    pub fn at(self, index: usize) -> Meta<T> {
        let address = std::ptr::from_ref(&self.get()[index]) as usize as u32;
        // SAFETY: the element is live metadata, so its address is not zero.
        unsafe { Meta::from_address(address).unwrap_unchecked() }
    }

    pub fn pointers(self) -> impl DoubleEndedIterator<Item = Meta<T>> + ExactSizeIterator {
        (0..self.len as usize).map(move |index| self.at(index))
    }
}

impl<T: 'static> Deref for MetaSlice<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        self.get()
    }
}

impl<T> Clone for MetaSlice<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MetaSlice<T> {}
