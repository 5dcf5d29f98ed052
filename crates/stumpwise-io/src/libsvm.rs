//! Reads LibSVM (svmlight) files: on each line a label, then `index:value` for each feature that
//! is not zero.
//!
//! An `index:value` is an *entry*. The *first index*, 0 or 1, is the index of feature 0. A file
//! does not state it, so training infers it and the model remembers it. The columns stay sparse.

use stumpwise::{Column, Threads, limits};

use crate::blocks::{BlockReader, ParsedBlock};
use crate::categories::CategoryBuilder;
use crate::csv::lines;
use crate::detect::ReadContext;
use crate::error::quoted;
use crate::reader::{Chunk, ReadMode};
use crate::{Error, Result};

/// A file that starts with a label alone is LibSVM if one of this many more rows has an entry.
const MAX_ROWS_BEFORE_AN_ENTRY: usize = 100;

/// A block has at least this many bytes for each of the model's features. Every chunk makes a
/// column for every feature, and this keeps that cost below the cost of parsing.
const BLOCK_BYTES_PER_FEATURE: usize = 16;

/// Whether the start of a text is LibSVM.
pub(crate) fn looks_like(sample: &str) -> bool {
    let is_entry = |token: &str| parse_entry(token).is_some() || token.starts_with("qid:");
    let mut rows = lines(sample).map(tokens).filter(|row| row.clone().next().is_some());
    let Some(mut first_row) = rows.next() else { return false };
    let label = first_row.next().unwrap_or_default();
    let is_plausible = match first_row.clone().count() {
        // A lone token may be the header of a CSV file, or a row whose features are all zero.
        0 => {
            let mut later_tokens = rows.take(MAX_ROWS_BEFORE_AN_ENTRY).flatten();
            is_entry(label) || (label.parse::<f64>().is_ok() && later_tokens.any(is_entry))
        }
        // `1,2024-01-31 12:30` is a row of CSV.
        1 => !label.contains([',', ';', '|']),
        _ => true,
    };
    is_plausible && first_row.all(is_entry)
}

/// The index and value of `index:value`.
fn parse_entry(token: &str) -> Option<(usize, f64)> {
    // For tokens this short, `split_once` takes longer than parsing both numbers.
    let colon = token.bytes().position(|byte| byte == b':')?;
    Some((token[..colon].parse().ok()?, fast_float2::parse(&token[colon + 1..]).ok()?))
}

/// The tokens of a line, without its comment.
fn tokens(line: &str) -> std::str::SplitAsciiWhitespace<'_> {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

#[derive(Clone, Copy)]
struct Entry {
    index: u32,
    value: f64,
}

/// The rows of one block, in compressed sparse row (CSR) form.
#[derive(Default)]
struct SparseRows {
    labels: CategoryBuilder,
    /// The entries, row after row, and within a row by ascending index.
    entries: Vec<Entry>,
    /// Where each row's entries end.
    row_ends: Vec<usize>,
}

pub(crate) struct LibsvmReader {
    blocks: BlockReader,
    mode: ReadMode,
    threads: Threads,
    /// Unknown while training, until the whole file has been seen.
    first_index: Option<u32>,
    /// The model's number of features, if there is a model.
    width: Option<usize>,
    /// The values that stand for a missing one.
    missing: Vec<f64>,
    warnings: Vec<String>,
}

impl LibsvmReader {
    pub fn open(mut blocks: BlockReader, context: ReadContext) -> Result<Self> {
        let ReadContext { options, roles, purpose, threads } = context;
        let lists = [&roles.id, &roles.drop, &roles.keep];
        if roles.weight.is_some() || lists.iter().any(|list| !list.is_empty()) {
            return Err(Error::usage(
                "a LibSVM file has no named columns for --weight, --id, --drop or --keep",
            ));
        }
        let width = purpose.schema().map(|schema| schema.kinds.len());
        let mut first_index = options.first_index;
        let mut warnings = Vec::new();
        // A model that was not trained on LibSVM remembers no first index. Then an index 0 proves
        // that it is 0, and an index equal to the number of features proves that it is 1.
        if let (None, Some(width)) = (first_index, width) {
            let sample = parse_block(blocks.sample()?, 0).unwrap_or_default().content.entries;
            let has_index = |index| sample.iter().any(|entry| entry.index as usize == index);
            first_index = Some(if has_index(0) { 0 } else { 1 });
            if !has_index(0) && !has_index(width) {
                warnings
                    .push("indexes are taken to start at 1; if not, give --first-index 0".into());
            }
        }
        blocks.set_min_block_bytes(width.unwrap_or(0) * BLOCK_BYTES_PER_FEATURE);
        let (mode, missing) = (purpose.mode(), options.missing_numbers());
        Ok(Self { blocks, mode, threads, first_index, width, missing, warnings })
    }

    pub fn first_index(&self) -> Option<u32> {
        self.first_index
    }

    pub fn description(&self) -> String {
        format!("LibSVM, indexes from {}", self.first_index.unwrap_or(1))
    }

    /// The next chunk: the features and then, if the file is read whole, the labels.
    pub fn read(&mut self) -> Result<Chunk> {
        let lowest_index = self.first_index.unwrap_or(0);
        let mut blocks: Vec<SparseRows> = Vec::new();
        let parse = |text: &str| parse_block(text, lowest_index);
        let collect = |group| blocks.extend(group);
        let counter = self.blocks.parse(self.mode, self.threads, parse, collect)?;
        let indexes = || blocks.iter().flat_map(|block| &block.entries).map(|entry| entry.index);
        let inferred_first_index = || if indexes().any(|index| index == 0) { 0 } else { 1 };
        let first_index = *self.first_index.get_or_insert_with(inferred_first_index);
        let inferred_width = || indexes().max().map_or(0, |last| (last - first_index) as usize + 1);
        let width = self.width.unwrap_or_else(inferred_width);
        limits::check("columns", width, limits::COLUMNS)?;
        let mut columns = sparse_columns(&blocks, first_index, width, &self.missing);
        if self.mode == ReadMode::Whole {
            let mut labels = CategoryBuilder::default();
            blocks.iter().for_each(|block| labels.append(&block.labels));
            columns.push(labels.into_column());
        }
        let warnings = std::mem::take(&mut self.warnings);
        Ok(Chunk { rows: counter.rows, columns, places: counter.into_places(), warnings })
    }
}

/// Transposes rows into `width` columns. Entries past them are left out, because a model has no
/// use for a feature that it never saw.
fn sparse_columns(
    blocks: &[SparseRows],
    first_index: u32,
    width: usize,
    missing: &[f64],
) -> Vec<Column<'static>> {
    let mut counts = vec![0; width];
    for entry in blocks.iter().flat_map(|block| &block.entries) {
        if let Some(count) = counts.get_mut((entry.index - first_index) as usize) {
            *count += 1;
        }
    }
    let with_capacity = |count| (Vec::with_capacity(count), Vec::with_capacity(count));
    let mut columns: Vec<_> = counts.into_iter().map(with_capacity).collect();
    for (row, entries) in blocks.iter().flat_map(SparseRows::rows).enumerate() {
        for &Entry { index, value } in entries {
            if let Some((rows, values)) = columns.get_mut((index - first_index) as usize) {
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

fn parse_block(text: &str, lowest_index: u32) -> Result<ParsedBlock<SparseRows>> {
    let mut block = ParsedBlock::<SparseRows>::default();
    for line in lines(text) {
        let mut tokens = tokens(line).peekable();
        if tokens.peek().is_some() {
            let line_number = block.counter.lines;
            let label = tokens.next_if(|token| !token.contains(':'));
            let added = block.content.add_row(label, tokens, lowest_index);
            added.map_err(|error| error.on_line(line_number))?;
            block.counter.add_row(line_number);
        }
        block.counter.lines += 1;
    }
    Ok(block)
}

impl SparseRows {
    /// The entries of each row.
    fn rows(&self) -> impl Iterator<Item = &[Entry]> {
        let row_starts = std::iter::once(&0).chain(&self.row_ends);
        row_starts.zip(&self.row_ends).map(|(&start, &end)| &self.entries[start..end])
    }

    fn add_row<'a>(
        &mut self,
        label: Option<&str>,
        tokens: impl Iterator<Item = &'a str>,
        lowest_index: u32,
    ) -> Result<()> {
        if let Some(labels) = label.filter(|label| label.contains(',')) {
            let problem =
                format!("{} is several labels, but a row can have only one", quoted(labels));
            return Err(Error::new(problem));
        }
        self.labels.push(label.filter(|label| !label.eq_ignore_ascii_case("nan")));
        let start = self.entries.len();
        for token in tokens.filter(|token| !token.starts_with("qid:")) {
            let malformed = || Error::new(format!("{} is not index:value", quoted(token)));
            let (index, value) = parse_entry(token).ok_or_else(malformed)?;
            limits::check("columns", index, limits::COLUMNS)?;
            if index < lowest_index as usize {
                return Err(Error::new(
                    "this line has the index 0, but indexes are taken to start at 1; \
                     if they start at 0, give --first-index 0 here and in training",
                ));
            }
            self.entries.push(Entry { index: index as u32, value });
        }
        let row = &mut self.entries[start..];
        row.sort_unstable_by_key(|entry| entry.index);
        if let Some(pair) = row.windows(2).find(|pair| pair[0].index == pair[1].index) {
            return Err(Error::new(format!("the index {} is repeated", pair[0].index)));
        }
        self.row_ends.push(self.entries.len());
        Ok(())
    }
}
