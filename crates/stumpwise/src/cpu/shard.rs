//! A run of rows with all their state, and the dispatch of steps.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::binned::{Binned, Slab};
use super::buffer::{Buffer, Spares};
use super::histogram::{Cells, Frame};
use super::inspect::Scratch;
use super::row_set::{RowSet, set_bit};
use crate::rows::formula::image;
use crate::rows::{Channels, Grid, NO_GROUP, NodeId, Reply, Rows, Start, Step, Store};
use crate::{Column, Error, Result, Target, Threads};

/// With up to this many groups, each has a bit mask, so that its rows in a node are found at once.
const MASKED_GROUPS: usize = 32;

/// A node of the tree being grown.
#[derive(Default)]
pub struct Node {
    pub rows: RowSet,
    /// Those of them that are drawn, once they were asked for.
    pub drawn: OnceLock<RowSet>,
    /// Its row count by group, then its cover.
    pub tally: Vec<u64>,
    /// Each slab's cells, or nothing.
    pub histogram: Vec<Cells>,
}

/// What a fit knows of each row. Rows are counted from the shard's first.
pub struct State {
    pub channels: Channels,
    pub unit: f64,
    pub groups: Vec<u16>,
    pub group_count: usize,
    pub group_masks: Vec<Vec<u64>>,
    pub weights: Buffer<f64>,
    /// The images of the weights, summed by group.
    pub totals: Vec<u64>,
    pub scores: Vec<f64>,
    /// Each row's amounts, for channels in which they are more than its weight.
    pub amounts: Buffer<u64>,
    /// How many times each row counts, or nothing if every row counts once.
    pub times: Vec<u32>,
    /// A bit for each row that counts, or nothing likewise.
    pub drawn: Vec<u64>,
    pub nodes: Vec<Node>,
}

impl Node {
    pub fn forget_histogram(&mut self, source: Source) {
        self.histogram.drain(..).for_each(|cells| cells.recycle(source.spares));
    }
}

/// Each is written by a thread of its own, so none shares a cache line with another.
#[repr(align(128))]
pub struct Shard<'a> {
    store: Arc<Store<'a>>,
    /// Its rows, counted from the store's first.
    range: Range<usize>,
    binned: Arc<Binned>,
    /// The slabs that it keeps histograms of.
    slabs: Range<usize>,
    grid: Arc<Grid>,
    state: Option<State>,
    spares: Spares,
    scratch: Scratch,
}

impl Clone for Shard<'_> {
    fn clone(&self) -> Self {
        let (store, binned, grid) = (self.store.clone(), self.binned.clone(), self.grid.clone());
        Self {
            store,
            range: self.range.clone(),
            binned,
            slabs: self.slabs.clone(),
            grid,
            state: None,
            spares: Spares::default(),
            scratch: Scratch::default(),
        }
    }
}

pub fn out_of_order() -> Error {
    Error::Backend("a step came out of order".into())
}

/// What a shard's steps read but never change.
#[derive(Clone, Copy)]
pub struct Source<'s> {
    pub data: &'s crate::Dataset<'s>,
    /// The shard's first row, counted from the store's first.
    pub offset: usize,
    pub rows: usize,
    /// The number of the shard's first row.
    pub first_row: u64,
    pub binned: &'s Binned,
    pub grid: &'s Grid,
    pub spares: &'s Spares,
    /// The slabs that are summed, and the position of the first among all.
    pub slabs: &'s [Slab],
    pub first_slab: usize,
}

impl<'s> Source<'s> {
    pub fn frame(&self, slab: usize, channels: Channels) -> Frame<'s> {
        Frame { grid: self.grid, slab: &self.slabs[slab], channels, spares: self.spares }
    }

    /// How many rows to add at a time. Several slabs push each other's cells out of the cache, so
    /// each then takes more rows at a turn.
    pub fn batch_rows(&self) -> usize {
        4_000 * self.slabs.len().clamp(1, 4)
    }

    #[inline]
    pub fn value(&self, feature: usize, row: u32) -> f64 {
        self.data.table.columns[feature].get(self.offset + row as usize)
    }

    /// Appends the values of these rows.
    pub fn read_values(&self, feature: usize, rows: &[u32], values: &mut Vec<f64>) {
        let rows = rows.iter().map(|&row| self.offset + row as usize);
        match &self.data.table.columns[feature] {
            Column::F32(column) => values.extend(rows.map(|row| f64::from(column[row]))),
            Column::F64(column) => values.extend(rows.map(|row| column[row])),
            column => values.extend(rows.map(|row| column.get(row))),
        }
    }

    #[inline]
    pub fn original_weight(&self, row: usize) -> f64 {
        self.data.weights.as_ref().map_or(1.0, |weights| weights[self.offset + row])
    }

    /// In regression, the targets from the shard's first row on.
    pub fn targets(&self) -> &'s [f64] {
        match &self.data.target {
            Target::Values(values) => &values[self.offset..],
            Target::Classes { .. } => &[],
        }
    }
}

impl<'a> Shard<'a> {
    /// Bins some rows, in slabs that each lie within one band.
    pub fn new(
        store: Arc<Store<'a>>,
        range: Range<usize>,
        grid: &Grid,
        bands: &[Range<usize>],
        threads: Threads,
    ) -> Self {
        let binned =
            Arc::new(Binned::new(store.data().table(), range.clone(), (grid, bands), threads));
        Self {
            store,
            range,
            slabs: 0..binned.slabs.len(),
            binned,
            grid: Arc::default(),
            state: None,
            spares: Spares::default(),
            scratch: Scratch::default(),
        }
    }

    pub fn for_band(&self, features: &Range<usize>) -> Self {
        let slab_at =
            |feature| self.binned.slabs.partition_point(|slab| slab.features.start < feature);
        Self { slabs: slab_at(features.start)..slab_at(features.end), ..self.clone() }
    }

    pub fn occupancy(&self) -> Reply {
        self.binned.occupancy()
    }
}

impl Rows for Shard<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        if let Step::Arrange(grid) = step {
            self.grid = grid.clone();
            return Ok(Reply::default());
        }
        let source = Source {
            data: self.store.data(),
            offset: self.range.start,
            rows: self.range.len(),
            first_row: self.store.range().start + self.range.start as u64,
            binned: &self.binned,
            grid: &self.grid,
            spares: &self.spares,
            slabs: &self.binned.slabs[self.slabs.clone()],
            first_slab: self.slabs.start,
        };
        if let Step::Start(start) = step {
            self.state = None;
            let state = self.state.insert(State::new(
                source,
                start,
                self.store.groups(start, self.range.clone()),
            ));
            return Ok(vec![
                state.nodes[0].tally[..state.group_count].to_vec(),
                state.totals.clone(),
            ]
            .into());
        }
        let state = self.state.as_mut().ok_or_else(out_of_order)?;
        Ok(match step {
            Step::Sum { jobs, release } => {
                state.sum(source, jobs, release, &mut self.scratch.batch)
            }
            Step::Inspect(inquiries) => state.inspect(source, inquiries, &mut self.scratch),
            Step::Route(routes) => {
                routes.iter().map(|route| state.route(source, route)).collect::<Vec<_>>().into()
            }
            Step::Isolate => state.isolate(source),
            Step::Tally(leaves) => state.tally(leaves, &mut self.scratch.batch),
            Step::Reweight { leaves, factors } => {
                state.reweight(source, leaves, factors, &mut self.scratch.batch)
            }
            Step::Clip { low, high } => state.clip(source, low, high, &mut self.scratch.batch),
            Step::Draw(draw) => state.draw(source, draw, &mut self.scratch.batch),
            Step::Read { rows, figure } => state.read(source, rows, *figure),
            Step::Shift { leaves, values } => state.shift(source, leaves, values),
            Step::Load { formula, factors } => state.load(source, formula, factors),
            Step::Miss { leaves, values } => state.miss(source, leaves, values),
            Step::Charge { leaves, loss, largest } => state.charge(leaves, *loss, *largest),
            Step::Penalize { vote } => state.penalize(*vote),
            _ => return Err(out_of_order()),
        })
    }
}

impl State {
    fn new(source: Source, start: &Start, groups: Vec<u16>) -> Self {
        let (rows, group_count) = (groups.len(), start.group_count());
        let mut weights = Buffer::zeroed(rows);
        let mut root = vec![0; rows.div_ceil(64)];
        let mut group_masks =
            vec![root.clone(); if group_count <= MASKED_GROUPS { group_count } else { 0 }];
        let (mut tally, mut totals) = (vec![0; group_count], vec![0; group_count]);
        for (row, (&group, weight)) in groups
            .iter()
            .zip(&mut *weights)
            .enumerate()
            .filter(|(_, (group, _))| **group != NO_GROUP)
        {
            let group = usize::from(group);
            *weight =
                (source.original_weight(row) * start.unit).max(crate::rows::formula::LIGHTEST);
            tally[group] += 1;
            totals[group] += image(*weight);
            set_bit(&mut root, row as u32);
            group_masks.get_mut(group).into_iter().for_each(|mask| set_bit(mask, row as u32));
        }
        let root = RowSet::Bits { words: root, count: tally.iter().sum::<u64>() as usize };
        tally.push(totals.iter().sum());
        Self {
            channels: start.channels,
            unit: start.unit,
            groups,
            group_count,
            group_masks,
            weights,
            totals,
            scores: start.scores.repeat(rows),
            amounts: Buffer::default(),
            times: Vec::new(),
            drawn: Vec::new(),
            nodes: vec![Node { rows: root, tally, ..Node::default() }],
        }
    }

    /// A node, which is empty if this shard never had rows in it.
    pub fn node_mut(&mut self, id: NodeId) -> &mut Node {
        if self.nodes.len() <= id as usize {
            self.nodes.resize_with(id as usize + 1, Node::default);
        }
        &mut self.nodes[id as usize]
    }

    pub fn rows_of(nodes: &[Node], id: NodeId) -> &RowSet {
        static EMPTY: RowSet = RowSet::List(Vec::new());
        nodes.get(id as usize).map_or(&EMPTY, |node| &node.rows)
    }
}
