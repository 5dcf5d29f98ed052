//! Infers the type of a column from its cells: numbers, dates, durations or text.
//!
//! Each candidate [`CellFormat`] is tried on the cells that are not missing, and the one that
//! parses the most wins. A cell that it does not parse is a *misfit*. What the misfits mean:
//!
//! - They are *stray text* in a column of values, which is refused, if they are one cell or at most
//!   2% of the cells, or if they are at most three distinct words among many distinct values.
//!   Reading such a column as categories would silently throw away the order of its values.
//! - Otherwise the column is text, as `0`, `1`, `2`, `3+` is.
//!
//! Two formats may parse every cell and yet disagree, as on `1,234` or `01/02/2024`. For numbers
//! the file's other columns or its delimiter may settle that. If nothing does, the column is refused.

use foldhash::HashSet;
use stumpwise::Unit;
use stumpwise_model::support::MissingMarkers;

use super::cell_format::{CellFormat, DATE_FORMATS, TimeFormat};
use crate::error::quoted;
use crate::reader::ReadAs;
use crate::{DecimalMark, ReadOptions};

/// A format is first tried on this many cells, spread over the column, and is given up if it
/// parses none. This keeps a column of text from being parsed whole in every date format.
const TRIAL_CELLS: usize = 200;

/// Misfits are stray text if no more than one cell in this many is one.
const CELLS_PER_STRAY: usize = 50;

/// Misfits are also stray text, however frequent, if they are no more distinct words than this,
/// such as `unknown` and `refused`, and the other cells are measurements.
const MAX_STRAY_WORDS: usize = 3;

/// A column with more distinct values than this holds measurements, and not levels of a scale.
const MAX_LEVELS: usize = 20;

/// A target with more distinct numbers than this is parsed at once, because keeping it as text is
/// slow. With fewer, it may be labels, whose spelling matters.
const MAX_LABELS_AS_TEXT: usize = 256;

/// A cell's text, and how many cells have it.
#[derive(Clone, Copy)]
pub(super) struct ValueCount<'a> {
    pub text: &'a str,
    pub count: usize,
}

/// What a column was found to hold.
pub(super) enum InferredType<'a> {
    /// Every cell is missing.
    Empty,
    Text,
    /// Text, although most cells are values. `misfit` is one that is not.
    MostlyValues {
        misfit: &'a str,
    },
    /// Values, all in this format.
    Values(CellFormat),
    /// Values in this format, with stray text among them.
    ValuesWithStrays(CellFormat),
    Ambiguous(Ambiguity<'a>),
}

/// A cell that has two readings.
pub(super) struct Ambiguity<'a> {
    pub cell: &'a str,
    /// The message for the user, with the flag that settles it.
    pub problem: String,
}

/// The formats that parse the most cells of a column. They are all numbers, all dates or a duration.
struct BestFormats {
    formats: Vec<CellFormat>,
    misfits: usize,
}

/// The conventions that hold for all the columns of a file.
#[derive(Clone)]
pub(super) struct Conventions {
    pub missing: MissingMarkers,
    given_decimal_mark: Option<DecimalMark>,
    /// The decimal mark that the file as a whole shows, if it shows one.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether `1.234` is a fraction unless the file shows otherwise. Semicolons between cells
    /// come from regions where it is a thousand and more.
    assumes_decimal_point: bool,
    pub date_format: Option<String>,
    earliest_year: Option<i32>,
}

impl Conventions {
    pub fn new(options: &ReadOptions, delimiter: u8) -> Self {
        Self {
            missing: options.missing_markers(),
            given_decimal_mark: options.decimal,
            decimal_mark: options.decimal.or((delimiter == b',').then_some(DecimalMark::Point)),
            assumes_decimal_point: delimiter != b';',
            date_format: options.date_format.clone(),
            earliest_year: options.earliest_year,
        }
    }

    /// Takes the decimal mark from the columns that parse with only one mark, if they agree.
    pub fn infer_decimal_mark<'a>(&mut self, columns: impl Iterator<Item = Vec<ValueCount<'a>>>) {
        let (mut needs_point, mut needs_comma) = (false, false);
        for cells in columns {
            let parses_with = |mark| {
                let format = CellFormat::Number(Some(mark));
                cells.iter().all(|cell| {
                    format.parse(cell.text).is_some() || self.missing.is_missing_number(cell.text)
                })
            };
            let [point, comma] = [DecimalMark::Point, DecimalMark::Comma].map(parses_with);
            needs_point |= point && !comma;
            needs_comma |= comma && !point;
        }
        if needs_point != needs_comma && self.given_decimal_mark.is_none() {
            let mark = if needs_point { DecimalMark::Point } else { DecimalMark::Comma };
            self.decimal_mark = Some(mark);
        }
    }

    pub fn infer_type<'a>(&self, cells: &[ValueCount<'a>], read_as: ReadAs) -> InferredType<'a> {
        if read_as.is_text() {
            return InferredType::Text;
        }
        let may_be_text = matches!(read_as, ReadAs::Inferred | ReadAs::Target);
        let is_present = |cell: &&ValueCount| !self.missing.is_missing_number(cell.text);
        let present: Vec<ValueCount> = cells.iter().filter(is_present).copied().collect();
        if present.is_empty() {
            // `None` is missing among numbers, but a column of nothing else is text.
            let has_text = cells.iter().any(|cell| !self.missing.is_missing_text(cell.text));
            return if has_text && may_be_text { InferredType::Text } else { InferredType::Empty };
        }
        let best = self.best_formats(&present, read_as);
        let Some(first) = best.formats.first() else {
            return match may_be_text {
                true => InferredType::Text,
                false => InferredType::ValuesWithStrays(self.default_format(read_as)),
            };
        };
        if may_be_text
            && best.misfits > 0
            && let Some(text) = text_unless_misfits_are_strays(&present, first)
        {
            return text;
        }
        match self.break_tie(&best.formats, &present) {
            Err(ambiguity) => InferredType::Ambiguous(ambiguity),
            Ok(format) if best.misfits > 0 => InferredType::ValuesWithStrays(format),
            Ok(format) if read_as == ReadAs::Target && may_be_labels(&present, &format) => {
                InferredType::Text
            }
            Ok(format) => InferredType::Values(format),
        }
    }

    /// Dates in a `strftime` format.
    pub fn dates_like(&self, format: &str) -> CellFormat {
        CellFormat::Date(TimeFormat::from(format).with_earliest_year(self.earliest_year))
    }

    /// The format of a column whose cells do not show one.
    pub fn default_format(&self, read_as: ReadAs) -> CellFormat {
        match read_as {
            ReadAs::Time(Unit::Duration) => CellFormat::Duration,
            ReadAs::Time(Unit::Date) => {
                self.dates_like(self.date_format.as_deref().unwrap_or(DATE_FORMATS[0]))
            }
            _ => CellFormat::Number(self.decimal_mark),
        }
    }

    /// The formats that a column may have. Dates come first, so that `--date-format %Y%m%d` wins
    /// over a number.
    fn candidate_formats(&self, read_as: ReadAs) -> Vec<CellFormat> {
        let marks = match self.given_decimal_mark {
            Some(given) => vec![given],
            None => vec![DecimalMark::Point, DecimalMark::Comma],
        };
        let numbers = marks.into_iter().map(|mark| CellFormat::Number(Some(mark)));
        // Whatever format is given, an ISO date can be read in only one way.
        let date_formats = match &self.date_format {
            Some(given) => vec![given.as_str(), DATE_FORMATS[0]],
            None => DATE_FORMATS.to_vec(),
        };
        let dates = date_formats.into_iter().map(|format| self.dates_like(format));
        let all = dates.chain(numbers).chain([CellFormat::Duration]);
        let unit = if let ReadAs::Time(unit) = read_as { Some(unit) } else { None };
        all.filter(|format| read_as == ReadAs::Inferred || format.unit() == unit).collect()
    }

    fn best_formats(&self, cells: &[ValueCount], read_as: ReadAs) -> BestFormats {
        let mut best = BestFormats { formats: Vec::new(), misfits: usize::MAX };
        let spread = cells.iter().step_by(cells.len().div_ceil(TRIAL_CELLS));
        let trial: HashSet<&str> = spread.map(|cell| cell.text).collect();
        for format in self.candidate_formats(read_as) {
            if trial.iter().all(|text| format.parse(text).is_none()) {
                continue;
            }
            let misfits = cells.iter().filter(|cell| format.parse(cell.text).is_none());
            let misfits = misfits.map(|cell| cell.count).sum();
            if misfits < best.misfits {
                best = BestFormats { formats: vec![format], misfits };
            } else if misfits == best.misfits && best.formats[0].unit() == format.unit() {
                best.formats.push(format);
            }
        }
        best
    }

    /// Chooses among formats that parse equally many cells.
    fn break_tie<'a>(
        &self,
        formats: &[CellFormat],
        cells: &[ValueCount<'a>],
    ) -> Result<CellFormat, Ambiguity<'a>> {
        let [first, second, ..] = formats else { return Ok(formats[0].clone()) };
        let texts = cells.iter().map(|cell| cell.text);
        let mut disputed = texts.filter(|text| first.parse(text) != second.parse(text));
        if let (CellFormat::Date(one), CellFormat::Date(other)) = (first, second) {
            let Some(cell) = disputed.next().filter(|_| self.date_format.is_none()) else {
                return Ok(first.clone());
            };
            let problem = format!(
                "{} can be read day first or month first: give --date-format {one} or {other}",
                quoted(cell)
            );
            return Err(Ambiguity { cell, problem });
        }
        let is_ambiguous = |text: &&str| !self.assumes_decimal_point || text.contains(',');
        match disputed.find(|text| self.decimal_mark.is_none() && is_ambiguous(text)) {
            None => Ok(CellFormat::Number(self.decimal_mark)),
            Some(cell) => Err(Ambiguity { cell, problem: ambiguous_decimal_mark(cell) }),
        }
    }
}

/// The type of a column that has misfits, or `None` if they are only stray text among values.
fn text_unless_misfits_are_strays<'a>(
    cells: &[ValueCount<'a>],
    format: &CellFormat,
) -> Option<InferredType<'a>> {
    let (misfits, values): (Vec<ValueCount>, Vec<ValueCount>) =
        cells.iter().partition(|cell| format.parse(cell.text).is_none());
    let is_mostly_values = total_count(&misfits) < total_count(&values);
    let are_rare = total_count(&misfits) <= (total_count(cells) / CELLS_PER_STRAY).max(1);
    let are_words_among_measurements =
        || distinct_count(&misfits) <= MAX_STRAY_WORDS && distinct_count(&values) > MAX_LEVELS;
    if (are_rare && is_mostly_values) || are_words_among_measurements() {
        None
    } else if is_mostly_values {
        Some(InferredType::MostlyValues { misfit: misfits[0].text })
    } else {
        Some(InferredType::Text)
    }
}

/// Whether a target's numbers are few, and plain enough to be parsed later without their format.
fn may_be_labels(cells: &[ValueCount], format: &CellFormat) -> bool {
    *format != CellFormat::Number(Some(DecimalMark::Comma))
        && cells.iter().all(|cell| cell.text.parse::<f64>().is_ok())
        && distinct_count(cells) <= MAX_LABELS_AS_TEXT
}

/// The message for a cell such as `1,234`.
pub(super) fn ambiguous_decimal_mark(cell: &str) -> String {
    format!(
        "{} can be a fraction or thousands: give --decimal point or --decimal comma",
        quoted(cell)
    )
}

fn total_count(cells: &[ValueCount]) -> usize {
    cells.iter().map(|cell| cell.count).sum()
}

fn distinct_count(cells: &[ValueCount]) -> usize {
    cells.iter().map(|cell| cell.text).collect::<HashSet<_>>().len()
}
