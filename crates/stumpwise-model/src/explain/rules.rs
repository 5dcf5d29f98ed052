//! Trees, written as rules.

use std::fmt::Write;

use crate::text::{self, abbreviated, number, percent, printable};
use crate::{
    Combination, Kind, Leaf, LeafValue, Link, Model, Node, SplitCondition, SplitRule, Tree,
};

impl Model {
    /// The first `rounds` rounds, each as a heading and its [rules](Model::tree_rules), and then
    /// a line that says what the leaves hold, and how they become a prediction.
    pub fn rules(&self, rounds: usize) -> String {
        let mut rules = String::new();
        for (round, trees) in (1..=rounds).zip(self.rounds()) {
            let tree = &trees[0];
            _ = match self.combination {
                _ if !self.errors_are_shares() => {
                    writeln!(rules, "Round {round}")
                }
                Combination::WeightedVote | Combination::WeightedMedian => {
                    let (error, vote) = (percent(tree.error), number(tree.vote, 4));
                    writeln!(rules, "Round {round}: error {error}, vote {vote}")
                }
                _ => writeln!(rules, "Round {round}: error {}", percent(tree.error)),
            };
            for tree in trees {
                self.tree_rules(tree).lines().for_each(|line| _ = writeln!(rules, "  {line}"));
            }
        }
        if !rules.is_empty() {
            _ = writeln!(rules, "{} {}", self.legend_of_leaves(), self.legend_of_sums());
        }
        rules
    }

    /// How the leaves of a row become what the model predicts.
    fn legend_of_sums(&self) -> String {
        let factor = number(self.softmax_factor(self.total_weight()), 4);
        let start = text::some_of(self.base_scores.iter().map(|&score| number(score, 4)));
        let starts_at_zero = self.base_scores.iter().all(|&score| score == 0.0);
        let sum = if starts_at_zero { "sum".into() } else { format!("sum, started at {start},") };
        let is_vote = self.combination == Combination::WeightedVote;
        match self.schema.labels() {
            [] if self.combination == Combination::WeightedMedian => {
                "The model takes their median, weighted by vote.".into()
            }
            [] => format!("The sum starts at {start}."),
            [_] => "The model has only one class.".into(),
            [_, _] if is_vote => format!(
                "The lead of {} in votes, times {factor}, is its log odds.",
                self.label_text(1)
            ),
            [_, _] => format!(
                "The lead of {} starts at {start}. The final lead, times {factor}, is its log odds.",
                self.label_text(1)
            ),
            _ if is_vote => {
                format!("The probabilities are the softmax of each class's votes times {factor}.")
            }
            _ => format!("The probabilities are the softmax of each class's {sum} times {factor}."),
        }
    }

    fn label_text(&self, class: usize) -> String {
        printable(&abbreviated(&self.schema.labels()[class].to_string())).into_owned()
    }

    fn legend_of_leaves(&self) -> &'static str {
        match (self.combination, self.schema.labels().len()) {
            (Combination::WeightedVote, _) => {
                "Each leaf names the class that gets its round's vote."
            }
            (Combination::WeightedMedian, _) => "Each leaf is its round's prediction.",
            _ if self.link == Link::Log => {
                "Each leaf is what its round adds to the logarithm of the prediction."
            }
            _ if self.trees_per_round() > 1 => {
                "A round has a tree for each class. Each leaf names the class, then what it adds \
                 to that class's score."
            }
            (_, 0) => "Each leaf is what its round adds to the prediction.",
            (_, 1 | 2) => "Each leaf names the class that it favours, then by how much.",
            _ => {
                "Each leaf lists classes, each with what it adds to that class's score, largest first."
            }
        }
    }

    /// One of the model's trees, as nested lines of `if` and `else`.
    pub fn tree_rules(&self, tree: &Tree) -> String {
        let mut rules = String::new();
        // The depths of the splits whose `else` is still to come.
        let mut open = Vec::new();
        let mut depth = 0;
        for node in &tree.nodes {
            let on_own_line = if rules.is_empty() { "" } else { "\n" };
            match node {
                Node::Split(split) => {
                    let (indent, condition) =
                        ("  ".repeat(depth), self.condition_text(&split.condition));
                    _ = write!(rules, "{on_own_line}{indent}if {condition}:");
                    open.push(depth);
                    depth += 1;
                }
                Node::Leaf(leaf) => {
                    let gap = if rules.is_empty() { "always: " } else { " " };
                    _ = write!(rules, "{gap}{}", self.leaf_text(leaf));
                    if let Some(parent) = open.pop() {
                        _ = write!(rules, "\n{}else:", "  ".repeat(parent));
                        depth = parent + 1;
                    }
                }
            }
        }
        rules
    }

    fn condition_text(&self, condition: &SplitCondition) -> String {
        let name = self.schema.feature_name(condition.feature as usize);
        let name = printable(&abbreviated(&name)).into_owned();
        let or_missing = if condition.missing_left { " or missing" } else { "" };
        match (&condition.rule, &self.schema.kinds[condition.feature as usize]) {
            (SplitRule::OneOf(codes), _) if codes.is_empty() && condition.missing_left => {
                format!("{name} is missing")
            }
            (SplitRule::OneOf(codes), Kind::Categories(names)) => {
                let quoted = |&code: &u32| format!("{:?}", abbreviated(&names[code as usize]));
                let left: Vec<_> = codes.iter().map(quoted).collect();
                format!("{name} in {{{}}}{or_missing}", left.join(", "))
            }
            (&SplitRule::AtMost(threshold), kind)
                if threshold < f64::INFINITY || condition.missing_left =>
            {
                // Large numbers are often counts or times, whose last digits matter.
                let digits = if (1e5..1e14).contains(&threshold.abs()) { 16 } else { 7 };
                format!("{name} <= {}{or_missing}", text::value(kind, threshold, digits))
            }
            _ => format!("{name} is not missing"),
        }
    }

    fn leaf_text(&self, leaf: &Leaf) -> String {
        let label = |class: usize| self.label_text(class);
        let signed =
            |value: f64| format!("{}{}", if value < 0.0 { "" } else { "+" }, number(value, 4));
        match (&leaf.value, self.schema.labels().len()) {
            (LeafValue::Class(class), _) => label(*class as usize),
            (LeafValue::ClassScore { class, score }, _) => {
                format!("{} {}", label(*class as usize), signed(*score))
            }
            (LeafValue::Values(values), 0) if self.combination == Combination::WeightedMedian => {
                number(values[0], 6)
            }
            (LeafValue::Values(values), 0) => signed(values[0]),
            (LeafValue::Values(values), classes @ (1 | 2)) => {
                let favoured = if values[0] > 0.0 { classes - 1 } else { 0 };
                format!("{} {}", label(favoured), signed(values[0].abs()))
            }
            (LeafValue::Values(values), _) => {
                let mut classes: Vec<usize> = (0..values.len()).collect();
                classes.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
                let entry = |&class: &usize| format!("{} {}", label(class), signed(values[class]));
                text::some_of(classes.iter().map(entry))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::samples::ModelGenerator;
    use crate::{Combination, LeafValue};

    #[test]
    fn the_legend_says_what_the_leaves_hold() {
        for seed in 0..30 {
            let model = ModelGenerator::new(seed).model(2, 3, 1);
            let expected = match &model.trees[0].leaves().next().unwrap().value {
                LeafValue::Class(_) => "gets its round's vote",
                _ if model.combination == Combination::WeightedMedian => "median",
                LeafValue::Values(values) if values.len() == 1 => "log odds",
                LeafValue::Values(_) => "largest first",
                LeafValue::ClassScore { .. } => "a tree for each class",
            };
            let rules = model.rules(2);
            assert!(rules.starts_with("Round 1") && !rules.contains("Round 3"));
            assert!(rules.lines().last().unwrap().contains(expected), "{rules}");
            assert_eq!(model.rules(0), "");
        }
    }
}
