//! Parses the cells of one CSV column into a [`Column`].
//!
//! If the sample settles the column's format, each cell is parsed as it is met, and a later cell
//! that does not fit is an error. Otherwise the cells are kept as text, each distinct one once, and
//! the type is inferred from all of them at the end of the chunk.

use stumpwise::Column;
use stumpwise::ndarray::Array1;
use stumpwise_model::support::try_reserve;

use super::cell_format::{CellFormat, MAX_EXACT_INTEGER};
use super::inference::{Conventions, InferredType, ValueCount, ambiguous_decimal_mark};
use super::tokenizer::Tokenizer;
use crate::categories::CategoryBuilder;
use crate::error::{RowPlaces, quoted};
use crate::reader::{ROWS_SO_FAR, ReadAs};
use crate::{DecimalMark, Error, Result};

/// The cells of a column that have been read: `numbers` if its format is settled, or else `text`.
#[derive(Default)]
pub(super) struct ColumnBuffer {
    pub numbers: Vec<f64>,
    /// The exact form of each value whose float may have lost digits.
    exact: Vec<i128>,
    /// Whether `--numeric-features` has turned any text into a missing value.
    has_ignored_text: bool,
    pub text: CategoryBuilder,
}

impl ColumnBuffer {
    /// `columns` is the number of such buffers, for the size in an error.
    pub fn append(&mut self, other: &Self, columns: usize) -> Result<()> {
        try_reserve(ROWS_SO_FAR, columns, &mut self.numbers, other.numbers.len())?;
        try_reserve(ROWS_SO_FAR, columns, &mut self.exact, other.exact.len())?;
        try_reserve(ROWS_SO_FAR, columns, &mut self.text.codes, other.text.codes.len())?;
        self.numbers.extend(&other.numbers);
        self.exact.extend(&other.exact);
        self.has_ignored_text |= other.has_ignored_text;
        self.text.append(&other.text);
        Ok(())
    }
}

/// A finished column, and what the user should hear about it.
pub(crate) struct ParsedColumn {
    pub column: Column<'static>,
    pub warning: Option<String>,
}

/// How one requested column is parsed.
pub(super) struct ColumnParser {
    pub name: String,
    read_as: ReadAs,
    /// `None` if the sample does not settle it.
    format: Option<CellFormat>,
    /// The decimal mark, if the tokenizer's fast path may read this column's plain numbers. It may
    /// not if some number stands for a missing value.
    pub fast_path: Option<DecimalMark>,
}

impl ColumnParser {
    pub fn new(
        name: &str,
        read_as: ReadAs,
        sample: &[ValueCount],
        conventions: &Conventions,
    ) -> Self {
        let format = match conventions.infer_type(sample, read_as) {
            InferredType::Values(format) => Some(format),
            _ => None,
        };
        Self::with_format(name, read_as, format, conventions)
    }

    pub fn with_format(
        name: &str,
        read_as: ReadAs,
        format: Option<CellFormat>,
        conventions: &Conventions,
    ) -> Self {
        let fast_path = match format {
            Some(CellFormat::Number(mark)) if conventions.missing.numbers.is_empty() => {
                Some(mark.unwrap_or(DecimalMark::Point))
            }
            _ => None,
        };
        Self { name: name.into(), read_as, format, fast_path }
    }

    /// Reads the next cell by the fast path, and returns whether that worked.
    #[inline]
    pub fn push_plain_number(&self, tokenizer: &mut Tokenizer, buffer: &mut ColumnBuffer) -> bool {
        let number =
            self.fast_path.and_then(|mark| tokenizer.plain_number(mark, MAX_EXACT_INTEGER));
        number.map(|number| buffer.numbers.push(number)).is_some()
    }

    pub fn push(
        &self,
        cell: &str,
        buffer: &mut ColumnBuffer,
        conventions: &Conventions,
    ) -> Result<()> {
        match &self.format {
            None => buffer.text.push(Some(cell)),
            Some(format) => {
                let number = self.parse_cell(format, cell, buffer, conventions)?;
                buffer.numbers.push(number);
            }
        }
        Ok(())
    }

    /// A cell's number, which is NaN if it is missing. What else there is to know goes to `buffer`.
    fn parse_cell(
        &self,
        format: &CellFormat,
        cell: &str,
        buffer: &mut ColumnBuffer,
        conventions: &Conventions,
    ) -> Result<f64> {
        if conventions.missing.is_missing_number(cell) {
            return Ok(f64::NAN);
        }
        match format.parse(cell) {
            Some(value) if conventions.missing.numbers.contains(&value.number) => Ok(f64::NAN),
            Some(value) if value.has_ambiguous_year => {
                let problem = format!(
                    "{} has a year of two digits that may be in the 1900s or the 2000s: give \
                     --earliest-year, such as 1930 for past dates or 1970 for future ones",
                    quoted(cell)
                );
                Err(Error::new(problem).in_column(&self.name))
            }
            Some(value) => {
                buffer.exact.extend(value.exact);
                Ok(value.number)
            }
            None if self.read_as == ReadAs::NumberOrMissing => {
                buffer.has_ignored_text = true;
                Ok(f64::NAN)
            }
            None => Err(Error::new(self.misfit_message(format, cell)).in_column(&self.name)),
        }
    }

    /// Says why a cell does not fit its column, and which flags would help.
    fn misfit_message(&self, format: &CellFormat, cell: &str) -> String {
        let parses_with = |mark| CellFormat::Number(Some(mark)).parse(cell).is_some();
        let (expected, flag) = match format {
            CellFormat::Number(None) if parses_with(DecimalMark::Point) => {
                return ambiguous_decimal_mark(cell);
            }
            CellFormat::Number(_)
                if parses_with(DecimalMark::Point) || parses_with(DecimalMark::Comma) =>
            {
                ("a number with the column's decimal mark".into(), ", or give --decimal")
            }
            CellFormat::Number(_) => ("a number".into(), ""),
            CellFormat::Date(format) => {
                (format!("a date like {format}"), ", or give --date-format")
            }
            CellFormat::Duration => ("a duration like 13:05:00".into(), ""),
        };
        let otherwise = match self.read_as {
            ReadAs::Inferred => "; if the column is text, name it in --categorical-features",
            ReadAs::Target => "; if the target is text, give --task classification",
            _ => "",
        };
        let cell = quoted(cell);
        format!("{cell} is not {expected}: correct it, or name it with --missing{flag}{otherwise}")
    }

    /// Makes the column from all the cells of a chunk.
    pub fn finish(
        &self,
        buffer: ColumnBuffer,
        conventions: &Conventions,
        places: &RowPlaces,
    ) -> Result<ParsedColumn> {
        match &self.format {
            Some(format) => self.finish_numbers(format, buffer),
            None => self.finish_text(&buffer.text, conventions, places),
        }
    }

    /// Infers the type of cells that were kept as text, and parses each distinct one once.
    pub fn finish_text(
        &self,
        text: &CategoryBuilder,
        conventions: &Conventions,
        places: &RowPlaces,
    ) -> Result<ParsedColumn> {
        let uncounted = |text| ValueCount { text, count: 0 };
        let mut distinct: Vec<ValueCount> = text.names().into_iter().map(uncounted).collect();
        text.codes.iter().for_each(|&code| distinct[code as usize].count += 1);
        let first_place = |cell: &str| {
            let row = text.codes.iter().position(|&code| distinct[code as usize].text == cell);
            places.of(row.unwrap_or(0))
        };
        let categories = |warning| {
            let keeps_markers = matches!(self.read_as, ReadAs::ModelCategories | ReadAs::Id);
            let is_kept = |name: &&str| keeps_markers || !conventions.missing.is_missing_text(name);
            let names = distinct.iter().map(|cell| Some(cell.text).filter(is_kept));
            let column = CategoryBuilder::from_codes(&text.codes, names).into_column();
            ParsedColumn { column, warning }
        };
        let format = match conventions.infer_type(&distinct, self.read_as) {
            InferredType::Text => return Ok(categories(None)),
            InferredType::MostlyValues { misfit } => {
                let (name, place, word) = (quoted(&self.name), first_place(misfit), quoted(misfit));
                return Ok(categories(Some(format!(
                    "column {name} is read as categories, because of text such as {word} on \
                     {place}; --numeric-features or --missing would keep it as numbers"
                ))));
            }
            InferredType::Ambiguous(ambiguity) => {
                let place = first_place(ambiguity.cell);
                return Err(Error::new(ambiguity.problem).at(place).in_column(&self.name));
            }
            InferredType::Empty => conventions.default_format(self.read_as),
            InferredType::Values(format) | InferredType::ValuesWithStrays(format) => format,
        };
        let mut buffer = ColumnBuffer::default();
        let parse = |cell: &ValueCount| {
            let number = self.parse_cell(&format, cell.text, &mut buffer, conventions);
            number.map_err(|error| error.at(first_place(cell.text)))
        };
        let by_code: Vec<f64> = distinct.iter().map(parse).collect::<Result<_>>()?;
        buffer.numbers = text.codes.iter().map(|&code| by_code[code as usize]).collect();
        self.finish_numbers(&format, buffer)
    }

    fn finish_numbers(&self, format: &CellFormat, buffer: ColumnBuffer) -> Result<ParsedColumn> {
        let warning = buffer
            .has_ignored_text
            .then(|| format!("column {} has text that counts as missing", quoted(&self.name)));
        // `from_ticks` is called only because it refuses distinct times that
        // would become the same float.
        let exact = buffer.exact.iter();
        let column = match format.unit() {
            None => {
                Column::check_distinct_as_floats(&self.name, exact.copied())?;
                buffer.numbers.into()
            }
            Some(unit) => {
                let ticks = exact.map(|&nanos| i64::try_from(nanos).ok());
                Column::from_ticks(&self.name, unit, 1_000_000_000, ticks)?;
                Column::Seconds(unit, Array1::from(buffer.numbers).into())
            }
        };
        Ok(ParsedColumn { column, warning })
    }
}
