//! Answers bin queries: from a node's histogram where that is fine enough, and otherwise from its
//! rows.
//!
//! A query matches few rows, which lie far apart. So the rows of many queries are found first and
//! then gathered together, and their cache misses overlap.

use stumpwise_model::Result;
use stumpwise_model::support::check_memory;

use super::batch::{RowBatch, RowRun, add_row_runs};
use super::find::{FinderScratch, RowFinder};
use super::shard::ShardData;
use super::state::FitState;
use crate::backend::{
    BinQuery, ListedRows, Refine, RefineRequest, Refinement, Refinements, cell_of,
};

/// Found rows are gathered and summed once they are this many, which still fit the first-level
/// cache. `benchmarks.grid --groups Rows` measures it.
const ROWS_SUMMED_TOGETHER: usize = 1 << 10;

/// Memory that is reused from step to step. Vectors that grew anew each time would end up in
/// another thread's arena of the allocator, and wait for its lock.
#[derive(Default)]
pub struct RefineScratch {
    finder: FinderScratch,
    row_queries: Vec<RowQuery>,
    /// The rows of the queries that ask for a list.
    listed: Vec<u32>,
    /// The rows of those that ask for cells.
    unsummed: UnsummedRows,
}

/// A query that the histogram could not answer.
#[derive(Clone, Copy)]
struct RowQuery {
    query: BinQuery,
    /// The position of its first cell in the answer.
    first_cell: usize,
    uses_index: bool,
}

/// Rows that wait to be added to the cells of an answer.
#[derive(Default)]
struct UnsummedRows {
    rows: Vec<u32>,
    runs: Vec<RowRun>,
}

impl UnsummedRows {
    /// Finds the rows of each cell of 2^`shift` bins that a query asks for.
    fn find(&mut self, data: ShardData, finder: &mut RowFinder, row_query: &RowQuery, shift: u8) {
        let RowQuery { query, first_cell, uses_index } = row_query;
        let (feature, lowest_cell) = (query.feature as usize, cell_of(query.first, shift));
        if let Some(bins) = data.binned.dense_bins(feature).filter(|_| !uses_index) {
            // These rows come in no order of bins, so each is a run of its own.
            let first = self.rows.len();
            finder.find_by_reading(query, &mut self.rows);
            self.runs.extend((first + 1..).zip(&self.rows[first..]).map(|(end, &row)| RowRun {
                end,
                cell: first_cell + cell_of(bins.of_row(row), shift) - lowest_cell,
            }));
            return;
        }
        for cell in lowest_cell..lowest_cell + query.cells() {
            let first_bin =
                (cell << shift).saturating_sub((1 << shift) - 1).max(query.first.into());
            let last_bin = (cell << shift).min(query.last.into());
            let start = self.rows.len();
            finder.find_by_index(feature, first_bin..last_bin + 1, &mut self.rows);
            if self.rows.len() > start {
                self.runs
                    .push(RowRun { end: self.rows.len(), cell: first_cell + cell - lowest_cell });
            }
        }
    }

    /// Adds the rows to their cells, and forgets them.
    fn drain_into(
        &mut self,
        state: &FitState,
        batch: &mut RowBatch,
        cells: &mut [u64],
    ) -> Result<()> {
        if self.rows.len() <= state.max_gathered_rows() {
            batch.reset_for_rows();
            state.gather(&self.rows, batch);
            batch.check_interrupt_if_long()?;
            add_row_runs(batch, &self.runs, state.channels, cells);
        } else {
            let (width, mut start) = (state.channels.width(), 0);
            for &RowRun { end, cell } in &self.runs {
                let cell = &mut cells[cell * width..][..width];
                state.add_rows_to(&self.rows[start..end], &state.sample_counts, batch, cell)?;
                start = end;
            }
        }
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        self.rows.clear();
        self.runs.clear();
    }
}

impl FitState {
    pub fn refine(
        &self,
        data: ShardData,
        step: &Refine,
        batch: &mut RowBatch,
        scratch: &mut RefineScratch,
    ) -> Result<Refinements> {
        let answers =
            step.requests.iter().map(|request| self.answer(data, request, batch, scratch));
        answers.collect::<Result<_>>().map(Refinements)
    }

    fn answer(
        &self,
        data: ShardData,
        request: &RefineRequest,
        batch: &mut RowBatch,
        scratch: &mut RefineScratch,
    ) -> Result<Refinement> {
        let RefineScratch { finder, row_queries, listed, unsummed } = scratch;
        let mut finder = RowFinder::new(data, self.sampled_rows(request.node), finder);
        let mut cells = self.answer_from_histogram(data, request, &finder, row_queries)?;
        let mut ends = Vec::with_capacity(row_queries.len());
        listed.clear();
        // An interrupted answer may have left some.
        unsummed.clear();
        for row_query @ RowQuery { query, uses_index, .. } in &*row_queries {
            if let Some(shift) = query.shift {
                unsummed.find(data, &mut finder, row_query, shift);
                if unsummed.rows.len() >= ROWS_SUMMED_TOGETHER {
                    unsummed.drain_into(self, batch, &mut cells)?;
                }
            } else {
                match uses_index {
                    true => finder.find_by_index(query.feature as usize, query.bins(), listed),
                    false => finder.find_by_reading(query, listed),
                }
                ends.push(listed.len());
            }
        }
        if !unsummed.rows.is_empty() {
            unsummed.drain_into(self, batch, &mut cells)?;
        }
        Ok(Refinement { cells, listed: vec![self.list_rows(data, request, listed, ends, batch)?] })
    }

    /// The cells of all queries. Those that need rows are left at 0, and noted in `row_queries`.
    fn answer_from_histogram(
        &self,
        data: ShardData,
        request: &RefineRequest,
        finder: &RowFinder,
        row_queries: &mut Vec<RowQuery>,
    ) -> Result<Vec<u64>> {
        let (histogram, width) =
            (&self.nodes[request.node as usize].histogram, self.channels.width());
        let cell_count: usize = request.queries.iter().map(BinQuery::cells).sum();
        check_memory::<u64>("the finer cells of a node", &[cell_count, width])?;
        let mut cells = vec![0; cell_count * width];
        let mut first_cell = 0;
        row_queries.clear();
        for queries in request.queries.chunk_by(|a, b| a.feature == b.feature) {
            let first_of_feature = row_queries.len();
            for query in queries {
                let own_cells = &mut cells[first_cell * width..][..query.cells() * width];
                if !histogram.try_answer(data, self.channels, query, own_cells) {
                    row_queries.push(RowQuery { query: *query, first_cell, uses_index: false });
                }
                first_cell += query.cells();
            }
            // A feature's bins are read once for all its queries, so those choose their way together.
            let (feature, own) =
                (queries[0].feature as usize, &mut row_queries[first_of_feature..]);
            if !own.is_empty() && finder.prefers_index(feature, own.iter().map(|own| &own.query)) {
                own.iter_mut().for_each(|own| own.uses_index = true);
            }
        }
        Ok(cells)
    }

    /// The values, classes and contributions of the `rows` that a request's queries list. Each
    /// query's rows end at its entry in `ends`.
    fn list_rows(
        &self,
        data: ShardData,
        request: &RefineRequest,
        rows: &[u32],
        ends: Vec<usize>,
        batch: &mut RowBatch,
    ) -> Result<ListedRows> {
        // The batch and the reply each have a copy.
        let shape = [2, rows.len(), self.channels.contributions_per_row()];
        check_memory::<u64>("the rows that the split search sorts", &shape)?;
        let mut values = Vec::with_capacity(rows.len());
        let listing = request.queries.iter().filter(|query| query.shift.is_none());
        for (query, &end) in listing.zip(&ends) {
            data.read_values(query.feature as usize, &rows[values.len()..end], &mut values);
        }
        batch.reset_for_rows();
        self.gather(rows, batch);
        if !self.sums_weights() {
            self.append_classes(rows, &mut batch.classes);
        }
        let (classes, contributions) = (batch.classes.clone(), batch.contributions.clone());
        Ok(ListedRows { ends, values, classes, contributions })
    }
}
