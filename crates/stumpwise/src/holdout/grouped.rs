//! Folds of rows that are not independent: they come in groups, in time order, or both.
//!
//! Rows in time order that have no groups are treated as groups of one row.

use super::stratified::Stratified;
use super::{HeldOutRows, HoldoutPool};

pub struct GroupedRows {
    rows: Vec<GroupedRow>,
    /// By group. Groups are numbered in the order of their first rows.
    group_sizes: Vec<u64>,
    class_count: usize,
    /// The groups, shuffled, unless they are in time order.
    shuffled: Option<Stratified>,
    /// The share of all rows from which a fold's share is taken. It is below 1 on a large table.
    considered_share: f64,
}

struct GroupedRow {
    number: u64,
    group: u32,
    class: u32,
}

/// What a fold does with a group.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Trained,
    Scored,
    /// It lies in the future of the scored rows, so a fit must not see it.
    Unused,
}

impl GroupedRows {
    /// Takes the numbers of all rows of the pool, and their classes.
    pub fn new(pool: HoldoutPool, numbers: Vec<u64>, classes: Vec<u32>) -> Self {
        let group_of = |number: u64| match pool.groups {
            Some(groups) => groups.of_row(number),
            None => number as u32,
        };
        let row = |(number, class)| GroupedRow { number, group: group_of(number), class };
        let rows: Vec<_> = numbers.into_iter().zip(classes).map(row).collect();
        let mut group_sizes = vec![0; pool.groups.map_or(pool.rows as usize, |own| own.count)];
        rows.iter().for_each(|row| group_sizes[row.group as usize] += 1);
        let mut grouped = Self {
            class_count: rows.iter().map(|row| row.class as usize + 1).max().unwrap_or(0),
            considered_share: (pool.max_rows as f64 / rows.len() as f64).min(1.0),
            rows,
            group_sizes,
            shuffled: None,
        };
        grouped.shuffled = (!pool.is_time_ordered).then(|| grouped.shuffle(pool.key));
        grouped
    }

    /// A group's stratum is the rarest class in it, which spreads rare classes over the folds.
    fn shuffle(&self, key: u64) -> Stratified {
        let mut class_sizes = vec![0u64; self.class_count];
        self.rows.iter().for_each(|row| class_sizes[row.class as usize] += 1);
        let rarity = |class: u32| (class_sizes[class as usize], class);
        let mut strata: Vec<Option<u32>> = vec![None; self.group_sizes.len()];
        for row in &self.rows {
            let stratum = &mut strata[row.group as usize];
            if stratum.is_none_or(|class| rarity(row.class) < rarity(class)) {
                *stratum = Some(row.class);
            }
        }
        let members =
            strata.into_iter().zip(0..).filter_map(|(class, group)| Some((class?, group)));
        Stratified::new(members, key)
    }

    pub fn fold(&self, share: f64, fold: usize) -> HeldOutRows {
        let share = share * self.considered_share;
        let mut roles = vec![Role::Trained; self.group_sizes.len()];
        match &self.shuffled {
            Some(groups) => {
                // With few groups, a small share would round down to none.
                let taken = groups.fold(share.max(1.0 / groups.len() as f64), fold);
                taken.into_iter().for_each(|group| roles[group as usize] = Role::Scored);
            }
            None => self.hold_out_latest(share, fold, &mut roles),
        }
        self.keep_every_class(&mut roles);
        let rows_in = |wanted: fn(Role) -> bool| {
            let rows = self.rows.iter().filter(|row| wanted(roles[row.group as usize]));
            rows.map(|row| row.number).collect()
        };
        HeldOutRows {
            left_out: rows_in(|role| role != Role::Trained),
            scored: rows_in(|role| role == Role::Scored),
        }
    }

    /// Cuts the groups into blocks of this share of the rows, counted from the end. Fold k scores
    /// block k, and trains only on what came before it.
    fn hold_out_latest(&self, share: f64, fold: usize, roles: &mut [Role]) {
        let (block_rows, mut later_rows) = (share * self.rows.len() as f64, 0);
        for (role, &size) in roles.iter_mut().zip(&self.group_sizes).rev() {
            // A group goes by its middle row, but the last one is always in the last block.
            let middle = if later_rows == 0 { 0.0 } else { later_rows as f64 + size as f64 / 2.0 };
            *role = match ((middle / block_rows) as usize).cmp(&fold) {
                std::cmp::Ordering::Less => Role::Unused,
                std::cmp::Ordering::Equal => Role::Scored,
                std::cmp::Ordering::Greater => break,
            };
            later_rows += size;
        }
    }

    /// A class without training rows could never be predicted, so its first group is trained on.
    fn keep_every_class(&self, roles: &mut [Role]) {
        let mut is_trained = vec![false; self.class_count];
        for row in self.rows.iter().filter(|row| roles[row.group as usize] == Role::Trained) {
            is_trained[row.class as usize] = true;
        }
        for row in &self.rows {
            if !std::mem::replace(&mut is_trained[row.class as usize], true) {
                roles[row.group as usize] = Role::Trained;
            }
        }
    }
}
