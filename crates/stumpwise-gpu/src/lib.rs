//! The CUDA back end of stumpwise.
