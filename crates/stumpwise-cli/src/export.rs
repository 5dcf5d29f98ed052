//! `stumpwise export`: writes a model in another program's format.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use stumpwise_export::{Dialect, lightgbm_warning, to_c, to_lightgbm, to_sql};
use stumpwise_onnx::Precision;

use crate::output::{self, Output};
use crate::scorecard::ScorecardFlags;
use crate::{UsageError, input};

#[derive(clap::Args)]
pub struct Export {
    /// The model file.
    model: PathBuf,
    /// Where to write the exported model.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format to write. The default is sql, c or scorecard for a FILE that ends in .sql, .h or
    /// .csv, and otherwise onnx.
    #[arg(long)]
    format: Option<Format>,
    /// For onnx: the type of the numbers that the graph takes and gives [default: float64].
    #[arg(long)]
    dtype: Option<Dtype>,
    /// For sql: the table to select from, or SCHEMA.TABLE.
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// For sql: the database [default: duckdb].
    #[arg(long, value_parser = PossibleValuesParser::new(Dialect::NAMES).try_map(|name| name.parse::<Dialect>()))]
    dialect: Option<Dialect>,
    /// For sql: a column to select beside the predictions. May be repeated.
    #[arg(long, value_name = "COLUMN")]
    id: Vec<String>,
    /// For c: the start of every name in the header [default: stumpwise].
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    #[command(flatten)]
    scorecard: ScorecardFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Onnx,
    Sql,
    C,
    Lightgbm,
    Scorecard,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dtype {
    Float32,
    Float64,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let format = self.format()?;
        let inputs = [&[&*self.model], self.scorecard.data.as_deref().as_slice()].concat();
        input::check_one_stdin(&inputs)?;
        let mut file = Output::create(&self.output, &inputs)?;
        let model = input::load_model(&self.model)?;
        let bytes = match (format, &self.table) {
            (Format::Onnx, _) => match self.dtype {
                Some(Dtype::Float32) => stumpwise_onnx::export(&model, Precision::Single)?,
                Some(Dtype::Float64) | None => stumpwise_onnx::export(&model, Precision::Double)?,
            },
            (Format::Sql, Some(table)) => {
                to_sql(&model, table, self.dialect.unwrap_or_default(), &self.id)?.into()
            }
            (Format::Sql, None) => bail!(UsageError("--format sql needs --table".into())),
            (Format::C, _) => to_c(&model, self.prefix.as_deref().unwrap_or("stumpwise"))?.into(),
            (Format::Lightgbm, _) => {
                output::warn(lightgbm_warning(&model).map(String::from).as_slice());
                to_lightgbm(&model)?.into()
            }
            (Format::Scorecard, _) => self.scorecard.to_csv(&model)?,
        };
        file.write(&bytes)?;
        file.finish()
    }

    /// The format, provided that no flag is for another.
    fn format(&self) -> Result<Format> {
        let format = self.format.unwrap_or(match self.output.extension() {
            Some(extension) if extension == "sql" => Format::Sql,
            Some(extension) if extension == "h" => Format::C,
            Some(extension) if extension == "csv" => Format::Scorecard,
            _ => Format::Onnx,
        });
        let has_scale_or_size = self.scorecard != ScorecardFlags::default();
        for (flag, is_given, needs, name) in [
            ("--dtype", self.dtype.is_some(), Format::Onnx, "onnx"),
            ("--table", self.table.is_some(), Format::Sql, "sql"),
            ("--dialect", self.dialect.is_some(), Format::Sql, "sql"),
            ("--id", !self.id.is_empty(), Format::Sql, "sql"),
            ("--prefix", self.prefix.is_some(), Format::C, "c"),
            (
                "each of --points, --odds, --pdo, --good and --data",
                has_scale_or_size,
                Format::Scorecard,
                "scorecard",
            ),
        ] {
            if is_given && needs != format {
                bail!(UsageError(format!("{flag} is only for --format {name}")));
            }
        }
        Ok(format)
    }
}
