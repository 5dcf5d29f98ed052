//! LibSVM files: on each line a label, then `index:value` for the features that are not zero.

use stumpwise::{Column, Threads, limits};

use crate::blocks::{BLOCK_BYTES, Blocks, Parsed};
use crate::categories::Categories;
use crate::csv::lines;
use crate::error::quoted;
use crate::source::{Amount, Purpose, Rows};
use crate::{Error, ReadOptions, Result, Roles};

/// Whether the first line is LibSVM, and a pair comes soon.
pub(crate) fn looks_like(sample: &str) -> bool {
    let is_pair = |word: &str| pair(word).is_some() || word.starts_with("qid:");
    let mut rows = lines(sample).map(words).filter(|row| row.clone().next().is_some());
    let Some(mut first) = rows.next() else { return false };
    let label = first.next().unwrap_or_default();
    let is_enough = match first.clone().count() {
        // A lone word may be a header, and `1,2024-01-31 12:30` is a row of CSV.
        0 => {
            is_pair(label) || label.parse::<f64>().is_ok() && rows.take(100).flatten().any(is_pair)
        }
        1 => !label.contains([',', ';', '|']),
        _ => true,
    };
    is_enough && first.all(is_pair)
}

fn pair(word: &str) -> Option<(usize, f64)> {
    // For words this short, `split_once` takes longer than reading both numbers.
    let colon = word.bytes().position(|byte| byte == b':')?;
    Some((word[..colon].parse().ok()?, fast_float2::parse(&word[colon + 1..]).ok()?))
}

fn words(line: &str) -> std::str::SplitAsciiWhitespace<'_> {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

/// The rows of one block.
#[derive(Default)]
struct Entries {
    labels: Categories,
    /// The index and value of each pair, row after row.
    pairs: Vec<(u32, f64)>,
    /// Where each row's pairs end.
    ends: Vec<usize>,
}

pub(crate) struct Libsvm {
    blocks: Blocks,
    amount: Amount,
    threads: Threads,
    /// Unknown while training, until the whole file has been seen.
    first_index: Option<u32>,
    /// The model's number of features, if there is a model.
    width: Option<usize>,
    missing: Vec<f64>,
    warnings: Vec<String>,
}

impl Libsvm {
    pub fn open(
        mut blocks: Blocks,
        options: &ReadOptions,
        roles: &Roles,
        purpose: Purpose,
        threads: Threads,
    ) -> Result<Self> {
        let lists = [&roles.id, &roles.drop, &roles.keep];
        if roles.weight.is_some() || lists.iter().any(|list| !list.is_empty()) {
            return Err(Error::usage(
                "a LibSVM file has no named columns for --weight, --id, --drop or --keep",
            ));
        }
        let width = purpose.schema().map(|schema| schema.kinds.len());
        let mut first_index = options.first_index;
        let mut warnings = Vec::new();
        if let (None, Some(width)) = (first_index, width) {
            let sample = parse(blocks.sample()?, 0).unwrap_or_default().content.pairs;
            let has = |index| sample.iter().any(|pair| pair.0 as usize == index);
            first_index = Some(u32::from(!has(0)));
            if !has(0) && !has(width) {
                warnings
                    .push("indexes are taken to start at 1; if not, give --first-index 0".into());
            }
        }
        // Each batch makes a column for every feature, which has to be worth it.
        blocks.block_bytes = BLOCK_BYTES.max(width.unwrap_or(0) * 16);
        let (amount, missing) = (purpose.amount(), options.missing_numbers());
        Ok(Self { blocks, amount, threads, first_index, width, missing, warnings })
    }

    pub fn first_index(&self) -> Option<u32> {
        self.first_index
    }

    pub fn description(&self) -> String {
        format!("LibSVM, indexes from {}", self.first_index.unwrap_or(1))
    }

    /// The next rows: the features and then, unless they are read in batches, the labels.
    pub fn read(&mut self) -> Result<Rows> {
        let (lowest, mut parts) = (self.first_index.unwrap_or(0), Vec::new());
        let keep = |wave| parts.extend(wave);
        let tally =
            self.blocks.parse(self.amount, self.threads, |text| parse(text, lowest), keep)?;
        let indexes = || parts.iter().flat_map(|part: &Entries| &part.pairs).map(|pair| pair.0);
        let first = *self.first_index.get_or_insert_with(|| indexes().min().unwrap_or(1).min(1));
        let found = || indexes().max().map_or(0, |last| (last - first) as usize + 1);
        let width = self.width.unwrap_or_else(found);
        limits::check("columns", width, limits::COLUMNS)?;
        let mut columns = sparse_columns(&parts, first, width, &self.missing);
        if self.amount == Amount::All {
            let mut labels = Categories::default();
            parts.iter().for_each(|part| labels.append(&part.labels));
            columns.push(labels.into_column());
        }
        let warnings = std::mem::take(&mut self.warnings);
        Ok(Rows { count: tally.rows, columns, places: tally.into_places(), warnings })
    }
}

/// Pairs past `width` are left out: no model has a use for a feature that it never saw.
fn sparse_columns(
    parts: &[Entries],
    first: u32,
    width: usize,
    missing: &[f64],
) -> Vec<Column<'static>> {
    let mut counts = vec![0; width];
    for &(index, _) in parts.iter().flat_map(|part| &part.pairs) {
        counts.get_mut((index - first) as usize).into_iter().for_each(|count| *count += 1);
    }
    let room = |count| (Vec::with_capacity(count), Vec::with_capacity(count));
    let mut columns: Vec<_> = counts.into_iter().map(room).collect();
    let rows = parts.iter().flat_map(|part| {
        let starts = std::iter::once(&0).chain(&part.ends);
        starts.zip(&part.ends).map(|(&start, &end)| &part.pairs[start..end])
    });
    for (row, pairs) in rows.enumerate() {
        for &(index, value) in pairs {
            if let Some((rows, values)) = columns.get_mut((index - first) as usize) {
                rows.push(row as u32);
                values.push(if missing.contains(&value) { f64::NAN } else { value });
            }
        }
    }
    let column = |(rows, values): (Vec<u32>, Vec<f64>)| Column::Sparse {
        rows: rows.into(),
        values: values.into(),
    };
    columns.into_iter().map(column).collect()
}

fn parse(text: &str, lowest: u32) -> Result<Parsed<Entries>> {
    let mut parsed = Parsed::<Entries>::default();
    for line in lines(text) {
        let mut words = words(line).peekable();
        if words.peek().is_some() {
            let number = parsed.tally.lines;
            let label = words.next_if(|word| !word.contains(':'));
            let added = parsed.content.add_row(label, words, lowest);
            added.map_err(|problem| Error::new(problem).on_line(number))?;
            parsed.tally.add_row(number);
        }
        parsed.tally.lines += 1;
    }
    Ok(parsed)
}

impl Entries {
    fn add_row<'a>(
        &mut self,
        label: Option<&str>,
        words: impl Iterator<Item = &'a str>,
        lowest: u32,
    ) -> std::result::Result<(), String> {
        if let Some(labels) = label.filter(|label| label.contains(',')) {
            return Err(format!(
                "{} is several labels, but a row can have only one",
                quoted(labels)
            ));
        }
        self.labels.push(label.filter(|label| !label.eq_ignore_ascii_case("nan")));
        let start = self.pairs.len();
        for word in words.filter(|word| !word.starts_with("qid:")) {
            let (index, value) =
                pair(word).ok_or_else(|| format!("{} is not index:value", quoted(word)))?;
            limits::check("columns", index, limits::COLUMNS).map_err(|error| error.to_string())?;
            if index < lowest as usize {
                return Err("this line has the index 0, but indexes are taken to start at 1; \
                            if they start at 0, give --first-index 0 here and in training"
                    .into());
            }
            self.pairs.push((index as u32, value));
        }
        let row = &mut self.pairs[start..];
        row.sort_unstable_by_key(|pair| pair.0);
        if let Some(twins) = row.windows(2).find(|pairs| pairs[0].0 == pairs[1].0) {
            return Err(format!("the index {} is repeated", twins[0].0));
        }
        self.ends.push(self.pairs.len());
        Ok(())
    }
}
