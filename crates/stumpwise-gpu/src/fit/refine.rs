//! Answers bin queries: from a node's histogram where that is fine enough, and otherwise from its
//! rows, in one scan for all nodes.
//!
//! Listed rows come back as *records*, in any order. A record is the query's number with the row's
//! class in the low 16 bits, then the row's value and its contributions.

use stumpwise::Result;
use stumpwise::backend::{
    BinQuery, ListedRows, NodeId, Refine, RefineRequest, Refinement, Refinements,
};

use super::histograms::Histogram;
use super::{DeviceFit, QueuedReply};
use crate::cuda::{Grid, Slice, Stream};
use crate::kernels::{
    self, BinFilter, BinRange, CellRun, NONE, ROW_PADDING, RefineArgs, RowQuery, THREADS, grid_for,
};

/// Room is first made for this many words of records. If there are more, the scan is repeated.
const FIRST_RECORD_WORDS: usize = 1 << 22;

/// This many words of records come back before their number is known, which mostly saves a wait.
const EAGER_RECORD_WORDS: usize = 1 << 15;

/// A query that needs rows.
struct ScanQuery {
    node: NodeId,
    feature: u32,
    query: RowQuery,
}

fn list_count(request: &RefineRequest) -> usize {
    request.queries.iter().filter(|query| query.shift.is_none()).count()
}

impl DeviceFit {
    /// It waits for its own result, which may call for a second scan.
    pub(super) fn refine(&self, stream: &mut Stream, step: &Refine) -> Result<QueuedReply> {
        let cells_of = |request: &RefineRequest| {
            self.width() * request.queries.iter().map(BinQuery::cells).sum::<usize>()
        };
        let cell_words: usize = step.requests.iter().map(cells_of).sum();
        let record_words = 2 + self.channels.contributions_per_row();
        let lists: usize = step.requests.iter().map(list_count).sum();
        let mut room =
            FIRST_RECORD_WORDS.min((lists * self.table.rows()).saturating_mul(record_words));
        let (cells, records) = loop {
            // The cells, the number of records and the records lie together, for one copy.
            let out = stream.scratch(cell_words + 1 + room)?;
            stream.fill_zero(out.range(0..cell_words + 1))?;
            self.queue_queries(stream, step, out, cell_words)?;
            let mut cells =
                stream.read(out.range(0..out.len().min(cell_words + 1 + EAGER_RECORD_WORDS)))?;
            let mut records = cells.split_off(cell_words + 1);
            let needed = cells[cell_words] as usize * record_words;
            if needed <= room {
                records.truncate(needed);
                records
                    .extend(stream.read(
                        out.range(cell_words + 1 + records.len()..cell_words + 1 + needed),
                    )?);
                break (cells, records);
            }
            room = needed;
        };
        let mut by_query: Vec<Vec<&[u64]>> = vec![Vec::new(); lists];
        records
            .chunks(record_words)
            .for_each(|record| by_query[(record[0] >> 16) as usize].push(record));
        let (mut cells, mut by_query) = (&cells[..], &by_query[..]);
        let answer = |request| Refinement {
            cells: cells.split_off(..cells_of(request)).unwrap_or_default().to_vec(),
            listed: vec![listed_rows(
                by_query.split_off(..list_count(request)).unwrap_or_default(),
            )],
        };
        Ok(QueuedReply::Ready(Refinements(step.requests.iter().map(answer).collect()).into()))
    }

    /// `out` gets `cell_words` sums, then the number of records, and then as many as fit.
    fn queue_queries(
        &self,
        stream: &mut Stream,
        step: &Refine,
        mut out: Slice<u64>,
        cell_words: usize,
    ) -> Result<()> {
        let cells = out.take(cell_words);
        let (mut runs, mut scanned) = (Vec::new(), Vec::new());
        let (mut next_sum, mut list_numbers) = (0, 0..);
        for RefineRequest { node, queries } in &step.requests {
            let histogram = self.histogram(*node)?;
            for query in queries {
                let own = next_sum..next_sum + query.cells() * self.width();
                next_sum = own.end;
                if let Some(run) = self.run_that_answers(histogram, query, cells.range(own.clone()))
                {
                    runs.push(run);
                    continue;
                }
                let out = if query.shift.is_some() { Some(own.start) } else { list_numbers.next() };
                let row_query = RowQuery {
                    out: out.unwrap_or(0) as u64,
                    first: query.first.into(),
                    last: query.last.into(),
                    furthest_last: 0,
                    shift: query.shift.map_or(NONE, u32::from),
                };
                scanned.push(ScanQuery { node: *node, feature: query.feature, query: row_query });
            }
        }
        self.read_cells(stream, &runs)?;
        if scanned.is_empty() { Ok(()) } else { self.scan(stream, scanned, cells, out) }
    }

    /// A histogram can answer if its cells are fine enough, and none is only partly asked for.
    fn run_that_answers(
        &self,
        histogram: &Histogram,
        query: &BinQuery,
        out: Slice<u64>,
    ) -> Option<CellRun> {
        let feature = query.feature as usize;
        let own_shift = histogram.layout.features[feature].shift;
        let shift = query.shift.filter(|&shift| u32::from(shift) >= own_shift)?;
        let (lowest, highest) = self.table.occupancy[feature].occupied?;
        let ends_cell = |bin: u16| u32::from(bin).trailing_zeros() >= own_shift;
        let is_whole = (query.first <= lowest || ends_cell(query.first - 1))
            && (query.last >= highest || ends_cell(query.last));
        is_whole.then(|| histogram.run(feature, [query.first, query.last], shift, out))
    }

    fn scan(
        &self,
        stream: &mut Stream,
        mut scanned: Vec<ScanQuery>,
        cells: Slice<u64>,
        mut records: Slice<u64>,
    ) -> Result<()> {
        let mut nodes: Vec<_> = scanned.iter().map(|own| own.node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        scanned.sort_unstable_by_key(|own| (own.feature, own.node, own.query.first));
        let features = self.table.features();
        let mut feature_masks = vec![0u32; features.div_ceil(32) * nodes.len()];
        let mut ranges = vec![BinRange { inverted_first: 0, last: 0 }; features * nodes.len()];
        let mut query_starts = vec![0u32; ranges.len() + 1];
        for ScanQuery { node, feature, query } in &mut scanned {
            let (feature, position) =
                (*feature as usize, nodes.partition_point(|other| other < node));
            let pair = feature * nodes.len() + position;
            feature_masks[feature / 32 * nodes.len() + position] |= 1 << (feature % 32);
            ranges[pair].inverted_first = ranges[pair].inverted_first.max(!query.first);
            ranges[pair].last = ranges[pair].last.max(query.last);
            query.furthest_last = ranges[pair].last;
            query_starts[pair + 1] += 1;
        }
        (1..query_starts.len()).for_each(|pair| query_starts[pair] += query_starts[pair - 1]);
        let args = RefineArgs {
            table: self.table.view,
            state: self.state,
            nodes: self.nodes.index(stream, &nodes)?,
            filter: BinFilter {
                nodes: nodes.len() as u64,
                feature_masks: stream.stage(&feature_masks)?,
                ranges: stream.stage(&ranges)?,
            },
            queries: stream.stage(&scanned.iter().map(|own| own.query).collect::<Vec<_>>())?,
            query_starts: stream.stage(&query_starts)?,
            cells,
            record_count: records.take(1),
            records,
        };
        // SAFETY: the features exist, each query has cells for all its bins, and the kernel writes
        // only the records that fit.
        unsafe { stream.launch(kernels::refine_from_rows, self.scan_grid(stream), &args) }
    }

    /// The grid of a kernel that calls `scan_rows`, in which a block takes a whole tile at a time.
    pub(super) fn scan_grid(&self, stream: &Stream) -> Grid {
        grid_for(stream.gpu, self.state.nodes.len() / (ROW_PADDING / THREADS) as usize)
    }
}

/// The rows of some queries, from the records of each.
fn listed_rows(by_query: &[Vec<&[u64]>]) -> ListedRows {
    let mut listed = ListedRows::default();
    for records in by_query {
        for record in records {
            listed.classes.push(record[0] as u16);
            listed.values.push(f64::from_bits(record[1]));
            listed.contributions.extend_from_slice(&record[2..]);
        }
        listed.ends.push(listed.values.len());
    }
    listed
}
