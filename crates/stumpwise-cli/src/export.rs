//! `stumpwise export`: writes a model in another program's format.

use std::path::PathBuf;

use anyhow::Result;
use stumpwise_onnx::Precision;

use crate::input;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Export {
    /// The model file.
    model: PathBuf,
    /// Where to write the exported model.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format to write.
    #[arg(long, default_value = "onnx")]
    format: Format,
    /// The type of the graph's input, and of the numbers that it gives.
    #[arg(long, default_value = "float64")]
    dtype: Dtype,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Onnx,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dtype {
    Float32,
    Float64,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let mut file = Output::create(&self.output, &[&self.model])?;
        let model = input::load_model(&self.model)?;
        let precision = match self.dtype {
            Dtype::Float32 => Precision::Single,
            Dtype::Float64 => Precision::Double,
        };
        match self.format {
            Format::Onnx => file.write(&stumpwise_onnx::export(&model, precision)?)?,
        }
        file.finish()
    }
}
