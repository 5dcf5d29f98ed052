//! Shows the progress of a fit or a search on standard error: on a terminal as a line that is
//! redrawn, and in a log as a new line now and then.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stumpwise::tune::SearchProgress;
use stumpwise::{Observer, Progress};

use crate::output::{self, counted, format_number};
use crate::search::as_flags;

/// A log gets a line after this long, and then whenever a tenth more of the time has passed, but
/// no more often. An hour then takes under fifty lines.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const LOG_GROWTH: u32 = 10;

/// Decides when a log gets a line.
struct LogPace {
    next: Duration,
}

impl LogPace {
    fn new() -> Self {
        Self { next: LOG_INTERVAL }
    }

    fn is_due(&mut self, elapsed: Duration) -> bool {
        let is_due = elapsed >= self.next;
        if is_due {
            self.next = elapsed + LOG_INTERVAL.max(elapsed / LOG_GROWTH);
        }
        is_due
    }
}

/// A bar, which is drawn only on a terminal and is cleared when dropped, or else a log.
struct Display {
    bar: ProgressBar,
    start: Instant,
    pace: LogPace,
}

impl Display {
    fn new(bar: ProgressBar) -> Self {
        let bar = bar.with_finish(ProgressFinish::AndClear);
        Self { bar, start: Instant::now(), pace: LogPace::new() }
    }

    fn log(&mut self, state: impl std::fmt::Display) {
        let elapsed = self.start.elapsed();
        if self.bar.is_hidden() && self.pace.is_due(elapsed) {
            output::print_message(format_args!("After {} s: {state}", elapsed.as_secs()));
        }
    }
}

/// The progress of one fit.
pub struct RoundProgress {
    display: Display,
    verbose: bool,
}

impl RoundProgress {
    /// If `verbose`, each round also gets a line, on a terminal or not.
    pub fn new(verbose: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} rounds, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { display: Display::new(ProgressBar::no_length().with_style(style)), verbose }
    }
}

impl Observer for RoundProgress {
    fn observe(&mut self, progress: Progress) -> stumpwise::Result<ControlFlow<()>> {
        let bar = &self.display.bar;
        if self.verbose {
            bar.suspend(|| {
                for (round, trees) in progress.numbered_rounds() {
                    let (error, vote) = (trees[0].error, trees[0].vote);
                    output::print_message(match progress.training_loss.in_bag.get(round - 1) {
                        Some(loss) => format!("round {round}: loss {loss:.6}"),
                        None => format!("round {round}: error {error:.6}, vote {vote:.6}"),
                    });
                }
            });
        }
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
        self.display.log(format_args!("{} of {} rounds", progress.done, progress.total));
        Ok(ControlFlow::Continue(()))
    }
}

/// Watches a search. If `verbose`, each outcome also gets a line, on a terminal or not.
pub fn of_search(verbose: bool) -> impl FnMut(SearchProgress) -> stumpwise::Result<()> {
    let (mut display, mut best) = (Display::new(ProgressBar::new_spinner()), f64::NAN);
    move |progress| {
        for outcome in progress.new_outcomes {
            best = best.max(outcome.mean_score);
            if verbose {
                let (flags, score) = (as_flags(&outcome.params), format_number(outcome.mean_score));
                display.bar.suspend(|| output::print_message(format_args!("{flags}: {score}")));
            }
        }
        let work = if progress.is_refitting { "fitting the best" } else { "searching" };
        let mut state = format!("{work}, {} so far", counted(progress.rounds, "round", "rounds"));
        state.extend((!best.is_nan()).then(|| format!(", best score {}", format_number(best))));
        display.log(&state);
        display.bar.set_message(state);
        display.bar.tick();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_gets_a_line_every_ten_seconds_and_later_more_rarely() {
        let mut pace = LogPace::new();
        let due = (0..=3_600).filter(|&seconds| pace.is_due(Duration::from_secs(seconds)));
        let due = Vec::from_iter(due);
        assert_eq!(due[..3], [10, 20, 30]);
        assert!(due.len() < 50 && due[due.len() - 1] > 3_200, "{due:?}");
    }
}
