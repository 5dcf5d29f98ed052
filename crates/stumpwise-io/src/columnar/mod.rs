//! Reads the formats that decode to Arrow arrays: Parquet and Feather, as one file or a folder.
//!
//! A table is a list of [`Part`]s, each one file, which are read one after another. All parts have
//! the same columns, in any order. A folder's names may add *partition columns*, whose value is the
//! same throughout a part.
//!
//! The requested columns are divided into [`ColumnGroup`]s, one for each thread. Every group has
//! its own decoder, and all of them advance by the same number of rows.

mod convert;
mod feather;
mod folder;
mod ids;
mod pages;
mod parquet;

use std::collections::VecDeque;
use std::path::Path;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use arrow_schema::{DataType, Field, Fields, Schema};
use stumpwise::text::counted;
use stumpwise::{Threads, limits};
use stumpwise_model::support::{check_memory, check_spare_memory, saved_index_columns};

use crate::categories::CategoryBuilder;
use crate::damage::damaged;
use crate::detect::ReadContext;
use crate::error::{RowPlaces, quoted};
use crate::header::Header;
use crate::input::Seekable;
use crate::reader::{Chunk, ColumnReader, ColumnRequest, ROWS_SO_FAR, ReadAs, ReadMode};
use crate::{Error, ReadOptions, Result, csv, period};

/// The cells in a record batch: 4 MiB of floats, which bounds the memory of streaming.
const BATCH_CELLS: usize = 1 << 19;

/// The fewest rows in a record batch. Each batch has a cost for every column, which would dominate
/// in a very wide table.
const MIN_BATCH_ROWS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ColumnarFormat {
    Parquet,
    Feather,
}

impl ColumnarFormat {
    /// The format of a file that starts with these bytes.
    pub fn of(head: &[u8]) -> Option<Self> {
        // The byte after each name keeps a CSV file whose first column has that name apart. In
        // Parquet it starts the header of the first page.
        if head.starts_with(b"PAR1\x15") {
            Some(Self::Parquet)
        } else {
            head.starts_with(b"ARROW1\0").then_some(Self::Feather)
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Feather => "Feather",
        }
    }
}

/// Record batches, decoded one at a time.
type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A file whose metadata has been read.
trait ArrowFile {
    /// The columns, with the types that the file declares.
    fn schema(&self) -> &Schema;

    /// The number of rows, if the metadata has it.
    fn rows(&self) -> Option<usize>;

    /// Whether a decoder of some columns can skip the bytes of the others.
    fn reads_columns_apart(&self) -> bool;

    /// Decodes the columns at `positions`, which ascend, in batches of at most `batch_rows`.
    fn batches(&self, positions: &[usize], batch_rows: usize) -> Result<RecordBatches>;
}

/// One file of a table.
struct Part {
    bytes: Seekable,
    format: ColumnarFormat,
    /// Its path within its folder, if it is in one.
    name: Option<String>,
    /// The name and value of each partition column. An empty value is a missing one.
    partition: Vec<(String, String)>,
}

impl Part {
    fn open(&self) -> Result<Box<dyn ArrowFile>> {
        Ok(match self.format {
            ColumnarFormat::Parquet => Box::new(parquet::ParquetFile::open(&self.bytes)?),
            ColumnarFormat::Feather => Box::new(feather::FeatherFile::open(&self.bytes)?),
        })
    }

    /// An error that says which part it is about.
    fn blame(&self, error: Error) -> Error {
        let Some(name) = &self.name else { return error };
        Error { problem: format!("in the part {name:?}, {}", error.problem), ..error }
    }

    /// The columns of the file, and then the partition columns that it does not hold itself.
    fn header(&self, schema: &Schema) -> Result<Header> {
        let stored = schema.fields().iter().map(|field| field.name());
        let keys = self.partition.iter().map(|(key, _)| key);
        let added = keys.filter(|key| schema.column_with_name(key).is_none());
        let mut header = Header::new(stored.chain(added).cloned().collect())?;
        let pandas_metadata = schema.metadata().get("pandas").map(String::as_str);
        header.index_columns.extend(saved_index_columns(&header.names, pandas_metadata));
        Ok(header)
    }
}

/// The part that is being read.
struct OpenPart {
    part: Part,
    groups: Vec<ColumnGroup>,
    /// The index of each request for a partition column, and this part's value of it.
    partition_values: Vec<(usize, String)>,
}

/// The columns that one thread decodes.
struct ColumnGroup {
    /// The index of each request that it serves, and that column's position in its batches.
    requests: Vec<(usize, usize)>,
    batches: RecordBatches,
}

/// What has been decoded for one request.
#[derive(Default)]
struct Decoded {
    arrays: Vec<ArrayRef>,
    /// The cells of a partition column.
    text: CategoryBuilder,
}

pub(crate) struct ColumnarReader {
    header: Header,
    /// The types that the first part declares. The header's further columns are partition columns.
    fields: Fields,
    /// For each feature of the model, whether periods stay the numbers that are stored.
    takes_ordinals: Vec<bool>,
    description: String,
    waiting: VecDeque<Part>,
    /// The first part's file, which was opened for its header.
    first_file: Option<Box<dyn ArrowFile>>,
    current: Option<OpenPart>,
    requests: Vec<ColumnRequest>,
    options: ReadOptions,
    mode: ReadMode,
    threads: Threads,
    rows_read: u64,
}

impl ColumnarReader {
    pub fn open_file(
        bytes: Seekable,
        format: ColumnarFormat,
        context: ReadContext,
    ) -> Result<Self> {
        let part = Part { bytes, format, name: None, partition: Vec::new() };
        Self::new(vec![part], format.name().into(), context)
    }

    pub fn open_folder(folder: &Path, context: ReadContext) -> Result<Self> {
        let parts = folder::list_parts(folder)?;
        let count = counted(parts.len(), "part", "parts");
        let description = format!("{}, {count}", parts[0].format.name());
        Self::new(parts, description, context)
    }

    /// There is at least one part.
    fn new(parts: Vec<Part>, description: String, context: ReadContext) -> Result<Self> {
        let first = &parts[0];
        let kinds = context.purpose.schema().map_or(&[][..], |schema| &schema.kinds);
        let file = first.open().map_err(|error| first.blame(error))?;
        Ok(Self {
            header: first.header(file.schema()).map_err(|error| first.blame(error))?,
            fields: file.schema().fields().clone(),
            takes_ordinals: kinds.iter().map(period::takes_ordinals).collect(),
            description,
            waiting: parts.into(),
            first_file: Some(file),
            current: None,
            requests: Vec::new(),
            options: context.options.clone(),
            mode: context.purpose.mode(),
            threads: context.threads,
            rows_read: 0,
        })
    }

    /// Makes the next part the current one, or `None` if there is no more.
    fn open_next_part(&mut self) -> Result<()> {
        self.current = None;
        let Some(part) = self.waiting.pop_front() else { return Ok(()) };
        let file = self.first_file.take().map_or_else(|| part.open(), Ok);
        let file = file.map_err(|error| part.blame(error))?;
        let mut open = OpenPart { part, groups: Vec::new(), partition_values: Vec::new() };
        self.start_decoding(&*file, &mut open).map_err(|error| open.part.blame(error))?;
        self.current = Some(open);
        Ok(())
    }

    fn start_decoding(&self, file: &dyn ArrowFile, open: &mut OpenPart) -> Result<()> {
        if self.mode == ReadMode::Whole {
            limits::check("rows", file.rows().unwrap_or(0), limits::ROWS)?;
        }
        let own_header = open.part.header(file.schema())?;
        check_has_columns(&own_header, &self.header, "is not there, but is in the first part")?;
        check_has_columns(&self.header, &own_header, "is there, but is not in the first part")?;
        // The index of each request for a column in the file, and the column's position there.
        let mut stored = Vec::new();
        for (index, request) in self.requests.iter().enumerate() {
            let name = &self.header.names[request.position];
            let absent = || Error::new("the column is not there").in_column(name);
            let position = own_header.position(name).ok_or_else(absent)?;
            if let Some(field) = file.schema().fields().get(position) {
                // This refuses a type that cannot be used, before any of it is decoded.
                let empty = [new_empty_array(field.data_type())];
                convert::to_column(field, &empty, request.read_as, &self.options)?;
                stored.push((index, position));
            } else {
                let found = open.part.partition.iter().find(|(key, _)| key == name);
                open.partition_values.push((index, found.ok_or_else(absent)?.1.clone()));
            }
        }
        let batch_rows = (BATCH_CELLS / self.requests.len().max(1)).max(MIN_BATCH_ROWS);
        let group_count = if file.reads_columns_apart() { self.threads.count() } else { 1 };
        for requests in stored.chunks(stored.len().div_ceil(group_count).max(1)) {
            open.groups.push(ColumnGroup::new(file, requests, batch_rows)?);
        }
        // Partition columns alone still need the number of rows.
        if stored.is_empty() {
            open.groups.push(ColumnGroup::new(file, &[], batch_rows)?);
        }
        Ok(())
    }

    /// Makes a column of each request's cells.
    fn convert(&self, decoded: Vec<Decoded>, mut chunk: Chunk) -> Result<Chunk> {
        let (names, options, places) = (&self.header.names, &self.options, &chunk.places);
        let (fields, takes_ordinals) = (&self.fields, &self.takes_ordinals);
        let convert = |(index, (request, decoded)): (usize, (&ColumnRequest, Decoded))| {
            let (name, read_as) = (&names[request.position], request.read_as);
            if decoded.text.codes.is_empty() {
                // The field gives the column its name, and says whether it holds periods.
                let field = match fields.get(request.position) {
                    Some(field) if takes_ordinals.get(index) != Some(&true) => Field::clone(field),
                    _ => Field::new(name, DataType::Null, true),
                };
                return Ok((convert::to_column(&field, &decoded.arrays, read_as, options)?, None));
            }
            if !decoded.arrays.is_empty() {
                let problem = "some parts hold it, and others have it only in their folder's name";
                return Err(Error::new(problem).in_column(name));
            }
            let parsed = csv::parse_cells(name, &decoded.text, read_as, options, places)?;
            Ok((parsed.column, parsed.warning))
        };
        for converted in self.threads.map(self.requests.iter().zip(decoded).enumerate(), convert) {
            let (column, warning) = converted?;
            chunk.columns.push(column);
            chunk.warnings.extend(warning);
        }
        Ok(chunk)
    }
}

/// Refuses if `header` lacks a column that `other` has. A saved index may come and go.
fn check_has_columns(header: &Header, other: &Header, problem: &str) -> Result<()> {
    for (position, name) in other.names.iter().enumerate() {
        if header.position(name).is_none() && !other.index_columns.contains(&position) {
            return Err(Error::new(format!("the column {} {problem}", quoted(name))));
        }
    }
    Ok(())
}

impl ColumnGroup {
    /// `requests` has the index of each request, and its column's position in the file.
    fn new(file: &dyn ArrowFile, requests: &[(usize, usize)], batch_rows: usize) -> Result<Self> {
        let mut positions: Vec<usize> = requests.iter().map(|&(_, position)| position).collect();
        positions.sort_unstable();
        positions.dedup();
        let in_batch = |position| positions.partition_point(|&other| other < position);
        let requests = requests.iter().map(|&(index, position)| (index, in_batch(position)));
        Ok(Self { requests: requests.collect(), batches: file.batches(&positions, batch_rows)? })
    }
}

impl OpenPart {
    /// Decodes up to `max_batches` into `decoded`, which holds `earlier_rows`, and returns the number of rows.
    fn decode(
        &mut self,
        max_batches: usize,
        earlier_rows: usize,
        threads: Threads,
        decoded: &mut [Decoded],
    ) -> Result<usize> {
        let columns = decoded.len();
        let decode = |group: &mut ColumnGroup| -> Result<Vec<RecordBatch>> {
            let mut rows = earlier_rows;
            let keep = |batch: Result<RecordBatch>| {
                let batch = batch?;
                rows += batch.num_rows();
                check_spare_memory(ROWS_SO_FAR, rows * columns * size_of::<f64>())?;
                Ok(batch)
            };
            group.batches.by_ref().take(max_batches).map(keep).collect()
        };
        let batches_by_group = threads.map(&mut self.groups, decode);
        let mut rows = None;
        for (group, batches) in self.groups.iter().zip(batches_by_group) {
            let batches = batches?;
            let group_rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
            if *rows.get_or_insert(group_rows) != group_rows {
                let kind = format!("{} file", self.part.format.name());
                return Err(damaged(&kind, "its columns differ in length"));
            }
            for &(index, column) in &group.requests {
                decoded[index]
                    .arrays
                    .extend(batches.iter().map(|batch| batch.column(column).clone()));
            }
        }
        let rows = rows.unwrap_or(0);
        for (index, value) in self.partition_values.iter().filter(|_| rows > 0) {
            let text = &mut decoded[*index].text;
            let code = text.code_of(value);
            text.codes.resize(text.codes.len() + rows, code);
        }
        Ok(rows)
    }
}

impl ColumnReader for ColumnarReader {
    fn header(&self) -> &Header {
        &self.header
    }

    fn description(&self) -> String {
        self.description.clone()
    }

    fn select(&mut self, requests: &[ColumnRequest]) -> Result<()> {
        // A Parquet file's dictionary is decoded to plain values, but they are still categories.
        let refine = |&request: &ColumnRequest| match (
            request.read_as,
            self.fields.get(request.position).map(|field| field.data_type()),
        ) {
            (ReadAs::Inferred | ReadAs::Target, Some(DataType::Dictionary(..))) => {
                ColumnRequest { read_as: ReadAs::Categories, ..request }
            }
            _ => request,
        };
        self.requests = requests.iter().map(refine).collect();
        self.open_next_part()
    }

    fn read(&mut self) -> Result<Chunk> {
        let max_batches = if self.mode == ReadMode::Whole { usize::MAX } else { 1 };
        let mut decoded: Vec<Decoded> = self.requests.iter().map(|_| Decoded::default()).collect();
        let mut rows = 0;
        while let Some(open) = &mut self.current {
            let added = open.decode(max_batches, rows, self.threads, &mut decoded);
            rows += added.map_err(|error| open.part.blame(error))?;
            limits::check("rows", rows, limits::ROWS)?;
            if self.mode == ReadMode::Streaming && rows > 0 {
                break;
            }
            self.open_next_part()?;
        }
        let places = RowPlaces::RowsAfter(self.rows_read);
        self.rows_read += rows as u64;
        // A converted column is at least float32, and then replaces its decoded arrays.
        check_memory::<f32>("the columns of the table", &[rows, decoded.len()])?;
        self.convert(decoded, Chunk { rows, columns: Vec::new(), places, warnings: Vec::new() })
    }
}
