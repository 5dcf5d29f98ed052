//! Stratified folds: each stratum gives the same share of its members.

use crate::random::mix;

/// Members, which are rows or groups of rows, by stratum and shuffled within each.
pub struct Stratified(Vec<Member>);

/// The order of the fields is the order of the members.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    stratum: u32,
    random_bits: u64,
    number: u64,
}

impl Stratified {
    /// Takes each member's stratum and number.
    pub fn new(members: impl Iterator<Item = (u32, u64)>, key: u64) -> Self {
        // The key is inverted, so that the order is independent of any sample drawn with it.
        let member = |(stratum, number)| Member { stratum, random_bits: mix(!key, number), number };
        let mut members: Vec<_> = members.map(member).collect();
        members.sort_unstable();
        Self(members)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The numbers of this share of the members, ascending. For a share of 1/k, the first k folds
    /// are disjoint. Every stratum keeps a member out of the fold.
    pub fn fold(&self, share: f64, fold: usize) -> Vec<u64> {
        // A member is taken whenever the running count times the share passes a whole number. Each
        // fold starts counting one further on. The 1e-9 makes 3 * (1/3) pass 1.
        let taken_among = |count: usize| (count as f64 * share + 1e-9).floor();
        let (mut position, mut numbers) = (fold, Vec::new());
        for stratum in self.0.chunk_by(|a, b| a.stratum == b.stratum) {
            let counted = stratum.iter().zip(position..);
            let taken = counted.filter(|&(_, at)| taken_among(at + 1) > taken_among(at));
            numbers.extend(taken.map(|(member, _)| member.number).take(stratum.len() - 1));
            position += stratum.len();
        }
        numbers.sort_unstable();
        numbers
    }
}
