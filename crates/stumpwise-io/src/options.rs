//! The options of reading a file. With the `clap` feature, each field is also a flag of the
//! command, and its doc comment is the flag's help.

use stumpwise::Reading;
use stumpwise_model::support::MissingMarkers;

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[allow(missing_docs, reason = "the variants are the formats' names")]
pub enum Format {
    #[cfg_attr(feature = "clap", value(alias = "tsv"))]
    Csv,
    #[cfg_attr(feature = "clap", value(alias = "xlsx"))]
    Excel,
    Parquet,
    #[cfg_attr(feature = "clap", value(alias = "arrow"))]
    Feather,
    Arff,
    Libsvm,
}

/// The mark between a number's whole part and its fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum DecimalMark {
    /// 1,234.5
    #[cfg_attr(feature = "clap", value(alias = "."))]
    Point,
    /// 1.234,5
    #[cfg_attr(feature = "clap", value(alias = ","))]
    Comma,
}

/// Overrides for what is otherwise detected from the file's content.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "clap", command(next_help_heading = "Reading (guessed unless given)"))]
pub struct ReadOptions {
    /// The kind of file. Any of them may be gzipped or zipped.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FORMAT"))]
    pub input_format: Option<Format>,
    /// The sheet of a workbook, by name or by position from 0. The default is the first with data.
    #[cfg_attr(feature = "clap", arg(long, allow_negative_numbers = true))]
    pub sheet: Option<String>,
    /// The text encoding, such as utf-8, utf-16le, windows-1252 or gbk.
    #[cfg_attr(feature = "clap", arg(long, value_parser = parse_encoding))]
    pub encoding: Option<&'static encoding_rs::Encoding>,
    /// The character between cells, or tab.
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHAR", value_parser = parse_character))]
    pub delimiter: Option<u8>,
    /// Any run of spaces and tabs separates cells, as in columns that are lined up.
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "delimiter"))]
    pub whitespace: bool,
    /// The character around quoted cells.
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHAR", value_parser = parse_character))]
    pub quote: Option<u8>,
    /// Treat quotes as ordinary characters.
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "quote"))]
    pub no_quote: bool,
    /// The number of lines above the table.
    #[cfg_attr(feature = "clap", arg(long, value_name = "LINES"))]
    pub skip_rows: Option<usize>,
    /// The table's first row holds the columns' names.
    #[cfg_attr(feature = "clap", arg(long))]
    pub header: bool,
    /// The table's first row is data. The columns are called x0, x1 and so on.
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "header"))]
    pub no_header: bool,
    /// The columns' names, for a file without a header, or with --header in place of its own.
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME,...", value_delimiter = ','))]
    pub names: Vec<String>,
    /// The decimal mark.
    #[cfg_attr(feature = "clap", arg(long, value_name = "MARK"))]
    pub decimal: Option<DecimalMark>,
    /// How dates are written, such as %d/%m/%Y or %m/%d/%y. A time may follow in the cell.
    #[cfg_attr(feature = "clap", arg(long, value_name = "FORMAT"))]
    pub date_format: Option<String>,
    /// The earliest year that two digits can mean: with 1930, 30 is 1930 and 29 is 2029. A model
    /// remembers it.
    #[cfg_attr(feature = "clap", arg(long, value_name = "YEAR"))]
    #[cfg_attr(feature = "clap", arg(value_parser = clap::value_parser!(i32).range(1000..=9900)))]
    pub earliest_year: Option<i32>,
    /// One more way that a missing value is written. May be repeated. A model remembers them.
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT", allow_negative_numbers = true))]
    pub missing: Vec<String>,
    /// Count only empty cells and --missing as missing, and not NA, null, ? and the like.
    #[cfg_attr(feature = "clap", arg(long))]
    pub no_default_missing: bool,
    /// Columns that hold numbers, in which any other text counts as missing.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN,...", value_delimiter = ','))]
    pub numeric_features: Vec<String>,
    /// The index of a LibSVM file's first feature.
    #[cfg_attr(feature = "clap", arg(long, value_name = "0|1"))]
    #[cfg_attr(feature = "clap", arg(value_parser = clap::value_parser!(u32).range(0..=1)))]
    pub first_index: Option<u32>,
    /// Whether a LibSVM line such as 1:0.5 3:7 starts with label:weight, and not with a feature.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "true|false", hide_possible_values = true)
    )]
    pub label_weights: Option<bool>,
}

impl ReadOptions {
    /// These options, completed by what a model remembers of its training file.
    pub(crate) fn with_remembered(&self, remembered: &Reading) -> Self {
        let given = self.missing.iter().map(|marker| marker.trim().to_owned());
        let mut missing: Vec<_> = given.chain(remembered.missing.iter().cloned()).collect();
        missing.sort();
        missing.dedup();
        Self {
            first_index: self.first_index.or(remembered.first_index),
            earliest_year: self.earliest_year.or(remembered.earliest_year),
            missing,
            ..self.clone()
        }
    }

    /// The texts and numbers that stand for a missing value in a text file.
    pub(crate) fn missing_markers(&self) -> MissingMarkers {
        MissingMarkers::new(&self.missing, !self.no_default_missing)
    }
}

/// What the columns are for. Each is given by its name, or by its position counted from 0.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(
    feature = "clap",
    command(next_help_heading = "Columns (by name, or by position from 0)")
)]
pub struct Roles {
    /// The column to predict; -1 is the last. A model remembers its own.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN", allow_negative_numbers = true))]
    pub target: Option<String>,
    /// Leave out the rows whose target is missing, in place of refusing the file.
    #[cfg_attr(feature = "clap", arg(long))]
    pub drop_unlabelled: bool,
    /// The column of row weights.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN", allow_negative_numbers = true))]
    pub weight: Option<String>,
    /// A column such as a customer's id, whose rows stay together in whatever is held out. It is
    /// not a feature.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN", allow_negative_numbers = true))]
    pub group: Option<String>,
    /// Columns that identify a row. They are not features, and predict copies them to its output.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN,...", value_delimiter = ','))]
    pub id: Vec<String>,
    /// Columns that are not features.
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLUMN,...", value_delimiter = ','))]
    pub drop: Vec<String>,
    /// The only columns that are features.
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "COLUMN,...", value_delimiter = ',', conflicts_with = "drop")
    )]
    pub keep: Vec<String>,
}

#[cfg(feature = "clap")]
fn parse_encoding(label: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected an encoding such as utf-8, utf-16le, windows-1252 or gbk")
}

#[cfg(feature = "clap")]
fn parse_character(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if crate::csv::can_be_delimiter(byte) => Ok(byte),
        _ => Err("expected tab, or one ASCII character that cannot be part of a number"),
    }
}
