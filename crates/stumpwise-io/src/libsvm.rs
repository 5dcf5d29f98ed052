//! Reads LibSVM (svmlight) files: on each line a label, then `index:value` for each feature that
//! is not zero.
//!
//! An `index:value` is an *entry*. The *first index*, 0 or 1, is the index of feature 0. A file
//! does not state it, so training infers it and the model remembers it. The columns stay sparse.
//!
//! XGBoost's files may start a line with `label:weight`, which looks like an entry, and rows to
//! predict may have no label at all. [`LineStart`] tells these apart, once for the whole file.

use foldhash::HashSet;
use stumpwise::{Column, Threads, limits};
use stumpwise_model::support::{check_memory, check_spare_memory};

use crate::blocks::{BlockReader, ParsedBlock};
use crate::categories::CategoryBuilder;
use crate::csv::lines;
use crate::detect::ReadContext;
use crate::error::quoted;
use crate::reader::{Chunk, Purpose, ROWS_SO_FAR, ReadMode};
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
        // `1,2024-01-31 12:30` and `2024-01-31 12:30` are rows of CSV.
        1 => !label.contains([',', ';', '|']) && !looks_like_date(label),
        _ => true,
    };
    is_plausible && first_row.all(is_entry)
}

fn looks_like_date(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_digit()) && token.matches(['-', '/', '.']).count() == 2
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

/// What a line's first token is, if it has a colon.
#[derive(Clone, Copy, PartialEq)]
enum LineStart {
    /// An entry, in a row that has no label.
    Entry,
    LabelAndWeight,
    /// It could be either, so such a line is refused.
    Ambiguous,
}

impl LineStart {
    /// Decides from the sample, unless `--label-weights` does.
    fn detect(sample: &str, context: ReadContext) -> Self {
        if let Some(has_weights) = context.options.label_weights {
            return if has_weights { Self::LabelAndWeight } else { Self::Entry };
        }
        let lowest_index = context.options.first_index.unwrap_or(0) as usize;
        let mut possible_labels = HashSet::default();
        let (mut has_bare_label, mut is_no_entry, mut are_sorted) = (false, false, true);
        let mut breaks_order = false;
        for mut tokens in lines(sample).map(tokens) {
            let Some(first) = tokens.next() else { continue };
            let Some((label, _)) = first.split_once(':') else {
                has_bare_label = true;
                continue;
            };
            let indexes: Vec<usize> =
                tokens.clone().filter_map(parse_entry).map(|(index, _)| index).collect();
            are_sorted &= indexes.is_sorted();
            // A label may have a sign or a fraction, and comes before any `qid:`.
            match label.parse::<usize>().ok().filter(|_| !label.starts_with('+')) {
                Some(index) if !indexes.contains(&index) => {
                    is_no_entry |= tokens.next().is_some_and(|token| token.starts_with("qid:"));
                    breaks_order |= indexes.first().is_some_and(|&next| next < index);
                    possible_labels.insert(index);
                }
                _ => is_no_entry |= label.parse::<f64>().is_ok(),
            }
        }
        let classes = context.purpose.schema().map_or(&[][..], |schema| schema.labels());
        let classes: HashSet<String> = classes.iter().map(ToString::to_string).collect();
        let are_classes = possible_labels.len() > 1
            && possible_labels.iter().all(|label| classes.contains(&label.to_string()));
        let is_below_first_index = possible_labels.iter().any(|&label| label < lowest_index);
        let is_prediction = matches!(context.purpose, Purpose::Prediction(_));
        if is_no_entry || (breaks_order && are_sorted && !has_bare_label) {
            Self::LabelAndWeight
        } else if has_bare_label || are_classes || is_below_first_index || !is_prediction {
            Self::Ambiguous
        } else {
            Self::Entry
        }
    }
}

/// The rows of one block, in compressed sparse row (CSR) form.
#[derive(Default)]
struct SparseRows {
    labels: CategoryBuilder,
    /// Empty unless lines start with `label:weight`.
    weights: Vec<f64>,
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
    line_start: LineStart,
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
        if roles.weight.is_some()
            || roles.group.is_some()
            || lists.iter().any(|list| !list.is_empty())
        {
            return Err(Error::usage(
                "a LibSVM file has no named columns for --weight, --group, --id, --drop or --keep",
            ));
        }
        let width = purpose.schema().map(|schema| schema.kinds.len());
        let mut first_index = options.first_index;
        let line_start = LineStart::detect(blocks.sample()?, context);
        let mut warnings = Vec::new();
        // A model that was not trained on LibSVM remembers no first index. Then an index 0 proves
        // that it is 0, and an index equal to the number of features proves that it is 1.
        if let (None, Some(width)) = (first_index, width) {
            let sample =
                parse_block(blocks.sample()?, 0, line_start).unwrap_or_default().content.entries;
            let has_index = |index| sample.iter().any(|entry| entry.index as usize == index);
            first_index = Some(if has_index(0) { 0 } else { 1 });
            if !has_index(0) && !has_index(width) {
                warnings
                    .push("indexes are taken to start at 1; if not, give --first-index 0".into());
            }
        }
        blocks.set_min_block_bytes(width.unwrap_or(0) * BLOCK_BYTES_PER_FEATURE);
        let (mode, missing) = (purpose.mode(), options.missing_markers().numbers);
        Ok(Self { blocks, mode, threads, first_index, line_start, width, missing, warnings })
    }

    pub fn first_index(&self) -> Option<u32> {
        self.first_index
    }

    pub fn has_weights(&self) -> bool {
        self.line_start == LineStart::LabelAndWeight
    }

    pub fn description(&self) -> String {
        let weights = if self.has_weights() { ", row weights" } else { "" };
        format!("LibSVM, indexes from {}{weights}", self.first_index.unwrap_or(1))
    }

    /// The next chunk: the features and then, if the file is read whole, the labels and any weights.
    pub fn read(&mut self) -> Result<Chunk> {
        let lowest_index = self.first_index.unwrap_or(0);
        let mut blocks: Vec<SparseRows> = Vec::new();
        let parse = |text: &str| parse_block(text, lowest_index, self.line_start);
        let mut entries = 0;
        let collect = |group: Vec<SparseRows>| {
            entries += group.iter().map(|block| block.entries.len()).sum::<usize>();
            blocks.extend(group);
            Ok(check_spare_memory(ROWS_SO_FAR, entries * size_of::<Entry>())?)
        };
        let counter = self.blocks.parse(self.mode, self.threads, parse, collect)?;
        let indexes = || blocks.iter().flat_map(|block| &block.entries).map(|entry| entry.index);
        let inferred_first_index = || if indexes().any(|index| index == 0) { 0 } else { 1 };
        let first_index = *self.first_index.get_or_insert_with(inferred_first_index);
        let inferred_width = || indexes().max().map_or(0, |last| (last - first_index) as usize + 1);
        let width = self.width.unwrap_or_else(inferred_width);
        limits::check("columns", width, limits::COLUMNS)?;
        check_memory::<Entry>("the columns of the table", &[entries])?;
        let mut columns = sparse_columns(&blocks, first_index, width, &self.missing);
        if self.mode == ReadMode::Whole {
            let mut labels = CategoryBuilder::default();
            blocks.iter().for_each(|block| labels.append(&block.labels));
            // A push alone would double the memory of a very wide table.
            columns.reserve_exact(2);
            columns.push(labels.into_column());
            if self.has_weights() {
                let weights = blocks.iter().flat_map(|block| &block.weights);
                columns.push(weights.copied().collect::<Vec<f64>>().into());
            }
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

fn parse_block(
    text: &str,
    lowest_index: u32,
    line_start: LineStart,
) -> Result<ParsedBlock<SparseRows>> {
    let mut block = ParsedBlock::<SparseRows>::default();
    for line in lines(text) {
        let mut tokens = tokens(line).peekable();
        if tokens.peek().is_some() {
            let line_number = block.counter.lines;
            let rows = &mut block.content;
            let is_label = |token: &&str| {
                !token.contains(':')
                    || (line_start != LineStart::Entry && !token.starts_with("qid:"))
            };
            let added = rows
                .add_label(tokens.next_if(is_label), line_start)
                .and_then(|()| rows.add_entries(tokens, lowest_index));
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

    /// Starts a row, with its first token unless that is an entry.
    fn add_label(&mut self, token: Option<&str>, line_start: LineStart) -> Result<()> {
        let (label, weight) = match token.and_then(|token| token.split_once(':')) {
            Some((label, weight)) => (Some(label), Some(weight)),
            None => (token, None),
        };
        let token = || quoted(token.unwrap_or_default());
        if label.is_some_and(|label| label.contains(',')) {
            let problem = format!("{} is several labels, but a row can have only one", token());
            return Err(Error::new(problem));
        }
        if line_start == LineStart::LabelAndWeight {
            let malformed = |_| Error::new(format!("{} is not label:weight", token()));
            self.weights.push(weight.map_or(Ok(1.0), fast_float2::parse).map_err(malformed)?);
        } else if weight.is_some() {
            return Err(Error::new(format!(
                "{} may be label:weight, or a feature of a row whose label is missing: \
                 give --label-weights true or false",
                token()
            )));
        }
        self.labels.push(label.filter(|label| !label.eq_ignore_ascii_case("nan")));
        Ok(())
    }

    /// Ends a row.
    fn add_entries<'a>(
        &mut self,
        tokens: impl Iterator<Item = &'a str>,
        lowest_index: u32,
    ) -> Result<()> {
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
