//! The words with which `train` ends: how good the model is, beside guessing, and on which rows.

use stumpwise::text::{grouped, percent};
use stumpwise::{BesideGuessing, Origin, Quality};

use crate::output::counted;

/// Where the rows that judge a model come from, if it was not trained on them.
#[derive(Clone, Copy)]
pub enum HeldOutBy {
    ValidationFile,
    EarlyStopping,
    Search,
}

/// One sentence on the model, and one on guessing.
pub fn describe(quality: &Quality, held_out_by: HeldOutBy) -> String {
    let rows = |kind: &str| counted(quality.rows, &format!("{kind}row"), &format!("{kind}rows"));
    let mut rows = match (quality.origin, held_out_by) {
        (Origin::Training, _) => format!("its own {}, which flatter it", rows("training ")),
        (_, HeldOutBy::ValidationFile) => format!("the {}", rows("validation ")),
        (_, HeldOutBy::EarlyStopping) => format!("the {} that early stopping held out", rows("")),
        (_, HeldOutBy::Search) => format!("{} held out in the search", rows("")),
    };
    if quality.weighs_classes {
        rows += ", with the classes weighted as in the fit";
    }
    let name = quality.loss_name;
    let [loss, guess_loss] = [quality.loss.model, quality.loss.guessing].map(|own| grouped(own, 3));
    match quality.accuracy {
        Some(BesideGuessing { model, guessing }) => format!(
            "On {rows}, it is right {} of the time, with a {name} of {loss}.\n\
             Guessing the commonest class is right {} of the time, with a {name} of {guess_loss}.",
            percent(model),
            percent(guessing)
        ),
        None => format!(
            "On {rows}, its {name} is {loss}.\nThat of guessing one value for all is {guess_loss}."
        ),
    }
}

/// What to run if the model is plainly too weak. `single_fit_flags` are those that ruled out a search.
pub fn advice(quality: &Quality, single_fit_flags: &[String]) -> Option<String> {
    match single_fit_flags {
        [] => quality.is_like_guessing().then(|| {
            "That is no better than guessing. Check that the target and the features belong \
             together, and run it again with --report report.html to see more."
                .into()
        }),
        flags => quality.is_weak().then(|| {
            let flags = flags.join(", ");
            format!(
                "That is weak. Run it again without {flags}, and it chooses the settings itself."
            )
        }),
    }
}
