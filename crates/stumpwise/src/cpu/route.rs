//! Splits nodes, and counts the rows of their children.

use super::part::part;
use super::row_set::{RowSet, has_bit};
use super::shard::{Node, Source, State};
use crate::rows::formula::image;
use crate::rows::{NO_GROUP, NodeId, ROOT, Reply, Route};

impl State {
    /// Splits a node, and returns the left child's tally.
    pub fn route(&mut self, source: Source, route: &Route) -> Vec<u64> {
        if route.node == ROOT {
            self.discard_tree(source);
        }
        let [right, left] = part(source, &self.nodes[route.node as usize].rows, &route.test);
        let left_is_smaller = left.len() <= right.len();
        let counted = self.count(source, if left_is_smaller { &left } else { &right });
        let whole = &self.nodes[route.node as usize].tally;
        let rest: Vec<u64> = whole.iter().zip(&counted).map(|(whole, part)| whole - part).collect();
        let (left_tally, right_tally) =
            if left_is_smaller { (counted, rest) } else { (rest, counted) };
        if route.node != ROOT {
            let node = &mut self.nodes[route.node as usize];
            (node.rows, node.drawn) = Default::default();
        }
        self.place(route.left, left, left_tally.clone());
        self.place(route.left + 1, right, right_tally);
        left_tally
    }

    pub fn isolate(&mut self, source: Source) -> Reply {
        self.discard_tree(source);
        for row in 0..self.groups.len() {
            if self.groups[row] != NO_GROUP {
                let id = (source.first_row + row as u64 + 1) as NodeId;
                self.place(id, RowSet::List(vec![row as u32]), Vec::new());
            }
        }
        Reply::default()
    }

    fn discard_tree(&mut self, source: Source) {
        self.nodes.drain(1..).for_each(|mut node| node.forget_histogram(source));
    }

    fn place(&mut self, id: NodeId, rows: RowSet, tally: Vec<u64>) {
        *self.node_mut(id) = Node { rows, tally, ..Node::default() };
    }

    /// The tally of some rows.
    fn count(&self, source: Source, rows: &RowSet) -> Vec<u64> {
        let mut tally = vec![0; self.group_count + 1];
        match rows {
            _ if self.group_count == 1 => tally[0] = rows.len() as u64,
            RowSet::Bits { words, .. } if (1..=8).contains(&self.group_masks.len()) => {
                tally
                    .iter_mut()
                    .zip(&self.group_masks)
                    .for_each(|(count, mask)| *count = count_common(words, mask));
            }
            // In a register, since adding to the same memory again and again waits on itself.
            RowSet::List(rows) if self.group_masks.len() == 2 => {
                tally[1] =
                    rows.iter().map(|&row| u64::from(has_bit(&self.group_masks[1], row))).sum();
                tally[0] = rows.len() as u64 - tally[1];
            }
            _ => rows.for_each_run(|run| {
                run.iter().for_each(|&row| tally[usize::from(self.groups[row as usize])] += 1)
            }),
        }
        let cover = &mut tally[self.group_count];
        if source.data.weights.is_some() {
            let cover_of = |&row: &u32| image(source.original_weight(row as usize) * self.unit);
            rows.for_each_run(|run| *cover += run.iter().map(cover_of).sum::<u64>());
        } else {
            *cover = rows.len() as u64 * image(self.unit);
        }
        tally
    }
}

vectorized! {
    fn count_common(first: &[u64], second: &[u64]) -> u64 {
        first.iter().zip(second).map(|(a, b)| u64::from((a & b).count_ones())).sum()
    }
}
