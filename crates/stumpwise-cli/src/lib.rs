//! The stumpwise command line.
