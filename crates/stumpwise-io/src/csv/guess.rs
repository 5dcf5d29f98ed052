//! Works out from its cells what a column holds.

use foldhash::HashSet;
use stumpwise::Unit;

use super::notation::{DATE_FORMATS, MissingWords, Notation};
use crate::error::quoted;
use crate::source::Want;
use crate::{Decimal, ReadOptions};

/// Cells that are tried with a notation before it is given up for fitting none.
const TRIES: usize = 200;
/// More distinct numbers than this are measurements, and no word belongs among them.
const MOST_CODES: usize = 20;
/// More distinct numbers than this in a target are not kept as text.
const MOST_LABELS: usize = 256;

/// A cell's text, and how many cells have it.
pub(super) type Counted<'a> = (&'a str, usize);

pub(super) enum Verdict<'a> {
    /// There are no values to go by.
    Empty,
    Text,
    /// Text, though most cells have a notation. This one does not.
    Mixed(&'a str),
    /// All cells have this notation.
    Clear(Notation),
    /// The column has this notation, but some cells do not.
    Flawed(Notation),
    /// This cell has two readings, with the given message.
    Ambiguous(&'a str, String),
}

/// What holds for all the columns of a file.
#[derive(Clone)]
pub(super) struct Conventions {
    pub missing: MissingWords,
    given_mark: Option<Decimal>,
    /// The decimal mark that the file as a whole shows.
    pub mark: Option<Decimal>,
    /// Whether `1.234` is a fraction unless the file shows otherwise.
    trusts_point: bool,
    date_format: Option<String>,
}

impl Conventions {
    pub fn new(options: &ReadOptions, delimiter: u8) -> Self {
        Self {
            missing: MissingWords::new(options),
            given_mark: options.decimal,
            mark: options.decimal.or((delimiter == b',').then_some(Decimal::Point)),
            trusts_point: delimiter != b';',
            date_format: options.date_format.clone(),
        }
    }

    /// Takes the decimal mark from the columns that can be read with only one, if they agree.
    pub fn learn_mark<'a>(&mut self, columns: impl Iterator<Item = Vec<Counted<'a>>>) {
        let (mut point, mut comma) = (false, false);
        for cells in columns {
            let fits = |mark| {
                let notation = Notation::Number(Some(mark));
                let fits =
                    |cell| notation.parse(cell).is_some() || self.missing.among_numbers(cell);
                cells.iter().all(|cell| fits(cell.0))
            };
            let (fits_point, fits_comma) = (fits(Decimal::Point), fits(Decimal::Comma));
            point |= fits_point && !fits_comma;
            comma |= fits_comma && !fits_point;
        }
        if point != comma && self.given_mark.is_none() {
            self.mark = Some(if point { Decimal::Point } else { Decimal::Comma });
        }
    }

    pub fn judge<'a>(&self, cells: &[Counted<'a>], want: Want) -> Verdict<'a> {
        if want.is_text() {
            return Verdict::Text;
        }
        let is_value = |cell: &&Counted| !self.missing.among_numbers(cell.0);
        let values: Vec<Counted> = cells.iter().filter(is_value).copied().collect();
        let may_be_text = matches!(want, Want::Any | Want::Label);
        if values.is_empty() {
            let has_words = cells.iter().any(|cell| !self.missing.among_text(cell.0));
            return if has_words && may_be_text { Verdict::Text } else { Verdict::Empty };
        }
        let (best, misfits) = self.best_notations(&values, want);
        let Some(first) = best.first() else {
            return if may_be_text { Verdict::Text } else { Verdict::Flawed(self.usual(want)) };
        };
        if may_be_text && misfits > 0 {
            let (words, fitting): (Vec<Counted>, Vec<Counted>) =
                values.iter().partition(|cell| first.parse(cell.0).is_none());
            let total = count(&values);
            let are_rare = misfits <= (total / 50).max(1) && 2 * misfits < total;
            if !(are_rare || distinct(&words) <= 3 && distinct(&fitting) > MOST_CODES) {
                return if 2 * misfits < total {
                    Verdict::Mixed(words[0].0)
                } else {
                    Verdict::Text
                };
            }
        }
        let is_plain = |cell: &Counted| cell.0.parse::<f64>().is_ok();
        match self.choose(&best, &values) {
            Err((cell, problem)) => Verdict::Ambiguous(cell, problem),
            Ok(notation) if misfits > 0 => Verdict::Flawed(notation),
            Ok(notation)
                if want == Want::Label
                    && notation != Notation::Number(Some(Decimal::Comma))
                    && values.iter().all(is_plain)
                    && distinct(&values) <= MOST_LABELS =>
            {
                Verdict::Text
            }
            Ok(notation) => Verdict::Clear(notation),
        }
    }

    /// The notation of a column whose cells do not show one.
    pub fn usual(&self, want: Want) -> Notation {
        match want {
            Want::Time(Unit::Duration) => Notation::Duration,
            Want::Time(Unit::Date) => {
                Notation::Date(self.date_format.as_deref().unwrap_or(DATE_FORMATS[0]).into())
            }
            _ => Notation::Number(self.mark),
        }
    }

    fn candidates(&self, want: Want) -> Vec<Notation> {
        let marks = self.given_mark.map_or(vec![Decimal::Point, Decimal::Comma], |mark| vec![mark]);
        let numbers = marks.into_iter().map(|mark| Notation::Number(Some(mark)));
        // Whatever format is given, a date that starts with its year can be read in one way only.
        let formats = match &self.date_format {
            Some(given) => vec![given.as_str(), DATE_FORMATS[0]],
            None => DATE_FORMATS.to_vec(),
        };
        let dates = formats.into_iter().map(|format| Notation::Date(format.into()));
        let all = dates.chain(numbers).chain([Notation::Duration]);
        let unit = if let Want::Time(unit) = want { Some(unit) } else { None };
        all.filter(|notation| want == Want::Any || notation.unit() == unit).collect()
    }

    /// The notations of one kind that fit the most cells, and how many cells they leave over.
    fn best_notations(&self, values: &[Counted], want: Want) -> (Vec<Notation>, usize) {
        let (mut best, mut fewest) = (Vec::<Notation>::new(), usize::MAX);
        let spread = values.iter().step_by(values.len().div_ceil(TRIES));
        let tried: HashSet<&str> = spread.map(|cell| cell.0).collect();
        for notation in self.candidates(want) {
            let fits = |cell: &&Counted| notation.parse(cell.0).is_some();
            if tried.iter().all(|cell| notation.parse(cell).is_none()) {
                continue;
            }
            let misfits = values.iter().filter(|cell| !fits(cell)).map(|cell| cell.1).sum();
            if misfits < fewest {
                (best, fewest) = (vec![notation], misfits);
            } else if misfits == fewest && best[0].unit() == notation.unit() {
                best.push(notation);
            }
        }
        (best, fewest)
    }

    /// Settles a tie between notations, or gives a cell that they read differently.
    fn choose<'a>(
        &self,
        best: &[Notation],
        values: &[Counted<'a>],
    ) -> Result<Notation, (&'a str, String)> {
        let [first, second, ..] = best else { return Ok(best[0].clone()) };
        let mut differing =
            values.iter().filter(|cell| first.parse(cell.0) != second.parse(cell.0));
        if let (Notation::Date(one), Notation::Date(other)) = (first, second) {
            let Some(&(cell, _)) = differing.next().filter(|_| self.date_format.is_none()) else {
                return Ok(first.clone());
            };
            let problem = format!(
                "{} can be read day first or month first: give --date-format {one} or {other}",
                quoted(cell)
            );
            return Err((cell, problem));
        }
        let is_unclear = |cell: &&Counted| !self.trusts_point || cell.0.contains(',');
        match differing.find(|cell| self.mark.is_none() && is_unclear(cell)) {
            None => Ok(Notation::Number(self.mark)),
            Some((cell, _)) => Err((cell, unclear_mark(cell))),
        }
    }
}

pub(super) fn unclear_mark(cell: &str) -> String {
    format!(
        "{} can be a fraction or thousands: give --decimal point or --decimal comma",
        quoted(cell)
    )
}

fn count(cells: &[Counted]) -> usize {
    cells.iter().map(|cell| cell.1).sum()
}

fn distinct(cells: &[Counted]) -> usize {
    cells.iter().map(|cell| cell.0).collect::<HashSet<_>>().len()
}
