//! Finds the [exit](super::layout) of every row of a block at once, as the planes of its number.
//!
//! For each end of the stem, one mask holds the rows that leave the stem there or further right. A
//! split makes the mask of the first end on its right from two that are known: it has the rows that
//! lie beyond the split altogether, and those from the split's first end on that go right. A bit of
//! the ends' numbers flips at known ends, so its plane is the exclusive or of their masks.
//!
//! A group has a fixed shape, so its masks stay in registers, which about halves a split's time.

use super::comparisons::Comparison;
use super::layout::SlicedLayout;
use super::mask::{Mask, Planes, RowNumbers, write_numbers};
use crate::vectorized;

/// The levels of splits in a group.
pub const GROUP_LEVELS: usize = 3;

/// A group's splits, from place 1 on.
type Group = [Comparison; (1 << GROUP_LEVELS) - 1];

pub struct Top {
    stem: Vec<MaskSplit>,
    /// One for each end of the stem, or none.
    groups: Vec<Group>,
    /// The largest position of a mask that is compared by.
    last_mask: usize,
}

#[derive(Clone, Copy)]
struct MaskSplit {
    comparison: Comparison,
    first: u16,
    middle: u16,
    end: u16,
}

impl Top {
    /// Takes a comparison for each split of the stem, and then for each of the groups.
    pub fn new(layout: &SlicedLayout, mut comparisons: impl Iterator<Item = Comparison>) -> Self {
        let ends = layout.stem.len() + 1;
        let stem = layout.stem.iter().zip(&mut comparisons).map(|(split, comparison)| {
            assert!(split.ends.contains(&split.middle) && split.ends.end <= ends);
            let (first, end) = (split.ends.start as u16, split.ends.end as u16);
            MaskSplit { comparison, first, middle: split.middle as u16, end }
        });
        let stem: Vec<_> = stem.collect();
        assert_eq!(stem.len() + 1, ends);
        let mut groups =
            vec![[Comparison::NEVER; _]; if layout.parts.has_groups { ends } else { 0 }];
        for (split, comparison) in layout.in_groups.iter().zip(comparisons) {
            groups[split.part][split.place - 1] = comparison;
        }
        let all = stem.iter().map(|split| &split.comparison).chain(groups.as_flattened());
        let last_mask = all.map(|comparison| comparison.last_mask()).max().unwrap_or(0);
        Self { stem, groups, last_mask }
    }

    /// Writes each row's exit. `room` is for the masks of the stem's ends.
    pub fn find_exits(
        &self,
        masks: &[Mask],
        has_missing: bool,
        room: &mut Vec<Mask>,
        exits: &mut RowNumbers,
    ) {
        room.resize(room.len().max(self.stem.len() + 2), Mask::NONE);
        let from_end = &mut room[..self.stem.len() + 2];
        let mut planes = [[Mask::NONE; 8]; 2];
        cross_stem(self, masks, has_missing, from_end);
        if !self.groups.is_empty() {
            cross_groups(self, masks, has_missing, from_end, &mut planes[0]);
        }
        let group_levels = if self.groups.is_empty() { 0 } else { GROUP_LEVELS };
        write_exits(&from_end[..=self.stem.len()], group_levels, &mut planes, exits);
    }
}

vectorized! {
    /// Makes `from_end[e]` the rows that leave the stem at end `e` or further right.
    fn cross_stem(top: &Top, masks: &[Mask], has_missing: bool, from_end: &mut [Mask]) {
        assert!(top.last_mask < masks.len());
        (from_end[0], from_end[top.stem.len() + 1]) = (Mask::ALL, Mask::NONE);
        for &MaskSplit { comparison, first, middle, end } in &top.stem {
            // SAFETY: the last mask and the last end were checked above.
            unsafe {
                let right = comparison.rows_above(masks, has_missing);
                let beyond = *from_end.get_unchecked(usize::from(end));
                let from_first = *from_end.get_unchecked(usize::from(first));
                *from_end.get_unchecked_mut(usize::from(middle)) = beyond | from_first & right;
            }
        }
    }
}

vectorized! {
    /// Writes the lowest planes: the rows that go right on each level of their group, from the last up.
    fn cross_groups(
        top: &Top,
        masks: &[Mask],
        has_missing: bool,
        from_end: &[Mask],
        planes: &mut [Mask; 8],
    ) {
        assert!(top.last_mask < masks.len());
        let [mut on_first, mut on_second, mut on_third] = [Mask::NONE; GROUP_LEVELS];
        macro_rules! cross {
            ($has_missing:literal) => {
                for (group, ends) in top.groups.iter().zip(from_end.windows(2)) {
                    macro_rules! at {
                        ($place:literal) => {
                            // SAFETY: the last mask was checked above.
                            unsafe { group[$place - 1].rows_above(masks, $has_missing) }
                        };
                    }
                    let first = at!(1);
                    let second = first.choose(at!(2), at!(3));
                    let third = second.choose(first.choose(at!(4), at!(6)), first.choose(at!(5), at!(7)));
                    let inside = ends[0] ^ ends[1];
                    on_first = on_first | inside & first;
                    on_second = on_second | inside & second;
                    on_third = on_third | inside & third;
                    // Stops the compiler from vectorising across groups, with gathers.
                    std::hint::black_box(());
                }
            };
        }
        if has_missing { cross!(true) } else { cross!(false) }
        (planes[0], planes[1], planes[2]) = (on_third, on_second, on_first);
    }
}

vectorized! {
    /// Adds the planes of the stem's ends above those of the groups, and writes the rows' numbers.
    fn write_exits(
        from_end: &[Mask],
        group_levels: usize,
        planes: &mut Planes,
        exits: &mut RowNumbers,
    ) {
        let mut plane = Mask::NONE;
        // A bit flips wherever a higher one does, and halfway between.
        for bit in (0..from_end.len().next_power_of_two().ilog2() as usize).rev() {
            let mut end = 1 << bit;
            while let Some(&rows) = from_end.get(end) {
                plane = plane ^ rows;
                end += 2 << bit;
            }
            planes.as_flattened_mut()[group_levels + bit] = plane;
        }
        write_numbers(planes, from_end.len() << group_levels > 1 << u8::BITS, exits);
    }
}
