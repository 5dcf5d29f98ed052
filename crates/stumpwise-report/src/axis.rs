//! The range of an axis, and its ticks.
//!
//! A *position* is a percentage of the axis's length from its low end, rounded to hundredths.
//! Values may be as large as floats get, so they are divided before they are subtracted.

use stumpwise::{Kind, text};

use crate::{Axis, AxisUnit};

const SECONDS_IN_DAY: f64 = 86_400.0;
/// The most gaps between ticks, tried in turn until the labels fit. None is whole, so that
/// rounding in the range cannot tip the choice of a step.
const GAP_LIMITS: [f64; 3] = [5.5, 2.9, 1.5];
/// The most ticks that the first of those limits allows, with one to spare.
const MAX_TICKS: i32 = 7;
/// The characters of tick labels that fit across a phone.
const LABEL_ROOM: usize = 38;
/// A tick this small a part of a step outside the range is on its end, but for rounding.
const ROUNDING: f64 = 1e-9;
/// A range this small a part of its values is rounding noise on a constant.
const MIN_RELATIVE_SPAN: f64 = 1e-12;

/// The values at the two ends of an axis.
#[derive(Clone, Copy)]
pub(crate) struct AxisRange {
    pub low: f64,
    pub high: f64,
}

/// A labelled position on an axis.
#[derive(Clone)]
pub(crate) struct Tick {
    pub position: f64,
    pub label: String,
}

/// Rounds a percentage to what a screen can show, and never to -0.
pub(crate) fn hundredths(percentage: f64) -> f64 {
    (percentage * 100.0).round() / 100.0 + 0.0
}

impl AxisRange {
    /// Covers the values, with this share of their span to spare at each end that is left open.
    pub fn covering(axis: &Axis, values: impl Iterator<Item = f64> + Clone, padding: f64) -> Self {
        let low = axis.low.or(values.clone().reduce(f64::min)).unwrap_or(0.0);
        let high = axis.high.or(values.reduce(f64::max)).unwrap_or(1.0);
        let spare = match high - low {
            span if span > MIN_RELATIVE_SPAN * high.abs() => padding * span,
            _ if high == 0.0 => 1.0,
            _ => high.abs() / 10.0,
        };
        let (floor, ceiling) =
            if axis.unit == AxisUnit::Share { (0.0, 1.0) } else { (f64::MIN, f64::MAX) };
        let (low, high) = ((low - spare).max(floor), (high + spare).min(ceiling));
        Self { low: axis.low.unwrap_or(low), high: axis.high.unwrap_or(high) }
    }

    pub fn position(self, value: f64) -> f64 {
        let share = (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0);
        hundredths(if share.is_nan() { 50.0 } else { 100.0 * share.clamp(0.0, 1.0) })
    }

    /// Ticks at round values: as many as a phone has room for.
    pub fn ticks(self, unit: AxisUnit) -> Vec<Tick> {
        let [many, some, few] = GAP_LIMITS.map(|most_gaps| self.ticks_within(unit, most_gaps));
        let fits = |ticks: &Vec<Tick>| {
            ticks.iter().map(|tick| tick.label.len() + 1).sum::<usize>() <= LABEL_ROOM
        };
        [many, some].into_iter().find(fits).unwrap_or(few)
    }

    fn ticks_within(self, unit: AxisUnit, most_gaps: f64) -> Vec<Tick> {
        let step = round_step(unit, self.high / most_gaps - self.low / most_gaps);
        let first = (self.low / step - ROUNDING).ceil();
        (0..MAX_TICKS)
            .map(|tick| (first + f64::from(tick)) * step)
            .take_while(|&value| value <= self.high + ROUNDING * step)
            .map(|value| Tick {
                position: self.position(value),
                label: self.label(unit, step, value),
            })
            .collect()
    }

    /// A tick's value with digits enough to tell it from the next, in thousands or millions if the
    /// step is that round.
    fn label(self, unit: AxisUnit, step: f64, value: f64) -> String {
        let largest = self.low.abs().max(self.high.abs());
        let digits = ((largest / step).log10().ceil() as usize + 1).min(17);
        match unit {
            AxisUnit::Share => format!("{}%", text::number(100.0 * value, digits)),
            AxisUnit::Date => text::value(&Kind::Date, value, digits),
            _ if value != 0.0 && step >= 1e5 && (1e6..1e12).contains(&largest) => {
                format!("{}M", text::grouped(value / 1e6, digits))
            }
            _ if value != 0.0 && step >= 1e3 && largest < 1e12 => {
                format!("{}k", text::grouped(value / 1e3, digits))
            }
            _ => text::number(value, digits),
        }
    }
}

/// The smallest of 1, 2 or 5 times a power of ten that is at least `least`. Dates count in days
/// if they can.
fn round_step(unit: AxisUnit, least: f64) -> f64 {
    let base = if unit == AxisUnit::Date && least > SECONDS_IN_DAY { SECONDS_IN_DAY } else { 1.0 };
    let power = base * 10f64.powf((least / base).log10().floor());
    let step = [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= least);
    step.unwrap_or(10.0 * power).max(if unit == AxisUnit::Count { 1.0 } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(low: f64, high: f64, unit: AxisUnit) -> String {
        let ticks = AxisRange { low, high }.ticks(unit).into_iter().map(|tick| tick.label);
        ticks.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_distinct() {
        assert_eq!(labels(0.0, 1.0, AxisUnit::Share), "0% 20% 40% 60% 80% 100%");
        assert_eq!(labels(0.0, 2.0, AxisUnit::Count), "0 1 2");
        assert_eq!(labels(-0.31, 0.42, AxisUnit::Number), "-0.2 0 0.2 0.4");
        assert_eq!(labels(0.0, 480_000.0, AxisUnit::Number), "0 100k 200k 300k 400k");
        assert_eq!(labels(1.7e9, 1.7e9 + 3.0, AxisUnit::Number), "1700000000 1700000002");
    }
}
