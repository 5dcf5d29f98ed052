//! Draws the rows that count in a round.

use super::batch::Batch;
use super::load::spread_by_group;
use super::row_set::{RUN, RowSet, count_bits};
use super::shard::{Source, State};
use crate::marks::mark_where;
use crate::random::{mix, uniform};
use crate::rows::formula::{SMALL_COUNTS, poisson, small_poisson};
use crate::rows::{Channels, Draw, ROOT, Reply};

impl State {
    pub fn draw(&mut self, source: Source, draw: &Draw, batch: &mut Batch) -> Reply {
        self.times.resize(source.rows, 0);
        let mut drawn = vec![0; source.rows.div_ceil(64)];
        let runs = self.times.chunks_mut(RUN).zip(drawn.chunks_mut(RUN / 64));
        for ((times, marks), first) in runs.zip((0..).step_by(RUN)) {
            let rows =
                (&self.groups[first..][..times.len()], &self.weights[first..][..times.len()]);
            draw_times(draw, source.first_row + first as u64, rows, times, marks);
        }
        let before = self.replace_draw(drawn);
        self.follow_draw(source, &before, batch);
        let mut sums = vec![0; self.channels.width()];
        self.for_each_batch(source, self.drawn_rows(ROOT), batch, |batch| {
            batch.add_all_to(self.channels, &mut sums)
        });
        vec![sums].into()
    }

    /// Carries the root's histogram over to a new draw, if most rows stay in it.
    fn follow_draw(&mut self, source: Source, before: &[u64], batch: &mut Batch) {
        let root = &mut self.nodes[ROOT as usize];
        if before.is_empty() || !matches!(self.channels, Channels::Groups { .. }) {
            return root.forget_histogram(source);
        }
        let only = |own: &[u64], other: &[u64]| {
            RowSet::of_words(own.iter().zip(other).map(|(own, other)| own & !other).collect())
        };
        let (joined, left) = (only(&self.drawn, before), only(before, &self.drawn));
        if 4 * (joined.len() + left.len()) > 3 * count_bits(&self.drawn) {
            return root.forget_histogram(source);
        }
        let mut histogram = std::mem::take(&mut root.histogram);
        self.for_each_batch(source, &joined, batch, |batch| {
            source.add(&mut histogram, self.channels, batch)
        });
        self.for_each_batch(source, &left, batch, |batch| {
            batch.negate();
            source.add(&mut histogram, self.channels, batch);
        });
        self.nodes[ROOT as usize].histogram = histogram;
    }
}

vectorized! {
    /// Draws how many times each row from `first_row` on counts, and marks those that do.
    fn draw_times(draw: &Draw, first_row: u64, (groups, weights): (&[u16], &[f64]), times: &mut [u32], marks: &mut [u64]) {
        let (key, by_weight, count) = (draw.key, draw.by_weight, times.len().min(RUN));
        let (mut rates, mut lightest, weights) = ([0.0; RUN], [0.0; RUN], &weights[..count]);
        spread_by_group(&draw.rates, groups, &mut rates);
        spread_by_group(&draw.lightest, groups, &mut lightest);
        for at in 0..count {
            let rate = if by_weight { rates[at] * weights[at] } else { rates[at] };
            rates[at] = if weights[at] >= lightest[at] { rate } else { 0.0 };
        }
        if by_weight {
            for at in 0..count {
                times[at] = small_poisson(rates[at], mix(key, first_row + at as u64));
            }
            mark_where(times, marks, |times| times == SMALL_COUNTS);
            for (word, first) in marks.iter_mut().zip((0..).step_by(64)) {
                while *word != 0 {
                    let at = first + word.trailing_zeros() as usize;
                    times[at] = poisson(rates[at], mix(key, first_row + at as u64));
                    *word &= *word - 1;
                }
            }
        } else {
            for at in 0..count {
                times[at] = u32::from(uniform(mix(key, first_row + at as u64)) < rates[at]);
            }
        }
        mark_where(times, marks, |times| times > 0);
    }
}
