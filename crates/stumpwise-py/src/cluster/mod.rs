//! The back end for a Dask cluster. Python carries the bytes of steps and replies, and reads none of them.

mod driver;
mod fingerprint;
mod worker;

pub use driver::fit_on_cluster;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stumpwise::{Error, Result};
pub use worker::PyShard;

/// MessagePack has NaN and runs of bytes, and takes the untagged labels.
fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(message).map_err(unreadable)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(unreadable)
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Backend(format!("a message between the driver and a worker is unreadable: {error}"))
}
