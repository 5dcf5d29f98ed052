//! How the user's names, and the sets of rows, are shown in every chart and table.

use stumpwise::{Diagnosis, Origin, text};

use crate::Hue;

/// The most characters of a name that are shown: about a line of the page.
const LONGEST_NAME: usize = 120;

/// The colours of the classes in one chart, and so the most that it shows.
pub(crate) const CLASS_HUES: [Hue; 5] =
    [Hue::Blue, Hue::Orange, Hue::Green, Hue::Purple, Hue::Pink];

/// A user's name or label, cut short if it would swamp the page.
pub(crate) fn shortened(name: impl ToString) -> String {
    shortened_to(name, LONGEST_NAME)
}

pub(crate) fn shortened_to(name: impl ToString, characters: usize) -> String {
    let name = text::printable(&name.to_string()).into_owned();
    match name.char_indices().nth(characters) {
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

/// The name and colour of the assessment at this position, which differ from the other's.
pub(crate) fn series_of(diagnosis: &Diagnosis, position: usize) -> (&'static str, Hue) {
    let origin = diagnosis.assessments[position].origin;
    if position > 0 && origin == diagnosis.assessments[0].origin {
        return ("validation", Hue::Green);
    }
    (origin_name(origin), origin_hue(origin))
}

pub(crate) fn origin_hue(origin: Origin) -> Hue {
    match origin {
        Origin::Training => Hue::Blue,
        Origin::HeldOut => Hue::Orange,
    }
}
