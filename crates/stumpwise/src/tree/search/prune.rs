//! Scores the gathered cuts: lowers the limit, keeps the live cells, and notes the best cut.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::{Best, Between, Place, Scan, Scratch, Search, Span, Strip, is_live};
use crate::math::{ordered, unordered};
use crate::rows::{Probe, cell_of};
use crate::tree::categories::best_set;
use crate::tree::cuts::{Cuts, first_lowest};

/// Cuts are scored once about this many sums have gathered, while those are still in the cache.
const GATHERED_SUMS: usize = 8192;

impl Search<'_> {
    pub(super) fn try_sets(&mut self, feature: usize, cells: &[u64], cuts: &mut Cuts) {
        let first = self.node.grid.features[feature].cells(0).start;
        if let Some(set) = best_set(&self.node.judge, first, cells, self.limit.0, cuts)
            .filter(|set| set.cost < self.limit.0)
        {
            let mut left = Vec::new();
            self.node.judge.widen(set.sums.into_iter(), &mut left);
            self.limit = (set.cost, feature as u32);
            self.best = Some(Best {
                cost: set.cost,
                feature: feature as u32,
                missing_left: false,
                place: Place::Set(set.codes),
                left,
            });
        }
    }

    #[inline]
    pub(super) fn flush_if_full(&mut self, scratch: &mut Scratch) {
        if scratch.cuts.len() >= (GATHERED_SUMS / scratch.cuts.columns.len()).max(256) {
            self.flush(scratch);
        }
    }

    /// Scores the gathered cuts, lowers the limit, and keeps what is still live.
    pub(super) fn flush(&mut self, scratch: &mut Scratch) {
        if scratch.strips.is_empty() {
            return;
        }
        scratch.cuts.score(&self.node.judge);
        self.lower_limit(scratch);
        self.share_limit();
        scratch.cuts.mark_live(self.limit.0);
        let mut next_live = scratch.cuts.next_live(0);
        for strip in &scratch.strips {
            let inner = strip.cuts.start..strip.cuts.end - 1;
            if next_live < inner.start {
                next_live = scratch.cuts.next_live(inner.start);
            }
            if next_live >= inner.end {
                continue;
            }
            match strip.between {
                Between::Atoms(first) => self.offer_atoms(
                    &scratch.cuts,
                    strip.scan,
                    inner.start,
                    &scratch.values[first..][..inner.len()],
                ),
                Between::Cells { first, last, shift } => {
                    self.keep_cells(&scratch.cuts, inner, strip.scan, (first, last, shift))
                }
                Between::Stored(first) => {
                    let live = scratch
                        .cuts
                        .live_runs(inner.clone())
                        .flatten()
                        .map(|cut| (cut, cut - inner.start));
                    for (cut, at) in live.filter(|(_, at)| at % 2 == 0) {
                        self.keep_sparse_feature(
                            &scratch.cuts,
                            cut,
                            scratch.features[first + at / 2],
                        );
                    }
                }
            }
        }
        self.begin(scratch);
    }

    /// Trades limits with the node's other searches. When they arrive changes only the time taken.
    pub(super) fn share_limit(&mut self) {
        let lowest = self.node.lowest_cost.0.load(Relaxed);
        if lowest < ordered(self.limit.0) {
            self.limit = (unordered(lowest), u32::MAX);
        } else if lowest > ordered(self.limit.0) {
            self.node.lowest_cost.0.fetch_min(ordered(self.limit.0), Relaxed);
        }
    }

    /// Strips ascend by feature, so the first of the lowest cuts wins ties. If that one is
    /// legal, as it mostly is, no other is looked at.
    fn lower_limit(&mut self, scratch: &Scratch) {
        let Some((lowest, cost)) = first_lowest(&scratch.cuts.costs, self.limit.0) else { return };
        let strip = scratch.strips.partition_point(|strip| strip.cuts.end <= lowest);
        if let Some(feature) = self.feature_if_legal(scratch, &scratch.strips[strip], lowest) {
            return self.lower_limit_to((cost, feature));
        }
        for strip in &scratch.strips {
            for (cut, &cost) in strip.cuts.clone().zip(&scratch.cuts.costs[strip.cuts.clone()]) {
                if (cost, strip.scan.feature) < self.limit
                    && let Some(feature) = self.feature_if_legal(scratch, strip, cut)
                {
                    self.lower_limit_to((cost, feature));
                }
            }
        }
    }

    fn lower_limit_to(&mut self, limit: (f64, u32)) {
        if limit < self.limit {
            self.limit = limit;
        }
    }

    fn feature_if_legal(&self, scratch: &Scratch, strip: &Strip, cut: usize) -> Option<u32> {
        let mut feature = strip.scan.feature;
        if let Between::Stored(first) = strip.between {
            feature = scratch.features[first + (cut - strip.cuts.start) / 2];
            // Zeros against the rest is a cut only if all the rest lie above them.
            let bins = &self.node.grid.features[feature as usize];
            if bins.stored.map(|stored| stored.0) < bins.implicit {
                return None;
            }
        }
        scratch.cuts.sides_are_leaves(&self.node.judge, cut, cut).then_some(feature)
    }

    fn may_hold_best(&self, cuts: &Cuts, cut: usize, feature: u32) -> bool {
        is_live(cuts.bounds[cut], feature, self.limit)
            && cuts.has_rows_after(cut)
            && cuts.sides_are_leaves(&self.node.judge, cut + 1, cut)
    }

    fn keep_sparse_feature(&mut self, cuts: &Cuts, cut: usize, feature: u32) {
        let bins = &self.node.grid.features[feature as usize];
        if let (Some((first, last)), Some(zero), true) =
            (bins.stored, bins.implicit, self.may_hold_best(cuts, cut, feature))
        {
            let probe = Probe {
                feature,
                first: first.min(zero),
                last: last.max(zero),
                shift: Some(bins.shift(self.node.histogram.overview)),
            };
            self.waiting.push(Span {
                scan: Scan { feature, missing_left: false },
                probe,
                bound: cuts.bounds[cut],
                sums: None,
            });
        }
    }

    /// Keeps the live cells after these cuts. Neighbours that the node's histogram can take
    /// apart are asked for together.
    fn keep_cells(
        &mut self,
        cuts: &Cuts,
        after: Range<usize>,
        scan: Scan,
        (first, last, shift): (u16, u16, u8),
    ) {
        let held =
            self.node.grid.layout(self.node.histogram.resolution).shifts[scan.feature as usize];
        let first_cell = cell_of(first, shift);
        let codes = |from: usize, to: usize| {
            let [from, to] = [from, to].map(|cut| (first_cell + cut - after.start) << shift);
            ((from + 1 - (1 << shift)).max(first.into()) as u16, to.min(last.into()) as u16)
        };
        for Range { start: from, end } in cuts.live_runs(after.clone()) {
            if shift <= held {
                (from..end).for_each(|cut| self.keep_cell(cuts, cut, scan, codes(cut, cut), shift));
            } else if cuts.sides_are_leaves(&self.node.judge, end, from) {
                let ((first, last), shift) =
                    (codes(from, end - 1), Some(self.node.plan.finer(shift).max(held)));
                let bound =
                    cuts.bounds[from..end].iter().fold(f64::MAX, |a, &b| if b < a { b } else { a });
                self.keep_span(
                    cuts,
                    from..end,
                    scan,
                    Probe { feature: scan.feature, first, last, shift },
                    bound,
                );
            }
        }
    }

    fn keep_span(
        &mut self,
        cuts: &Cuts,
        between: Range<usize>,
        scan: Scan,
        probe: Probe,
        bound: f64,
    ) {
        self.waiting.push(Span { scan, probe, bound, sums: Some(self.kept_sums.len()) });
        self.kept_sums.extend(cuts.sums(between.start));
        self.kept_sums.extend(cuts.sums(between.end));
    }

    fn keep_cell(
        &mut self,
        cuts: &Cuts,
        cut: usize,
        scan: Scan,
        (first, last): (u16, u16),
        shift: u8,
    ) {
        if !self.may_hold_best(cuts, cut, scan.feature) {
            return;
        }
        let (node, feature) = (self.node, scan.feature);
        let bins = &node.grid.features[feature as usize];
        if let Some(value) = bins.only_value(first).filter(|_| first == last) {
            return self.offer_atoms(cuts, scan, cut, &[value]);
        }
        let weight = node
            .judge
            .weight(cuts.sums(cut + 1).zip(cuts.sums(cut)).map(|(after, before)| after - before));
        let share = (weight / node.weight).max(f64::from(last - first) / bins.codes() as f64);
        let shift = (first < last && node.plan.is_worth_summing(share * node.rows as f64))
            .then(|| node.plan.finer(shift));
        self.keep_span(
            cuts,
            cut..cut + 1,
            scan,
            Probe { feature, first, last, shift },
            cuts.bounds[cut],
        );
    }

    /// Considers the cut after each of these atoms, which follow the cut `before`.
    fn offer_atoms(&mut self, cuts: &Cuts, scan: Scan, before: usize, values: &[f64]) {
        self.firsts.extend(values.first().map(|&value| (scan.feature, value)));
        for (at, (&value, &cost)) in values.iter().zip(&cuts.costs[before + 1..]).enumerate() {
            let cut = before + 1 + at;
            if cost > self.limit.0 || !cuts.sides_are_leaves(&self.node.judge, cut, cut) {
                continue;
            }
            let rank = |best: &Best| {
                let value = if let Place::After { value, .. } = best.place { value } else { 0.0 };
                (best.cost, best.feature, best.missing_left, value)
            };
            if self
                .best
                .as_ref()
                .is_none_or(|best| (cost, scan.feature, scan.missing_left, value) < rank(best))
            {
                let mut left = self.best.take().map(|best| best.left).unwrap_or_default();
                self.node.judge.widen(cuts.sums(cut), &mut left);
                let place = Place::After { value, next: values.get(at + 1).copied() };
                self.best = Some(Best {
                    cost,
                    feature: scan.feature,
                    missing_left: scan.missing_left,
                    place,
                    left,
                });
            }
        }
    }
}
