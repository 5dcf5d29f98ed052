//! One column of a CSV file, from its cells to a finished [`Column`].

use stumpwise::Column;
use stumpwise::ndarray::Array1;

use super::guess::{Conventions, Counted, Verdict, unclear_mark};
use super::notation::{INEXACT, Notation};
use super::scan::Scanner;
use crate::categories::Categories;
use crate::error::{Places, quoted};
use crate::source::{Request, Want};
use crate::{Decimal, Error, Result};

/// What has been read of a column: numbers if its plan has a notation, and otherwise text.
#[derive(Default)]
pub(super) struct Cells {
    pub numbers: Vec<f64>,
    /// The values that `numbers` may have merged.
    exact: Vec<i128>,
    /// How many cells were counted as missing for not being numbers.
    ignored: usize,
    pub text: Categories,
}

impl Cells {
    pub fn append(&mut self, other: &Self) {
        self.numbers.extend(&other.numbers);
        self.exact.extend(&other.exact);
        self.ignored += other.ignored;
        self.text.append(&other.text);
    }
}

/// How one requested column is read.
pub(super) struct Plan {
    pub request: Request,
    pub name: String,
    /// `None` if the first rows do not settle it. The cells are then kept as text, and judged
    /// when all are in.
    notation: Option<Notation>,
    /// The decimal mark, if a cell that is a plain number needs no further thought.
    pub plain_mark: Option<Decimal>,
}

impl Plan {
    pub fn new(request: Request, name: &str, sample: &[Counted], file: &Conventions) -> Self {
        let notation = match file.judge(sample, request.want) {
            Verdict::Clear(notation) => Some(notation),
            _ => None,
        };
        let plain_mark = match notation {
            Some(Notation::Number(mark)) if file.missing.numbers.is_empty() => {
                mark.or(Some(Decimal::Point))
            }
            _ => None,
        };
        Self { request, name: name.into(), notation, plain_mark }
    }

    /// Reads the next cell if it is the commonest kind, a plain number in a column of them.
    #[inline]
    pub fn add_plain_number(&self, scanner: &mut Scanner, cells: &mut Cells) -> bool {
        let number = self.plain_mark.and_then(|mark| scanner.plain_number(mark, INEXACT));
        number.map(|number| cells.numbers.push(number)).is_some()
    }

    pub fn add(&self, cell: &str, cells: &mut Cells, file: &Conventions) -> Result<()> {
        match &self.notation {
            None => cells.text.push(Some(cell)),
            Some(notation) => {
                let number = self.number(notation, cell, cells, file)?;
                cells.ignored += usize::from(number.is_none());
                cells.numbers.push(number.unwrap_or(f64::NAN));
            }
        }
        Ok(())
    }

    /// A cell's number, which is NaN if it is missing, and `None` if it is text to be ignored.
    fn number(
        &self,
        notation: &Notation,
        cell: &str,
        cells: &mut Cells,
        file: &Conventions,
    ) -> Result<Option<f64>> {
        if file.missing.among_numbers(cell) {
            return Ok(Some(f64::NAN));
        }
        match notation.parse(cell) {
            Some(value) if file.missing.numbers.contains(&value.number) => Ok(Some(f64::NAN)),
            Some(value) => {
                cells.exact.extend(value.exact);
                Ok(Some(value.number))
            }
            None if self.request.want == Want::NumberOrMissing => Ok(None),
            None => Err(Error::new(self.misfit(notation, cell)).in_column(&self.name)),
        }
    }

    fn misfit(&self, notation: &Notation, cell: &str) -> String {
        let reads_with = |mark| Notation::Number(Some(mark)).parse(cell).is_some();
        let (expected, flag) = match notation {
            Notation::Number(None) if reads_with(Decimal::Point) => return unclear_mark(cell),
            Notation::Number(_) if reads_with(Decimal::Point) || reads_with(Decimal::Comma) => {
                ("a number with the column's decimal mark".into(), ", or give --decimal")
            }
            Notation::Number(_) => ("a number".into(), ""),
            Notation::Date(format) => (format!("a date like {format}"), ", or give --date-format"),
            Notation::Duration => ("a duration like 13:05:00".into(), ""),
        };
        let otherwise = match self.request.want {
            Want::Any => "; if the column is text, name it in --categorical-features",
            Want::Label => "; if the target is text, give --task classification",
            _ => "",
        };
        let cell = quoted(cell);
        format!("{cell} is not {expected}: correct it, or name it with --missing{flag}{otherwise}")
    }

    /// The finished column, and what the user should hear about it.
    pub fn finish(
        &self,
        mut cells: Cells,
        file: &Conventions,
        places: &Places,
    ) -> Result<(Column<'static>, Option<String>)> {
        if let Some(notation) = &self.notation {
            return self.numbers(notation, cells);
        }
        let text = std::mem::take(&mut cells.text);
        let mut counted: Vec<Counted> = text.names().into_iter().map(|name| (name, 0)).collect();
        text.codes.iter().for_each(|&code| counted[code as usize].1 += 1);
        let place = |cell: &str| {
            let row = text.codes.iter().position(|&code| counted[code as usize].0 == cell);
            places.of(row.unwrap_or(0))
        };
        let want = self.request.want;
        let categories = || {
            let is_value = |name: &&str| {
                matches!(want, Want::Known | Want::Id) || !file.missing.among_text(name)
            };
            let names = counted.iter().map(|cell| Some(cell.0).filter(is_value));
            Categories::from_coded(&text.codes, names).into_column()
        };
        let notation = match file.judge(&counted, want) {
            Verdict::Text => return Ok((categories(), None)),
            Verdict::Mixed(word) => {
                let (name, place, word) = (quoted(&self.name), place(word), quoted(word));
                let warning = format!(
                    "column {name} is read as categories, because of text such as {word} on \
                     {place}; --numeric-features or --missing would keep it as numbers"
                );
                return Ok((categories(), Some(warning)));
            }
            Verdict::Ambiguous(cell, problem) => {
                return Err(Error::new(problem).at(place(cell)).in_column(&self.name));
            }
            Verdict::Empty => file.usual(want),
            Verdict::Clear(notation) | Verdict::Flawed(notation) => notation,
        };
        let mut numbers = Vec::new();
        for &(cell, count) in &counted {
            let number = self.number(&notation, cell, &mut cells, file);
            let number = number.map_err(|error| error.at(place(cell)))?;
            cells.ignored += if number.is_none() { count } else { 0 };
            numbers.push(number.unwrap_or(f64::NAN));
        }
        cells.numbers = text.codes.iter().map(|&code| numbers[code as usize]).collect();
        self.numbers(&notation, cells)
    }

    fn numbers(
        &self,
        notation: &Notation,
        cells: Cells,
    ) -> Result<(Column<'static>, Option<String>)> {
        let warning = (cells.ignored > 0)
            .then(|| format!("column {} has text that counts as missing", quoted(&self.name)));
        // These two are called only for their refusal of values that merge.
        let exact = cells.exact.iter();
        let column = match notation.unit() {
            None => {
                Column::from_integers(&self.name, exact.copied().map(Some))?;
                cells.numbers.into()
            }
            Some(unit) => {
                let ticks = exact.map(|&nanos| i64::try_from(nanos).ok());
                Column::from_ticks(&self.name, unit, 1_000_000_000, ticks)?;
                Column::Seconds(unit, Array1::from(cells.numbers).into())
            }
        };
        Ok((column, warning))
    }
}
