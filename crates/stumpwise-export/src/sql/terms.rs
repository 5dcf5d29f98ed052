//! A tree or a step function as a `CASE` expression. Its leaves hold one value each.

use super::Dialect;
use crate::lowering::{Node, Term, Test};

/// The most `CASE`s inside one another. Before 3.46, SQLite's parser has a stack of 100 entries.
const MAX_NESTING: usize = 6;

pub(super) fn expression(dialect: Dialect, term: &Term) -> String {
    match term {
        Term::Tree(tree) => case(dialect, tree, 1),
        Term::Steps(function) => {
            let mut text = "CASE".to_owned();
            for step in &function.steps {
                let condition = condition(dialect, function.feature, &step.test, true);
                text += &format!(" WHEN {condition} THEN {}", dialect.double(step.leaf.values[0]));
            }
            format!("{text} ELSE {} END", dialect.double(function.missing.values[0]))
        }
    }
}

/// A condition that is true for the rows that go one way, and false or NULL for the others.
fn condition(dialect: Dialect, feature: usize, test: &Test, is_left: bool) -> String {
    let column = format!("x{feature}");
    let (without_missing, is_for_left) = match *test {
        Test::OneOf(ref codes) => (dialect.is_one_of(&column, codes), true),
        Test::AtMost { threshold, or_missing } => {
            let operator = if or_missing { ">" } else { "<=" };
            (format!("{column} {operator} {}", dialect.exact(threshold)), !or_missing)
        }
    };
    if is_left == is_for_left {
        without_missing
    } else {
        format!("({without_missing}) IS NOT TRUE")
    }
}

fn case(dialect: Dialect, node: &Node, nesting: usize) -> String {
    if let Node::Leaf(leaf) = node {
        return dialect.double(leaf.values[0]);
    }
    let mut text = "CASE".to_owned();
    let last = add_arms(dialect, node, "", nesting, &mut text);
    format!("{text} ELSE {last} END")
}

/// Writes an arm for the smaller child of each split, and goes on with the larger, so that a long
/// branch is a list of arms and not a nest. It gives the value of the leaf at the end.
/// Each arm's condition starts with `guard`.
fn add_arms(
    dialect: Dialect,
    mut node: &Node,
    guard: &str,
    nesting: usize,
    out: &mut String,
) -> String {
    loop {
        let split = match node {
            Node::Leaf(leaf) => return dialect.double(leaf.values[0]),
            Node::Split(split) => split,
        };
        let [left, right] = &split.children;
        let is_left = leaves(left) <= leaves(right);
        let (smaller, larger) = if is_left { (left, right) } else { (right, left) };
        let condition = guard.to_owned() + &condition(dialect, split.feature, &split.test, is_left);
        let value = match nesting < MAX_NESTING {
            true => case(dialect, smaller, nesting + 1),
            false => add_arms(dialect, smaller, &format!("{condition} AND "), nesting, out),
        };
        *out += &format!(" WHEN {condition} THEN {value}");
        node = larger;
    }
}

fn leaves(node: &Node) -> usize {
    match node {
        Node::Leaf(_) => 1,
        Node::Split(split) => split.children.iter().map(leaves).sum(),
    }
}
