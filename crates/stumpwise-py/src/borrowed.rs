//! Values that point into memory which something else owns.

use std::any::Any;

use numpy::ndarray::{ArrayView, Dimension};
use numpy::{Element, PyArray, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::{Result, value_error};

/// A value whose `'static` stands for "as long as its owner, which is kept here".
///
/// The value must never be moved or cloned out. The `table`, `column` and `dataset` accessors
/// shorten its lifetime to that of the borrow, which rules this out.
pub struct Borrowed<T> {
    // Declared first, so that it is dropped first.
    pub value: T,
    _owner: Box<dyn Any + Send + Sync>,
}

impl<T> Borrowed<T> {
    /// Keeps `owner` alive for as long as `value`.
    pub fn new(value: T, owner: impl Any + Send + Sync) -> Self {
        Self { value, _owner: Box::new(owner) }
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
