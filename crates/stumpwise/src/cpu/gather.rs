//! Collects what rows add to cells.

use super::batch::Batch;
use super::buffer::prefetch;
use super::row_set::RowSet;
use super::shard::{Source, State};
use crate::rows::formula::image;
use crate::rows::{Channels, NodeId};

impl State {
    /// Those of a node's rows that are drawn.
    pub fn drawn_rows(&self, node: NodeId) -> &RowSet {
        match self.nodes.get(node as usize).filter(|_| !self.drawn.is_empty()) {
            Some(node) => node.drawn.get_or_init(|| node.rows.within(&self.drawn).compacted()),
            None => Self::rows_of(&self.nodes, node),
        }
    }

    /// Takes a new draw, of which none means all rows, and returns the last.
    pub fn replace_draw(&mut self, drawn: Vec<u64>) -> Vec<u64> {
        self.nodes.iter_mut().for_each(|node| drop(node.drawn.take()));
        std::mem::replace(&mut self.drawn, drawn)
    }

    /// Visits the rows with their amounts, a batch at a time.
    pub fn for_each_batch(
        &self,
        source: Source,
        rows: &RowSet,
        batch: &mut Batch,
        mut visit: impl FnMut(&mut Batch),
    ) {
        batch.reset(1);
        rows.for_each_run(|rows| {
            if batch.rows.len() >= source.batch_rows() {
                visit(batch);
                batch.reset(1);
            }
            self.gather(rows, batch);
        });
        visit(batch);
    }

    /// Appends these rows, with their amounts for as many times as they were drawn.
    pub fn gather(&self, rows: &[u32], batch: &mut Batch) {
        self.gather_times(rows, &self.times, batch);
    }

    /// The same, with each row once if `times` is empty.
    pub fn gather_times(&self, rows: &[u32], times: &[u32], batch: &mut Batch) {
        batch.rows.extend_from_slice(rows);
        if let Channels::Groups { .. } = self.channels {
            let (weights, first) = (&*self.weights, batch.amounts.len());
            self.append_groups(rows, &mut batch.groups);
            batch.amounts.extend(rows.iter().map(|&row| weights[row as usize].to_bits()));
            into_images(&mut batch.amounts[first..]);
        } else {
            copy_amounts(&self.amounts, self.channels.width(), rows, times, &mut batch.amounts);
        }
    }

    /// Their weights, which are mostly read next, start to load meanwhile.
    #[inline]
    pub fn append_groups(&self, rows: &[u32], groups: &mut Vec<u16>) {
        let weights = self.weights.as_ptr();
        groups.extend(rows.iter().map(|&row| {
            prefetch(weights.wrapping_add(row as usize));
            self.groups[row as usize]
        }));
    }
}

vectorized! {
    /// Turns the bits of weights into their images.
    fn into_images(amounts: &mut [u64]) {
        for amount in amounts {
            *amount = image(f64::from_bits(*amount));
        }
    }
}

vectorized! {
    fn copy_amounts(amounts: &[u64], width: usize, rows: &[u32], times: &[u32], out: &mut Vec<u64>) {
        let first = out.len();
        if width == 4 {
            let amounts = amounts.as_chunks::<4>().0;
            out.reserve(4 * rows.len());
            let spare = &mut out.spare_capacity_mut().as_chunks_mut::<4>().0[..rows.len()];
            for at in 0..rows.len() {
                spare[at] = amounts[rows[at] as usize].map(std::mem::MaybeUninit::new);
            }
            // SAFETY: that many amounts were just written.
            unsafe { out.set_len(first + 4 * rows.len()) };
            let out = &mut out[first..].as_chunks_mut::<4>().0[..rows.len()];
            for at in 0..if times.is_empty() { 0 } else { rows.len() } {
                let times = u64::from(times[rows[at] as usize]);
                out[at] = out[at].map(|amount| amount * times);
            }
            return;
        }
        for at in 0..rows.len() {
            let row = rows[at] as usize;
            out.extend_from_slice(&amounts[row * width..][..width]);
            let out = &mut out[first + at * width..];
            if let Some(&times @ 2..) = times.get(row) {
                out.iter_mut().for_each(|amount| *amount *= u64::from(times));
            }
        }
    }
}
