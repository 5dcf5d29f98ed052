//! A card's scale and bins in words, exact enough to score a row by hand.

use super::ScorecardScale;
use super::bins::{Bin, FeatureBins};
use crate::{Kind, Model, text};

/// Every decimal of this many digits survives the way through a float.
const DIGITS: usize = 15;
const MISSING_CATEGORY: &str = "missing or unknown";

pub fn legend(model: &Model, scale: ScorecardScale, cutoff: Option<f64>) -> String {
    let good = text::quoted(&model.schema.labels()[scale.good].to_string());
    let [points, odds, pdo] = [scale.points, scale.odds, scale.pdo].map(|own| text::number(own, 6));
    let by_costs = if model.cost_matrix.is_some() { "By its costs, the" } else { "The" };
    let decision = cutoff.map(|cutoff| {
        format!(" {by_costs} model predicts {good} above {}.", text::number(cutoff, 4))
    });
    format!(
        "A score of {points} means odds of {odds} to 1 on {good}, and every {pdo} points double \
         them.{}",
        decision.unwrap_or_default()
    )
}

pub fn of_bin(feature: &FeatureBins, bin: &Bin) -> String {
    if bin.levels.len() == feature.levels {
        return "any value".into();
    }
    if let Kind::Categories(names) = feature.kind {
        let mut levels = bin.levels.clone();
        levels.sort_unstable();
        let name =
            |level: usize| names.get(level).map_or(MISSING_CATEGORY.into(), |own| category(own));
        return levels.into_iter().map(name).collect::<Vec<_>>().join(", ");
    }
    let Some((first, last)) = feature.intervals_of(bin) else { return "missing".into() };
    let border = |at: usize| Some(Border::new(feature.kind, *feature.thresholds.get(at)?));
    let interval = match (first.checked_sub(1).and_then(border), border(last)) {
        (None, None) => "not missing".into(),
        (None, Some(high)) => format!("{} {}", high.either("<=", "<"), high.text),
        (Some(low), None) => format!("{} {}", low.either(">", ">="), low.text),
        (Some(low), Some(high)) => {
            format!("{}{}, {}{}", low.either("(", "["), low.text, high.text, high.either("]", ")"))
        }
    };
    if bin.levels.contains(&(feature.levels - 1)) { interval + " or missing" } else { interval }
}

/// A name that could be misread in a list is quoted, as in CSV.
fn category(name: &str) -> String {
    if name.contains([',', '"']) || [MISSING_CATEGORY, "any value"].contains(&name) {
        return format!("\"{}\"", name.replace('"', "\"\""));
    }
    name.into()
}

/// A threshold as it is written.
struct Border {
    text: String,
    /// Whether the value that is written belongs below it. The midpoint of 17.1 and 17.2 may be a
    /// float just under 17.15, and then 17.15 itself is above.
    is_below: bool,
}

impl Border {
    fn new(kind: &Kind, threshold: f64) -> Self {
        let written = text::number(threshold, DIGITS).parse().unwrap_or(threshold);
        let is_below = *kind == Kind::Date || written <= threshold;
        Self { text: text::value(kind, threshold, DIGITS), is_below }
    }

    fn either(&self, if_below: &'static str, if_above: &'static str) -> &'static str {
        if self.is_below { if_below } else { if_above }
    }
}
