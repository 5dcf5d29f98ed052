//! `stumpwise export --format scorecard`: the flags of the points table, and its CSV.

use std::path::PathBuf;

use anyhow::Result;
use stumpwise::{Model, ScorecardScale, ScorecardSize, Threads, text};
use stumpwise_io::{ReadOptions, Roles};

use crate::input::{self, TableFlags};
use crate::output::{self, escape_formula};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "For scorecard")]
#[command(group(clap::ArgGroup::new("size").multiple(true).requires("data")))]
pub struct ScorecardFlags {
    /// The score at --odds [default: 600].
    #[arg(long, allow_negative_numbers = true)]
    points: Option<f64>,
    /// The odds, to one, on the good class at that score [default: 50].
    #[arg(long)]
    odds: Option<f64>,
    /// The points that double the odds [default: 20].
    #[arg(long)]
    pdo: Option<f64>,
    /// The class that high scores stand for. The default is the first.
    #[arg(long, value_name = "LABEL", allow_negative_numbers = true)]
    good: Option<String>,
    /// Merge bins until the card has at most this many lines.
    #[arg(long, value_name = "COUNT", group = "size")]
    max_lines: Option<usize>,
    /// Merge bins until each has at least this share of the rows.
    #[arg(long, value_name = "SHARE", group = "size")]
    min_share: Option<f64>,
    /// The rows by which bins are merged, such as the training table.
    #[arg(long, value_name = "FILE")]
    pub data: Option<PathBuf>,
}

impl ScorecardFlags {
    /// The card as CSV. Its scale and cutoff, which have no place there, are printed.
    pub fn to_csv(&self, model: &Model) -> Result<Vec<u8>> {
        let usual = ScorecardScale::default();
        let good = self.good.as_ref().map(|label| input::class_named(model, "--good", label));
        let scale = ScorecardScale {
            points: self.points.unwrap_or(usual.points),
            odds: self.odds.unwrap_or(usual.odds),
            pdo: self.pdo.unwrap_or(usual.pdo),
            good: good.transpose()?.unwrap_or(usual.good),
        };
        // The whole card comes first, so that a model without one is refused before a file is read.
        let mut card = model.scorecard(scale)?;
        if let Some(path) = &self.data {
            let flags = TableFlags { roles: Roles::default(), read: ReadOptions::default() };
            let threads = Threads::default();
            let data = flags.read_labelled(path, model.schema(), threads)?.data;
            let min_share = self.min_share.unwrap_or_default();
            let size = ScorecardSize { max_lines: self.max_lines, min_share };
            card = model.small_scorecard(scale, size, data.table(), data.weights(), threads)?;
        }
        let lines = text::counted(card.lines.len(), "line", "lines");
        output::print_message(format_args!("The card has {lines}. {}", card.legend));

        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(["feature", "bin", "points"])?;
        for line in &card.lines {
            let (feature, bin) = (escape_formula(&line.feature), escape_formula(&line.bin));
            csv.write_record([&*feature, &*bin, &line.points.to_string()])?;
        }
        Ok(csv.into_inner()?)
    }
}
