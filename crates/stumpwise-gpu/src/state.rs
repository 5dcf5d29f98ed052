//! What a fit knows of each row, and the steps that change it.

use std::collections::HashMap;
use std::sync::Arc;

use stumpwise::rows::{
    Channels, Draw, Figure, Formula, Grid, NodeId, ROOT, Reply, Route, Start, Step,
};
use stumpwise::{Loss, Result, Rule, limits};

use crate::driver::{Address, failure};
use crate::histograms::Histogram;
use crate::queue::Queue;
use crate::table::DeviceTable;

/// The kernels' word for "no entry".
pub const NONE: u64 = u64::MAX;

/// What stays the same from fit to fit. An address is 0 where there is nothing.
#[derive(Default)]
pub struct Fixed {
    pub table: DeviceTable,
    pub grid: Arc<Grid>,
    pub classes: Address,
    pub targets: Address,
    pub originals: Address,
    /// Each resolution's `Place`s, once they have been needed.
    pub places: HashMap<u8, Address>,
}

pub struct State {
    pub channels: Channels,
    /// The kernels' `Shard`.
    pub shard: [u64; 20],
    pub rows: usize,
    group_count: usize,
    outputs: usize,
    unit: f64,
    is_weighted: bool,
    /// The images of the weights, summed by group.
    totals: Vec<u64>,
    /// Room to list every row.
    pub list: Address,
    times: Address,
    allocations: Vec<(Address, usize)>,
    /// The number of rows in each node.
    pub sizes: HashMap<NodeId, u64>,
    pub histograms: HashMap<NodeId, Histogram>,
}

/// The positions in [`State::shard`] that steps read or change.
const WEIGHTS: usize = 11;
const SCORES: usize = 12;
const TIMES: usize = 14;

/// The kernels' `NodeTable`, which gives these nodes these words.
pub fn node_table(
    queue: &mut Queue,
    entries: impl Iterator<Item = (NodeId, u64)> + Clone,
) -> Result<[u64; 2]> {
    let nodes = entries.clone().map(|(node, _)| node as usize + 1).max().unwrap_or(0);
    let mut words = vec![NONE; nodes.max(1)];
    entries.for_each(|(node, word)| words[node as usize] = word);
    Ok([queue.post(&words)?, if nodes > 1 { nodes as u64 } else { 0 }])
}

fn leaf_table(queue: &mut Queue, leaves: &[NodeId]) -> Result<[u64; 2]> {
    node_table(queue, leaves.iter().copied().zip(0..))
}

impl State {
    pub fn start(queue: &mut Queue, fixed: &Fixed, start: &Start) -> Result<(Self, Reply)> {
        let (rows, group_count, outputs) =
            (fixed.table.rows, start.group_count(), start.scores.len());
        let amounts =
            if let Channels::Groups { .. } = start.channels { 0 } else { start.channels.width() };
        let mut allocations = Vec::new();
        let mut allocate = |bytes_each: usize| {
            let words = (rows * bytes_each).div_ceil(8);
            if words == 0 {
                Ok(0)
            } else {
                queue.allocate(words).inspect(|&address| allocations.push((address, words)))
            }
        };
        let [groups, weights, scores, amounts] =
            [allocate(2)?, allocate(8)?, allocate(8 * outputs)?, allocate(8 * amounts)?];
        let [times, nodes, list] = [allocate(4)?, allocate(4)?, allocate(16)?];
        let mut shard = fixed.table.shard();
        shard[7..16].copy_from_slice(&[
            fixed.classes,
            fixed.targets,
            fixed.originals,
            groups,
            weights,
            scores,
            amounts,
            0,
            nodes,
        ]);
        shard[16..].copy_from_slice(&[
            group_count as u64,
            start.channels.width() as u64,
            outputs as u64,
            start.unit.to_bits(),
        ]);
        let (sizes, histograms) = Default::default();
        let (channels, unit, is_weighted) = (start.channels, start.unit, fixed.originals != 0);
        let mut state = Self {
            channels,
            shard,
            rows,
            group_count,
            outputs,
            unit,
            is_weighted,
            totals: Vec::new(),
            list,
            times,
            allocations,
            sizes,
            histograms,
        };

        let by_class =
            queue.post(&start.groups.iter().map(|&group| u64::from(group)).collect::<Vec<_>>())?;
        let (held_out, scores) = (queue.post(&start.held_out)?, queue.post(&start.scores)?);
        queue.launch("assign_groups", queue.covering(rows), &[&shard, &[by_class]])?;
        queue.launch(
            "hold_out",
            queue.covering(start.held_out.len()),
            &[&shard, &[held_out], &[start.held_out.len() as u64]],
        )?;
        let sums = state.sum_rows(queue, "start", &[&[scores]], &[group_count; 2])?;
        state.sizes.insert(ROOT, sums[0].iter().sum());
        state.totals = sums[1].clone();
        Ok((state, sums.into()))
    }

    pub fn release(mut self, queue: &mut Queue) {
        self.histograms.drain().for_each(|(_, histogram)| histogram.release(queue));
        self.allocations.into_iter().for_each(|(address, words)| queue.release(address, words));
    }

    pub fn execute(&mut self, queue: &mut Queue, fixed: &mut Fixed, step: &Step) -> Result<Reply> {
        Ok(match step {
            Step::Sum { jobs, release } => self.sum(queue, fixed, jobs, release)?,
            Step::Inspect(inquiries) => self.inspect(queue, fixed, inquiries)?,
            Step::Route(routes) => self.route(queue, routes)?,
            Step::Tally(leaves) => {
                let (table, each) = (leaf_table(queue, leaves)?, self.channels.uncounted());
                self.sum_rows(
                    queue,
                    "tally",
                    &[&table, &[leaves.len() as u64], &[each as u64]],
                    &[leaves.len() * each],
                )?
                .into()
            }
            Step::Reweight { leaves, factors } => {
                let (table, factors) = (leaf_table(queue, leaves)?, queue.post(factors)?);
                self.change_weights(queue, fixed, "reweight", [&table, &[factors]])?
            }
            Step::Clip { low, high } => {
                let (low, high) = (queue.post(low)?, queue.post(high)?);
                self.change_weights(queue, fixed, "clip", [&[low], &[high]])?
            }
            Step::Draw(draw) => self.draw(queue, draw)?,
            Step::Read { rows, figure } => self.read(queue, rows, *figure)?,
            Step::Shift { leaves, values } => {
                let (table, values) = (leaf_table(queue, leaves)?, queue.post(values)?);
                let is_signed = matches!(self.channels, Channels::OneVsRest { .. });
                self.largest(queue, "shift", &[&table, &[values], &[is_signed.into()]])?
            }
            Step::Load { formula, factors } => self.load(queue, formula, factors)?,
            Step::Miss { leaves, values } => {
                let (table, values) = (leaf_table(queue, leaves)?, queue.post(values)?);
                self.largest(queue, "miss", &[&table, &[values]])?
            }
            Step::Charge { leaves, loss, largest } => {
                let loss = [Loss::Linear, Loss::Square, Loss::Exponential]
                    .iter()
                    .position(|known| known == loss)
                    .unwrap_or(0);
                let arguments: [&[u64]; 4] = [
                    &leaf_table(queue, leaves)?,
                    &[leaves.len() as u64],
                    &[loss as u64],
                    &[largest.to_bits()],
                ];
                self.sum_rows(queue, "charge", &arguments, &[1, leaves.len()])?.into()
            }
            Step::Penalize { vote } => {
                self.totals =
                    self.sum_rows(queue, "penalize", &[&[vote.to_bits()]], &[1])?.swap_remove(0);
                vec![self.totals.clone()].into()
            }
            _ => return Err(failure("a step came out of order")),
        })
    }

    /// Runs a kernel over all rows, and returns the lists that it adds up in its last argument.
    fn sum_rows(
        &self,
        queue: &mut Queue,
        kernel: &str,
        arguments: &[&[u64]],
        lengths: &[usize],
    ) -> Result<Vec<Vec<u64>>> {
        let out = [queue.zeros(lengths.iter().sum())?];
        queue.launch(
            kernel,
            queue.covering(self.rows),
            &[&[&self.shard[..]], arguments, &[&out]].concat(),
        )?;
        queue.download_lists(out[0], lengths)
    }

    fn largest(&self, queue: &mut Queue, kernel: &str, arguments: &[&[u64]]) -> Result<Reply> {
        let key = self.sum_rows(queue, kernel, arguments, &[1])?[0][0];
        let largest =
            (key != 0).then(|| f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key }));
        Ok(Reply { largest, ..Reply::default() })
    }

    fn route(&mut self, queue: &mut Queue, routes: &[Route]) -> Result<Reply> {
        if routes.iter().any(|route| route.node == ROOT) {
            self.sizes.retain(|&node, _| node == ROOT);
            self.histograms
                .extract_if(|&node, _| node != ROOT)
                .for_each(|(_, histogram)| histogram.release(queue));
        }
        let mut words = Vec::with_capacity(routes.len());
        for Route { left, test, .. } in routes {
            let (threshold, categories) = match &test.left {
                Rule::AtMost(threshold) => (threshold.to_bits(), 0),
                Rule::OneOf(categories) => {
                    let mut bits = [0u64; limits::CATEGORIES / 64];
                    categories
                        .iter()
                        .for_each(|&category| bits[category as usize / 64] |= 1 << (category % 64));
                    (0, queue.post(&bits)?)
                }
            };
            words.push([
                (*left).into(),
                test.feature.into(),
                test.missing_left.into(),
                threshold,
                categories,
            ]);
        }
        let arguments: [&[u64]; 3] = [
            &node_table(queue, routes.iter().map(|route| route.node).zip(0..))?,
            &[queue.post(&words)?],
            &[routes.len() as u64],
        ];
        let mut tallies =
            self.sum_rows(queue, "route", &arguments, &vec![self.group_count + 1; routes.len()])?;
        for (route, tally) in routes.iter().zip(&mut tallies) {
            let left: u64 = tally[..self.group_count].iter().sum();
            if !self.is_weighted {
                tally[self.group_count] = left * self.unit as u64;
            }
            self.sizes
                .extend([(route.left, left), (route.left + 1, self.sizes[&route.node] - left)]);
        }
        Ok(tallies.into())
    }

    /// Runs a kernel that lists the rows whose weights it changes, and carries the root's
    /// histogram along if that is made of those weights.
    fn change_weights(
        &mut self,
        queue: &mut Queue,
        fixed: &mut Fixed,
        kernel: &str,
        arguments: [&[u64]; 2],
    ) -> Result<Reply> {
        let count = queue.zeros(1)?;
        let changes = self.sum_rows(
            queue,
            kernel,
            &[arguments[0], arguments[1], &[self.list], &[count]],
            &[self.group_count],
        )?;
        self.totals
            .iter_mut()
            .zip(&changes[0])
            .for_each(|(total, change)| *total = total.wrapping_add(*change));
        match self.histograms.get(&ROOT) {
            Some(root) if self.channels.amounts() == 1 && self.shard[TIMES] == 0 => {
                self.add_listed(queue, fixed, (root, count), false)?
            }
            _ => self.forget(queue, ROOT),
        }
        Ok(vec![self.totals.clone()].into())
    }

    fn draw(&mut self, queue: &mut Queue, draw: &Draw) -> Result<Reply> {
        self.shard[TIMES] = self.times;
        self.forget(queue, ROOT);
        let (rates, lightest) = (queue.post(&draw.rates)?, queue.post(&draw.lightest)?);
        Ok(self
            .sum_rows(
                queue,
                "draw",
                &[&[draw.key], &[rates], &[draw.by_weight.into()], &[lightest]],
                &[self.channels.width()],
            )?
            .into())
    }

    fn load(&mut self, queue: &mut Queue, formula: &Formula, factors: &[f64]) -> Result<Reply> {
        self.shard[TIMES] = 0;
        self.forget(queue, ROOT);
        // The kernels' `Formula`: a kind, then low, high, top, delta and scale, then two arrays.
        let (kind, numbers, arrays) = match formula {
            &Formula::OneVsRest { low, high, top } => (0, [low, high, top, 0.0, 0.0], [0; 2]),
            Formula::Logistic => (1, [0.0; 5], [0; 2]),
            Formula::Softmax => (2, [0.0; 5], [0; 2]),
            &Formula::Residual { delta, scale } => (3, [0.0, 0.0, 0.0, delta, scale], [0; 2]),
            &Formula::Resampled { scale } => (4, [0.0, 0.0, 0.0, scale, scale], [0; 2]),
            Formula::Given { directions, hessians } => {
                (5, [0.0; 5], [queue.post(directions)?, queue.post(hessians)?])
            }
        };
        let (formula, factors) =
            ([&[kind][..], &numbers.map(f64::to_bits), &arrays].concat(), queue.post(factors)?);
        Ok(self.sum_rows(queue, "load", &[&formula, &[factors]], &[self.channels.width()])?.into())
    }

    fn read(&self, queue: &mut Queue, rows: &[u64], figure: Figure) -> Result<Reply> {
        let (figures, width) = match figure {
            Figure::Weight => (self.shard[WEIGHTS], 1),
            Figure::Times => (0, 1),
            Figure::Scores => (self.shard[SCORES], self.outputs),
        };
        let arguments: [&[u64]; 4] =
            [&[queue.post(rows)?], &[rows.len() as u64], &[figures], &[width as u64]];
        let words =
            self.sum_rows(queue, "read_figures", &arguments, &[rows.len() * width])?.swap_remove(0);
        Ok(Reply { values: vec![(0, bytemuck::cast_vec(words))], ..Reply::default() })
    }
}
