//! Values that point into memory which something else owns.

use std::any::Any;
use std::sync::Mutex;

use numpy::ndarray::{ArrayView, Dimension};
use numpy::{Element, PyArray, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use stumpwise::{Column, CpuBackend, Dataset, Staged, Table};

use crate::errors::{Result, value_error};

/// A type with a lifetime, named by its `'static` form.
pub trait Borrows {
    /// The same type with another lifetime.
    type For<'a>;
}

/// A type whose lifetime can shrink behind a shared reference. The compiler checks that claim in
/// [`Covariant::shorten`].
pub trait Covariant: Borrows {
    fn shorten<'a>(value: &'a Self::For<'static>) -> &'a Self::For<'a>;
}

macro_rules! covariant {
    ($($name:ident),+) => {$(
        impl Borrows for $name<'static> {
            type For<'a> = $name<'a>;
        }

        impl Covariant for $name<'static> {
            fn shorten<'a>(value: &'a $name<'static>) -> &'a $name<'a> {
                value
            }
        }
    )+};
}
covariant!(Column, Table, Dataset);

impl Borrows for Staged<'static> {
    type For<'a> = Staged<'a>;
}

impl Borrows for Mutex<Vec<CpuBackend<'static>>> {
    type For<'a> = Mutex<Vec<CpuBackend<'a>>>;
}

/// A value together with the owner of the memory that it points into.
///
/// Inside, the value's lifetime is a false `'static`. No method lets that lifetime out, so safe
/// code cannot keep any part of the value after the owner is gone.
pub struct Borrowed<T: Borrows> {
    // Declared first, so that it is dropped first.
    value: T::For<'static>,
    _owner: Box<dyn Any + Send + Sync>,
}

impl<T: Borrows> Borrowed<T> {
    /// Keeps `owner` alive for as long as `value`.
    pub fn new(value: T::For<'static>, owner: impl Any + Send + Sync) -> Self {
        Self { value, _owner: Box::new(owner) }
    }

    /// The value, for as long as this object is borrowed.
    pub fn get(&self) -> &T::For<'_>
    where
        T: Covariant,
    {
        T::shorten(&self.value)
    }

    /// Lets `change` work on the value. Since it has to accept any lifetime, it can neither take
    /// a reference out nor put a shorter one in.
    pub fn with_mut<R>(&mut self, change: impl for<'a> FnOnce(&mut T::For<'a>) -> R) -> R {
        change(&mut self.value)
    }
}

/// Frees a reference from its lifetime.
///
/// # Safety
/// Whatever is made from the result must end up in a [`Borrowed`] whose owner keeps `value`
/// alive, in place and unchanged.
pub unsafe fn extend<T: ?Sized>(value: &T) -> &'static T {
    // SAFETY: the caller's promise.
    unsafe { &*std::ptr::from_ref(value) }
}

/// An array's cells, in place.
///
/// # Safety
/// Whatever is made from the result must end up in a [`Borrowed`] that owns `array`. Python may
/// still write to the cells, so the core never indexes by them unchecked.
pub unsafe fn cells_of<T: Element, D: Dimension>(
    array: &Bound<PyArray<T, D>>,
) -> Result<ArrayView<'static, T, D>> {
    if !array.is_aligned() {
        return Err(value_error("the array is not aligned"));
    }
    // SAFETY: the cells are aligned, and the caller keeps them alive.
    Ok(unsafe { array.as_raw_array().deref_into_view() })
}
