//! The Python bindings of stumpwise.
