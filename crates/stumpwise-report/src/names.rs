//! How the user's names, and the sets of rows, are shown in every chart and table.

use stumpwise::{Origin, text};

use crate::Hue;

/// The most characters of a name that are shown: about a line of the page.
const LONGEST_NAME: usize = 120;

/// A user's name or label, cut short if it would swamp the page.
pub(crate) fn shortened(name: impl ToString) -> String {
    let name = text::printable(&name.to_string()).into_owned();
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}

pub(crate) fn origin_name(origin: Origin) -> &'static str {
    match origin {
        Origin::Training => "training",
        Origin::HeldOut => "held-out",
    }
}

pub(crate) fn origin_hue(origin: Origin) -> Hue {
    match origin {
        Origin::Training => Hue::Blue,
        Origin::HeldOut => Hue::Orange,
    }
}
