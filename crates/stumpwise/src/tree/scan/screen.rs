//! Bounds the gain of every candidate of a node from above, in quick, rounded arithmetic.
//!
//! # The bound
//!
//! Every term of a Gini or Newton [cost](crate::tree::cost) is one of least squares. Each row has a
//! *numerator* g and a *weight* h: its negative gradient and Hessian, or its weight in one class and
//! in all. The node's value is c = G / H, clipped if steps are, and a row's *residual* is g − c·h.
//! A side with the sums R of residuals and H of weights gains d · (2R − d·H) by moving its value by
//! d = R / H, or by as much of that as is allowed. A split's gain is that of both its sides.
//!
//! Residuals and weights are cut to 32-bit integers, and a row's two are packed into one `u64`. A
//! prefix sum then takes one addition, and the gains are computed as `f32`, eight at a time. A
//! side's gain only grows if its H is lowered or its R is moved away from 0. So weights are rounded
//! down, and R is moved by all that rounding can have cost it, which makes the result a bound.
//!
//! Working with residuals keeps the bound tight in a nearly pure node, whose gains are a tiny part
//! of its cost.
//!
//! # Lanes
//!
//! With one term, the eight lanes of a vector are eight candidates. With more, a row has four or
//! eight *lanes* of terms side by side, and further terms make further *groups* of lanes.

#![allow(clippy::needless_range_loop, reason = "loops over lanes go through several arrays")]

use stumpwise_model::vectorized;

use super::lists::{NodeLists, SubtreeRows, differ, row_of};
use crate::backend::Channels;
use crate::prepare::presort::{Run, RunKind};
use crate::tree::cost::LeastSquaresTerm;
use crate::tree::impurity::{max, min};
use crate::tree::search::NodeContext;

const VECTOR: usize = 8;

/// A node's weights, and the sizes of its residuals, each sum to at most this many units.
const UNITS: f64 = (1u32 << 30) as f64;

/// A few times the precision of an `f64`, which covers the rounding of a residual.
const RESIDUAL_PRECISION: f64 = 1.0 / (1u64 << 49) as f64;

/// A bound is raised by this factor, which is far more than the `f32` arithmetic can lose, even in
/// a sum over thousands of categories.
const ROUNDING_FACTOR: f64 = 1.001;

/// No term counts for less than this share of the node's largest, which keeps `f32`s normal.
const MIN_TERM_FACTOR: f64 = 1e-25;

/// Steps are mostly clipped on a side of few rows. So this many vectors at each end of a run get the
/// formula that is tight there. `benchmarks.grid --groups "Public data"` measures it.
const TIGHT_VECTORS: usize = 2;

/// What the bound needs to know of the term in each lane of a vector, in units.
#[derive(Clone, Copy, Default)]
struct LaneConstants {
    /// The node's sums.
    residuals: [i32; VECTOR],
    weights: [i32; VECTOR],
    /// The most by which a sum of residuals is off.
    error: [f32; VECTOR],
    /// How far a side's value can move up, and down.
    max_rise: [f32; VECTOR],
    max_fall: [f32; VECTOR],
    /// What a gain in units counts for, beside the other terms'. It is 0 in a lane without a term.
    factor: [f32; VECTOR],
}

/// Bounds the gains of one node at a time.
#[derive(Default)]
pub struct Screen {
    /// Unless the channels are class weights, each row's numerators and weights, by term.
    numerators: Vec<f64>,
    weights: Vec<f64>,
    /// The node's terms. For class weights, only the classes that it has.
    terms: Vec<LeastSquaresTerm>,
    lanes: usize,
    groups: Vec<LaneConstants>,
    /// For each group and row in turn, its lanes. The rows are padded to a power of two.
    packed: Vec<u64>,
    padded_rows: usize,
    /// The share of the node's weight that a bound of 1 stands for.
    unit: f64,
    /// How many vectors at each end of a feature's candidates get the tight formula in a first look.
    tight_vectors: usize,
    /// For each candidate of a feature, the lanes of one group, and then the gains of all.
    prefix_sums: Vec<u64>,
    lane_gains: Vec<f32>,
}

/// The bounds of one feature's candidates.
///
/// For a numeric feature they are those after each distinct value of its ascending run, and then of
/// its descending run. If it has missing values there follow the split of those from all others,
/// and the same candidates again with the missing values beside the prefix.
#[derive(Default)]
pub struct FeatureBounds {
    /// Any after the last candidate's mean nothing.
    pub gains: Vec<f32>,
    /// The number of distinct values in each of the two runs.
    pub distinct: [usize; 2],
    /// The highest bound, or for a categorical feature one for all subsets.
    pub highest: f32,
}

fn lanes_for(terms: usize) -> usize {
    match terms {
        1 => 1,
        2..=4 => 4,
        _ => VECTOR,
    }
}

impl Screen {
    /// Takes in the rows of a subtree, whose root this is.
    pub fn start_subtree(&mut self, subtree: SubtreeRows, root: &NodeContext) {
        let (objective, width) = (root.evaluator.objective, subtree.channels.width());
        let (rows, terms) = (subtree.rows.numbers.len(), subtree.channels.scores_per_row());
        self.padded_rows = rows.next_power_of_two();
        if terms == 0 {
            return;
        }
        let stride = terms.next_multiple_of(lanes_for(terms));
        self.numerators.clear();
        self.numerators.resize(rows * stride, 0.0);
        self.weights.clear();
        self.weights.resize(rows * stride, 0.0);
        for (row, sums) in subtree.rows.contributions.chunks_exact(width).enumerate() {
            for term in 0..terms {
                let at = row * stride + term;
                (self.numerators[at], self.weights[at]) =
                    objective.numerator_and_weight(sums, term);
            }
        }
    }

    /// Rounds and packs the rows of a node of the subtree, which has these sums.
    pub fn start_node(
        &mut self,
        subtree: SubtreeRows,
        node: &NodeContext,
        lists: &NodeLists,
        sums: &[u64],
    ) {
        let terms = node.evaluator.cost.least_squares_terms(node.evaluator.objective, sums);
        self.terms.clear();
        self.terms
            .extend(terms.map(|own| LeastSquaresTerm { factor: own.factor / node.weight, ..own }));
        self.lanes = lanes_for(self.terms.len());
        let is_clipped = self
            .terms
            .iter()
            .any(|term| term.value <= term.min_value || term.value >= term.max_value);
        self.tight_vectors = match subtree.channels {
            Channels::Gradients { outputs: 1 } if !is_clipped => TIGHT_VECTORS,
            // Among many outputs, some always have next to no Hessian, and so clipped steps.
            Channels::Gradients { .. } => usize::MAX,
            _ if node.evaluator.cost.limits.is_none() => 0,
            _ if is_clipped => usize::MAX,
            _ => TIGHT_VECTORS,
        };
        let groups = self.terms.len().div_ceil(self.lanes);
        self.groups.resize(groups, LaneConstants::default());
        let len = groups * self.padded_rows * self.lanes;
        if self.packed.len() < len {
            self.packed.resize(len, 0);
        }
        // Each candidate may come twice, and a vector of padding follows.
        let len = (2 * lists.sampled + 1) * self.lanes + VECTOR;
        if self.prefix_sums.len() < len {
            self.prefix_sums.resize(len, 0);
            self.lane_gains.resize(len, 0.0);
        }
        pack_node(self, subtree, node, &lists.rows);
    }

    /// Bounds the candidates of the feature that has these runs. A second look `is_tight`.
    #[inline]
    pub fn bound(
        &mut self,
        runs: &[Run],
        entries: &[u32],
        is_tight: bool,
        bounds: &mut FeatureBounds,
    ) {
        if bounds.gains.len() < self.lane_gains.len() {
            bounds.gains.resize(self.lane_gains.len(), 0.0);
        }
        bound_feature(self, runs, entries, is_tight, bounds);
    }

    /// The bound of a feature whose listed rows all have one value, as most of a sparse table's do.
    /// It has one candidate, which needs no prefix sums. For other features it is `None`.
    #[inline]
    pub fn bound_of_one_value(&self, runs: &[Run], entries: &[u32]) -> Option<f32> {
        let (&[run], 1) = (runs, self.lanes) else { return None };
        let entries = run.of(entries);
        (run.kind != RunKind::Categories && !differ(entries[0], entries[entries.len() - 1])).then(
            || {
                let sums = entries
                    .iter()
                    .map(|&entry| self.packed[row_of(entry)])
                    .fold(0, u64::wrapping_add);
                let (residual, weight) = unpack(sums);
                self.groups[0].split_gain(0, residual, weight)
            },
        )
    }

    /// Sets to 0 the bounds, just found, of the candidates that go against a monotonic constraint.
    #[inline]
    pub fn rule_out_wrong_way(&self, node: &NodeContext, runs: &[Run], bounds: &mut FeatureBounds) {
        if let Some(rises) = node.value_rises_with(runs[0].feature)
            && runs[0].kind != RunKind::Categories
        {
            let has_missing = runs.iter().any(|run| run.kind == RunKind::Missing);
            keep_one_way(self, rises, has_missing, bounds);
        }
    }

    /// A bound below which a candidate gains less than this share of the node's weight.
    #[inline]
    pub fn bound_of_gain(&self, gain: f64) -> f32 {
        (gain / self.unit) as f32
    }
}

vectorized! {
    fn pack_node(screen: &mut Screen, subtree: SubtreeRows, node: &NodeContext, rows: &[u32]) {
        match screen.lanes {
            1 => screen.pack::<1>(subtree, node, rows),
            4 => screen.pack::<4>(subtree, node, rows),
            _ => screen.pack::<VECTOR>(subtree, node, rows),
        }
    }
}

vectorized! {
    fn bound_feature(screen: &mut Screen, runs: &[Run], entries: &[u32], is_tight: bool, bounds: &mut FeatureBounds) {
        match screen.lanes {
            1 => screen.bound_in_lanes::<1>(runs, entries, is_tight, bounds),
            4 => screen.bound_in_lanes::<4>(runs, entries, is_tight, bounds),
            _ => screen.bound_in_lanes::<VECTOR>(runs, entries, is_tight, bounds),
        }
    }
}

vectorized! {
    /// A split whose value `rises` gains only if the residuals on its left sum to less than 0, and
    /// those on its right to more. The split of the missing values from all others is free.
    fn keep_one_way(screen: &Screen, rises: bool, has_missing: bool, bounds: &mut FeatureBounds) {
        let (all, error) = (screen.groups[0].residuals[0], screen.groups[0].error[0]);
        let (mut start, mut highest) = (0, 0);
        for with_missing in [false, true].into_iter().take(1 + usize::from(has_missing)) {
            if with_missing {
                highest = highest.max(bounds.gains[start].to_bits());
                start += 1;
            }
            for (count, is_lower) in bounds.distinct.into_iter().zip([rises, !rises]) {
                let sign = if is_lower { 1.0 } else { -1.0 };
                let sums = &screen.prefix_sums[start..][..count];
                for (gain, &sums) in bounds.gains[start..][..count].iter_mut().zip(sums) {
                    let residual = unpack(sums).0;
                    let may_gain = (sign * (residual as f32) <= error)
                        & (sign * all.wrapping_sub(residual) as f32 >= -error);
                    *gain = if may_gain { *gain } else { 0.0 };
                    highest = highest.max(gain.to_bits());
                }
                start += count;
            }
        }
        bounds.highest = f32::from_bits(highest);
    }
}

/// Gives a row's numerators and weights in one group of lanes.
trait RowTerms<const LANES: usize> {
    fn of_row(&self, row: usize) -> ([f64; LANES], [f64; LANES]);
}

/// For rows that each have a weight in one class.
struct ClassTerms<'a, const LANES: usize> {
    lane_classes: [u64; LANES],
    classes: &'a [u16],
    weights: &'a [u64],
    scales: &'a [f64],
}

impl<const LANES: usize> RowTerms<LANES> for ClassTerms<'_, LANES> {
    #[inline(always)]
    fn of_row(&self, row: usize) -> ([f64; LANES], [f64; LANES]) {
        let class = self.classes[row];
        let weight = self.weights[row] as i64 as f64 * self.scales[usize::from(class)];
        let mut numerators = [0.0; LANES];
        for lane in 0..LANES {
            // A mask, since a branch on the class could not be predicted.
            let is_own = u64::from(self.lane_classes[lane] == u64::from(class)).wrapping_neg();
            numerators[lane] = f64::from_bits(weight.to_bits() & is_own);
        }
        (numerators, [weight; LANES])
    }
}

/// For rows whose terms are stored, from the group's first on.
struct StoredTerms<'a> {
    numerators: &'a [f64],
    weights: &'a [f64],
    stride: usize,
}

impl<const LANES: usize> RowTerms<LANES> for StoredTerms<'_> {
    #[inline(always)]
    fn of_row(&self, row: usize) -> ([f64; LANES], [f64; LANES]) {
        let read = |all: &[f64]| *all[row * self.stride..].first_chunk().unwrap_or(&[0.0; LANES]);
        (read(self.numerators), read(self.weights))
    }
}

impl Screen {
    #[inline(always)]
    fn pack<const LANES: usize>(&mut self, subtree: SubtreeRows, node: &NodeContext, rows: &[u32]) {
        let (stride, mut largest) = (self.groups.len() * LANES, f64::MIN_POSITIVE);
        for (group, terms) in self.terms.chunks_mut(LANES).enumerate() {
            let packed = &mut self.packed.as_chunks_mut::<LANES>().0[group * self.padded_rows..];
            self.groups[group] = if let Channels::ClassWeights { .. } = subtree.channels {
                let class_of =
                    |lane: usize| terms[lane.min(terms.len() - 1)].class_or_output as u64;
                let source = ClassTerms {
                    lane_classes: std::array::from_fn(class_of),
                    classes: &subtree.rows.classes,
                    weights: &subtree.rows.contributions,
                    scales: &node.evaluator.objective.scales,
                };
                pack_group(&source, terms, rows, packed)
            } else {
                let first = group * LANES;
                let (numerators, weights) = (&self.numerators[first..], &self.weights[first..]);
                pack_group(&StoredTerms { numerators, weights, stride }, terms, rows, packed)
            };
            largest = terms.iter().fold(largest, |largest, term| max(largest, term.factor));
        }
        for (constants, terms) in self.groups.iter_mut().zip(self.terms.chunks(LANES)) {
            for lane in 0..VECTOR {
                let relative =
                    |term: &LeastSquaresTerm| max(term.factor / largest, MIN_TERM_FACTOR);
                constants.factor[lane] = terms.get(lane % LANES).map_or(0.0, relative) as f32;
            }
        }
        self.unit = largest * ROUNDING_FACTOR;
    }

    #[inline(always)]
    fn bound_in_lanes<const LANES: usize>(
        &mut self,
        runs: &[Run],
        entries: &[u32],
        is_tight: bool,
        bounds: &mut FeatureBounds,
    ) {
        let is_categorical = runs[0].kind == RunKind::Categories;
        // With one lane, a lane's gain is the candidate's.
        let gains = if LANES == 1 { &mut bounds.gains[..] } else { &mut self.lane_gains[..] };
        let mut count = 0;
        for (group, constants) in self.groups.iter().enumerate() {
            let packed = &self.packed.as_chunks::<LANES>().0[group * self.padded_rows..];
            let sums = self.prefix_sums.as_chunks_mut::<LANES>().0;
            count =
                write_sums(runs, entries, &packed[..self.padded_rows], sums, &mut bounds.distinct);
            let Some(last) = count.checked_sub(1) else { return bounds.highest = 0.0 };
            let last = sums[last];
            sums[count..][..VECTOR / LANES].fill(last);
            let vectors = (count * LANES).div_ceil(VECTOR);
            let sums = &self.prefix_sums.as_chunks::<VECTOR>().0[..vectors];
            let gains = &mut gains.as_chunks_mut::<VECTOR>().0[..vectors];
            if LANES > 1 && group == 0 {
                gains.fill([0.0; VECTOR]);
            }
            // With one lane there is one group, whose gains are written and not added.
            let adds = LANES > 1;
            let edge = if is_tight && self.tight_vectors > 0 {
                vectors
            } else {
                self.tight_vectors.min(vectors)
            };
            if is_categorical {
                constants.bound(sums, gains, adds, LaneConstants::side_gain);
            } else if 2 * edge >= vectors {
                constants.bound(sums, gains, adds, LaneConstants::split_gain);
            } else {
                let (middle, last) = (edge..vectors - edge, vectors - edge..);
                constants.bound(&sums[..edge], &mut gains[..edge], adds, LaneConstants::split_gain);
                constants.bound(
                    &sums[middle.clone()],
                    &mut gains[middle],
                    adds,
                    LaneConstants::loose_split_gain,
                );
                constants.bound(
                    &sums[last.clone()],
                    &mut gains[last],
                    adds,
                    LaneConstants::split_gain,
                );
            }
        }
        if LANES > 1 {
            let by_candidate = &self.lane_gains.as_chunks::<LANES>().0[..count];
            for (gain, lanes) in bounds.gains.iter_mut().zip(by_candidate) {
                *gain = sum_of_lanes(*lanes);
            }
            let last = bounds.gains[count - 1];
            bounds.gains[count..][..VECTOR].fill(last);
        }
        bounds.highest = match is_categorical {
            // No two subsets gain more than a leaf for each category would.
            true => bounds.gains[..count].iter().sum(),
            false => highest(&bounds.gains.as_chunks().0[..count.div_ceil(VECTOR)]),
        };
    }
}

/// Writes the packed lanes of a node's rows for some terms, and multiplies each term's factor by
/// what a gain of one unit is. The constants that it returns lack their factors.
#[inline(always)]
fn pack_group<const LANES: usize>(
    source: &impl RowTerms<LANES>,
    terms: &mut [LeastSquaresTerm],
    rows: &[u32],
    packed: &mut [[u64; LANES]],
) -> LaneConstants {
    let mut values = [0.0; LANES];
    terms.iter().zip(&mut values).for_each(|(term, value)| *value = term.value);
    // A side's value is a weighted mean of its rows' own, and so lies between their extremes. A row
    // outside the sample has 0 / 0, which these comparisons pass over.
    let (mut sizes, mut lowest, mut highest) = ([0.0; LANES], values, values);
    for &row in rows {
        let (numerators, weights) = source.of_row(row as usize);
        for lane in 0..LANES {
            sizes[lane] += (numerators[lane] - values[lane] * weights[lane]).abs();
            let own_value = numerators[lane] / weights[lane];
            lowest[lane] = min(own_value, lowest[lane]);
            highest[lane] = max(own_value, highest[lane]);
        }
    }

    let mut constants = LaneConstants::default();
    let (mut per_residual, mut per_weight) = ([0.0; LANES], [0.0; LANES]);
    for (lane, term) in terms.iter_mut().enumerate() {
        let value_error = RESIDUAL_PRECISION * term.value.abs();
        let rise = min(highest[lane], term.max_value) - term.value + value_error;
        let fall = term.value - max(lowest[lane], term.min_value) + value_error;
        // Coarser units do no harm where the residuals are next to nothing, and keep `f32`s finite.
        let least_size = RESIDUAL_PRECISION * (rise + fall) * term.weight;
        let size = max(sizes[lane], max(least_size, 1e-100 * term.weight));
        (per_residual[lane], per_weight[lane]) = (UNITS / size, UNITS / term.weight);
        let per_value = term.weight / size;
        term.factor *= size / per_value / UNITS;
        // Cutting loses under one unit for each row, and rounding before that far less.
        let error = (rows.len() + 1) as f64 + value_error * per_value * UNITS;
        for lane in (lane..VECTOR).step_by(LANES) {
            constants.error[lane] = error as f32;
            constants.max_rise[lane] = (rise * per_value) as f32;
            constants.max_fall[lane] = (fall * per_value) as f32;
        }
    }

    let mut totals = [0; LANES];
    for &row in rows {
        let (numerators, weights) = source.of_row(row as usize);
        let mut lanes = [0; LANES];
        for lane in 0..LANES {
            let residual = (numerators[lane] - values[lane] * weights[lane]) * per_residual[lane];
            lanes[lane] = pack(residual, weights[lane] * per_weight[lane]);
        }
        packed[row as usize] = lanes;
        add_lanes(&mut totals, lanes);
    }
    for lane in 0..VECTOR {
        (constants.residuals[lane], constants.weights[lane]) = unpack(totals[lane % LANES]);
    }
    constants
}

/// Rounds a residual and a weight down, each by less than one unit, and puts the residual above the
/// weight. Weights never carry into it, since they are not negative and their sums fit.
#[inline(always)]
fn pack(residual: f64, weight: f64) -> u64 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    let whole = |value: f64| (value + ROUNDER).to_bits();
    whole(residual) << 32 | whole(max(weight - 0.5, 0.0)) & u64::from(u32::MAX)
}

#[inline(always)]
fn unpack(packed: u64) -> (i32, i32) {
    ((packed >> 32) as i32, packed as i32)
}

#[inline(always)]
fn add_lanes<const LANES: usize>(sums: &mut [u64; LANES], more: [u64; LANES]) {
    for lane in 0..LANES {
        sums[lane] = sums[lane].wrapping_add(more[lane]);
    }
}

/// Writes the sums of a feature's candidates in the order of [`FeatureBounds`], or of each category,
/// and returns their number.
#[inline(always)]
fn write_sums<const LANES: usize>(
    runs: &[Run],
    entries: &[u32],
    packed: &[[u64; LANES]],
    sums: &mut [[u64; LANES]],
    distinct: &mut [usize; 2],
) -> usize {
    let mut count = 0;
    *distinct = [0; 2];
    for &run in runs {
        let written = write_prefix_sums(run, run.of(entries), packed, &mut sums[count..]);
        match run.kind {
            RunKind::Ascending => distinct[0] = written,
            RunKind::Descending => distinct[1] = written,
            RunKind::Missing => {
                let missing = sums[count];
                for at in 0..count {
                    sums[count + 1 + at] = sums[at];
                    add_lanes(&mut sums[count + 1 + at], missing);
                }
                count *= 2;
            }
            RunKind::Categories => {
                for at in (1..written).rev() {
                    let before = sums[at - 1].map(u64::wrapping_neg);
                    add_lanes(&mut sums[at], before);
                }
            }
        }
        count += written;
    }
    count
}

/// Writes the sums up to each distinct value of a run, and returns their number.
#[inline(always)]
fn write_prefix_sums<const LANES: usize>(
    run: Run,
    entries: &[u32],
    packed: &[[u64; LANES]],
    out: &mut [[u64; LANES]],
) -> usize {
    // The rows are padded to a power of two, so this mask changes none, and spares a bounds check.
    let mask = row_of(packed.len() as u32 - 1);
    let (packed, out, mut sums) = (&packed[..=mask], &mut out[..entries.len()], [0; LANES]);
    if !run.has_ties {
        for at in 0..entries.len() {
            add_lanes(&mut sums, packed[entries[at] as usize & mask]);
            out[at] = sums;
        }
        return entries.len();
    }
    // Rows of one value overwrite each other's sums, so there is no branch to mispredict.
    let (mut position, mut before) = (0, entries[0]);
    for &entry in entries {
        position += usize::from(differ(entry, before));
        before = entry;
        add_lanes(&mut sums, packed[entry as usize & mask]);
        // SAFETY: the position grows by at most 1 for each entry after the first.
        unsafe { *out.get_unchecked_mut(position) = sums };
    }
    position + 1
}

impl LaneConstants {
    /// Writes or adds the gain that a formula gives for each lane's residual and weight.
    #[inline(always)]
    fn bound(
        self,
        sums: &[[u64; VECTOR]],
        gains: &mut [[f32; VECTOR]],
        adds: bool,
        formula: impl Fn(&Self, usize, i32, i32) -> f32,
    ) {
        for (sums, gains) in sums.iter().zip(gains) {
            let (mut residuals, mut weights) = ([0; VECTOR], [0; VECTOR]);
            for lane in 0..VECTOR {
                (residuals[lane], weights[lane]) = unpack(sums[lane]);
            }
            let mut found = [0.0; VECTOR];
            for lane in 0..VECTOR {
                found[lane] = formula(&self, lane, residuals[lane], weights[lane]);
                if adds {
                    found[lane] = found[lane] * self.factor[lane] + gains[lane];
                }
            }
            *gains = found;
            // Without this the compiler makes vectors across candidates, by slow shuffles.
            std::hint::black_box(());
        }
    }

    /// The gain of a side with these sums, and of the node's other rows.
    #[inline(always)]
    fn split_gain(&self, lane: usize, residual: i32, weight: i32) -> f32 {
        let other_residual = self.residuals[lane].wrapping_sub(residual);
        self.side_gain(lane, residual, weight)
            + self.side_gain(lane, other_residual, self.weights[lane].wrapping_sub(weight))
    }

    /// No less than that, in half the operations, for a node whose own step is not clipped. Its
    /// residuals then sum to 0. It is up to a few times too high where a side's step is clipped.
    #[inline(always)]
    fn loose_split_gain(&self, lane: usize, residual: i32, weight: i32) -> f32 {
        let (size, all) = ((residual as f32).abs() + self.error[lane], self.weights[lane] as f32);
        let other_weight = self.weights[lane].wrapping_sub(weight);
        let steps = size * all / (weight as f32 * other_weight as f32);
        let limit = 2.0 * (self.max_rise[lane] + self.max_fall[lane]);
        size * if steps < limit { steps } else { limit }
    }

    /// The gain of one side with these sums.
    #[inline(always)]
    fn side_gain(&self, lane: usize, residual: i32, weight: i32) -> f32 {
        let (residual, weight, error) = (residual as f32, weight as f32, self.error[lane]);
        // Within the error of 0, the residual may have either sign.
        let rise = if residual > -error { self.max_rise[lane] } else { 0.0 };
        let fall = if residual < error { self.max_fall[lane] } else { 0.0 };
        let (size, limit) = (residual.abs() + error, if rise > fall { rise } else { fall });
        // A lane without a term has 0 / 0 here, and gets its limit of 0.
        let step = if size / weight < limit { size / weight } else { limit };
        step * (size + size - step * weight)
    }
}

#[inline(always)]
fn sum_of_lanes<const LANES: usize>(mut lanes: [f32; LANES]) -> f32 {
    let mut half = LANES / 2;
    while half > 0 {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
        half /= 2;
    }
    lanes[0]
}

/// Gains are never negative, so their bits sort as they do, and a maximum of integers is vector code.
#[inline(always)]
fn highest(gains: &[[f32; VECTOR]]) -> f32 {
    let mut highest = [0; VECTOR];
    for gains in gains {
        for lane in 0..VECTOR {
            highest[lane] = highest[lane].max(gains[lane].to_bits());
        }
        std::hint::black_box(());
    }
    f32::from_bits(highest.into_iter().fold(0, u32::max))
}
