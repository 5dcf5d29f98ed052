//! Which sums a histogram keeps for each of its cells.

use serde::{Deserialize, Serialize};

/// The sums in a cell.
///
/// No contribution is negative, so every sum only grows along a feature. The split search needs
/// that for its bounds. If there is a count of rows, it is the last channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channels {
    /// The weight of each active class. A row adds its weight to its own class's channel.
    ClassWeights {
        /// The number of active classes.
        classes: usize,
        /// Whether a count of rows follows.
        counted: bool,
    },
    /// For each active class, the weight of the rows outside it and then of those in it. The count
    /// of rows follows.
    OneVsRest {
        /// The number of active classes.
        classes: usize,
    },
    /// For each output, the Hessian, then the positive part of the negative gradient, then its
    /// negative part. The count of rows follows.
    Gradients {
        /// The number of scores that a row has: 1, or one for each of three or more classes.
        outputs: usize,
    },
}

impl Channels {
    /// The number of channels.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::ClassWeights { classes, counted } => classes + usize::from(counted),
            Self::OneVsRest { classes } => 2 * classes + 1,
            Self::Gradients { outputs } => 3 * outputs + 1,
        }
    }

    /// The channel that counts rows, if one does.
    #[inline]
    pub fn count_channel(self) -> Option<usize> {
        (!matches!(self, Self::ClassWeights { counted: false, .. })).then(|| self.width() - 1)
    }

    /// The number of channels, without the count.
    #[inline]
    pub fn width_without_count(self) -> usize {
        self.count_channel().unwrap_or(self.width())
    }

    /// How many integers describe a row: its weight alone, or one for each channel.
    #[inline]
    pub fn contributions_per_row(self) -> usize {
        if let Self::ClassWeights { .. } = self { 1 } else { self.width() }
    }

    /// How many of a row's scores the channels are for. Scores start at 0.
    #[inline]
    pub fn scores_per_row(self) -> usize {
        match self {
            Self::ClassWeights { .. } => 0,
            Self::OneVsRest { classes } => classes,
            Self::Gradients { outputs } => outputs,
        }
    }
}

/// Adds one cell to another, in as many channels as both have.
#[inline(always)]
pub(crate) fn add_cell(cell: &mut [u64], more: &[u64]) {
    for (sum, more) in cell.iter_mut().zip(more) {
        *sum = sum.wrapping_add(*more);
    }
}
