//! The bins of one feature, and the ways in which two of them may be merged.
//!
//! Intervals merge only with their neighbours, and categories with those next in points. A merged
//! bin gets the mean points of its rows. So points that rose or fell with a feature still do.

use super::FeaturePoints;
use crate::{Kind, StepFunction};

/// Some levels of a feature.
#[derive(Clone, Debug)]
pub struct Bin {
    /// In no particular order.
    pub levels: Vec<usize>,
    pub points: f64,
    /// Its share of the rows, or 0 if none were counted.
    pub share: f64,
}

impl Bin {
    fn absorb(&mut self, other: &mut Self) {
        self.levels.append(&mut other.levels);
        self.share += other.share;
        if other.share > 0.0 {
            self.points += (other.points - self.points) * (other.share / self.share);
        }
    }
}

/// Two bins that may become one.
#[derive(Clone, Copy, Debug)]
pub struct Merge {
    /// The position of one in [`FeatureBins::ordered`].
    at: usize,
    /// Whether the other is that of the missing values, and not the next.
    with_missing: bool,
    /// By how much it raises the mean squared error of the rows' points.
    pub cost: f64,
    /// The difference in points, which decides among bins that have no rows.
    pub gap: f64,
    pub smaller_share: f64,
}

pub struct FeatureBins<'a> {
    pub feature: usize,
    pub kind: &'a Kind,
    /// Those between the levels of a feature that is not categorical.
    pub thresholds: Vec<f64>,
    /// The last of them is that of the missing values.
    pub levels: usize,
    /// Intervals in their order, or categories and their missing values by rising points.
    pub ordered: Vec<Bin>,
    /// The missing values beside intervals, while they are a bin of their own.
    missing: Option<Bin>,
}

impl<'a> FeatureBins<'a> {
    /// A bin for each level, with `factor` points for each unit of its step.
    pub fn new(kind: &'a Kind, function: StepFunction, factor: f64) -> Self {
        let StepFunction { feature, thresholds, steps, missing } = function;
        let bin = |(level, step): (usize, &Vec<f64>)| Bin {
            levels: vec![level],
            points: factor * step[0],
            share: 0.0,
        };
        let mut ordered: Vec<_> = steps.iter().chain([&missing]).enumerate().map(bin).collect();
        let missing = if let Kind::Categories(_) = kind {
            ordered.sort_by(|a, b| a.points.total_cmp(&b.points));
            None
        } else {
            ordered.pop()
        };
        Self { feature, kind, thresholds, levels: steps.len() + 1, ordered, missing }
    }

    pub fn len(&self) -> usize {
        self.ordered.len() + usize::from(self.missing.is_some())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Bin> {
        self.ordered.iter().chain(&self.missing)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Bin> {
        self.ordered.iter_mut().chain(&mut self.missing)
    }

    /// The first and the last interval among a bin's levels, if it has any.
    pub fn intervals_of(&self, bin: &Bin) -> Option<(usize, usize)> {
        let intervals = || bin.levels.iter().copied().filter(|level| level + 1 < self.levels);
        intervals().min().zip(intervals().max())
    }

    pub fn largest_points(&self) -> f64 {
        self.iter().map(|bin| bin.points.abs()).max_by(f64::total_cmp).unwrap_or(0.0)
    }

    pub fn add(&mut self, points: f64) {
        self.iter_mut().for_each(|bin| bin.points += points);
    }

    /// Makes the points whole, and merges the bins that then have the same.
    pub fn round(&mut self) {
        self.iter_mut().for_each(|bin| bin.points = bin.points.round());
        self.merge_equal();
    }

    /// Makes every merge that changes no points.
    pub fn merge_equal(&mut self) {
        self.ordered.dedup_by(|next, kept| {
            let is_equal = next.points == kept.points;
            if is_equal {
                kept.absorb(next);
            }
            is_equal
        });
        if let Some(merge) = self.merge_of_missing().filter(|merge| merge.gap == 0.0) {
            self.apply(merge);
        }
    }

    pub fn merges(&self) -> impl Iterator<Item = Merge> {
        let neighbours = self.ordered.iter().skip(1).enumerate();
        neighbours.map(|(at, next)| self.merge(at, next, false)).chain(self.merge_of_missing())
    }

    /// Any bin but the nearest in points might be pulled past its neighbour.
    fn merge_of_missing(&self) -> Option<Merge> {
        let missing = self.missing.as_ref()?;
        let all = (0..self.ordered.len()).map(|at| self.merge(at, missing, true));
        all.min_by(|a, b| a.gap.total_cmp(&b.gap))
    }

    fn merge(&self, at: usize, other: &Bin, with_missing: bool) -> Merge {
        let own = &self.ordered[at];
        let gap = (own.points - other.points).abs();
        let weight = own.share * other.share / (own.share + other.share).max(f64::MIN_POSITIVE);
        let smaller_share = own.share.min(other.share);
        Merge { at, with_missing, cost: weight * gap * gap, gap, smaller_share }
    }

    pub fn apply(&mut self, Merge { at, with_missing, .. }: Merge) {
        let other =
            if with_missing { self.missing.take() } else { Some(self.ordered.remove(at + 1)) };
        other.into_iter().for_each(|mut other| self.ordered[at].absorb(&mut other));
    }

    pub fn to_points(&self) -> FeaturePoints {
        let mut points = vec![0; self.levels];
        for bin in self.iter() {
            bin.levels.iter().for_each(|&level| points[level] = bin.points as i64);
        }
        FeaturePoints { feature: self.feature, thresholds: self.thresholds.clone(), points }
    }
}
