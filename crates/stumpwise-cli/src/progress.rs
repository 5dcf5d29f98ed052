//! Shows the progress of a fit on standard error.

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stumpwise::{Observer, Progress};

use crate::output;

/// A progress bar, which is drawn only on a terminal and is cleared when dropped.
pub struct RoundProgress {
    bar: ProgressBar,
    verbose: bool,
}

impl RoundProgress {
    /// If `verbose`, each round also gets a line, on a terminal or not.
    pub fn new(verbose: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} rounds, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, verbose }
    }
}

impl Observer for RoundProgress {
    fn observe(&mut self, progress: Progress) -> stumpwise::Result<ControlFlow<()>> {
        if self.verbose {
            self.bar.suspend(|| {
                for (round, trees) in progress.numbered_rounds() {
                    let (error, vote) = (trees[0].error, trees[0].vote);
                    output::print_message(match progress.training_loss.in_bag.get(round - 1) {
                        Some(loss) => format!("round {round}: loss {loss:.6}"),
                        None => format!("round {round}: error {error:.6}, vote {vote:.6}"),
                    });
                }
            });
        }
        self.bar.set_length(progress.total as u64);
        self.bar.set_position(progress.done as u64);
        Ok(ControlFlow::Continue(()))
    }
}
