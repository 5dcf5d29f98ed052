//! Turns a graph's inputs into `features`, the one matrix of doubles that the trees read.
//!
//! A feature of categories gets a column for each set that the trees test, which is 0 for a
//! category in the set and 1 for any other. onnxruntime has tests of membership too, but copies a
//! subtree for each member, and so takes memory exponential in the depth to load them.

use std::collections::BTreeMap;

use stumpwise_export::lowering::{Feature, FlatTree, Input, Split, Test};

use crate::Precision;
use crate::ensemble::Comparison;
use crate::proto::{Attribute, Graph, Tensor, ValueInfo, data_type};

/// Where each feature is in `features`.
pub struct Columns<'a> {
    /// The first column of each feature.
    starts: Vec<usize>,
    /// For each feature, the position of each of its sets among its columns.
    sets: Vec<BTreeMap<&'a [u32], usize>>,
}

impl<'a> Columns<'a> {
    pub fn new(features: &[Feature], trees: &[FlatTree<'a>]) -> Self {
        let mut sets = vec![BTreeMap::new(); features.len()];
        for split in trees.iter().flat_map(|tree| &tree.splits).map(|flat| flat.split) {
            if let Test::OneOf(codes) = &split.test {
                let next = sets[split.feature].len();
                sets[split.feature].entry(&codes[..]).or_insert(next);
            }
        }
        let mut starts = vec![0];
        sets.iter().for_each(|sets| starts.push(starts[starts.len() - 1] + sets.len().max(1)));
        Self { starts, sets }
    }

    pub fn compare(&self, split: &Split) -> Comparison {
        let column = self.starts[split.feature];
        match split.test {
            Test::AtMost { threshold, or_missing } => {
                Comparison { column, at_most: threshold, missing_left: or_missing }
            }
            Test::OneOf(ref codes) => Comparison {
                column: column + self.sets[split.feature][&codes[..]],
                at_most: 0.5,
                missing_left: false,
            },
        }
    }

    /// The bytes of the tables that say which category is in which set.
    pub fn table_bytes(&self, features: &[Feature]) -> usize {
        let bytes = |(feature, sets): (&Feature, &BTreeMap<_, _>)| match &feature.input {
            Input::Categories(names) => (names.len() + 1) * sets.len(),
            _ => 0,
        };
        features.iter().zip(&self.sets).map(bytes).sum()
    }

    /// One input, `X`, for a model of numbers and booleans.
    pub fn add_matrix(graph: &mut Graph, features: &[Feature], precision: Precision) {
        let mut input = ValueInfo::rows("X", precision.data_type(), Some(features.len()));
        let names: Vec<_> = features.iter().map(|feature| &feature.name).collect();
        input.doc_string = format!("The columns {names:?}");
        graph.input.push(input);
        add_numbers(graph, "X", "features", features, precision);
    }

    /// An input for each feature, called `input_0`, `input_1` and so on.
    pub fn add_each(&self, graph: &mut Graph, features: &[Feature], precision: Precision) {
        let columns: Vec<_> = (0..features.len()).map(|at| format!("column_{at}")).collect();
        for (at, (feature, column)) in features.iter().zip(&columns).enumerate() {
            let input = format!("input_{at}");
            // float32 cannot hold a date's seconds.
            let precision = match feature.input {
                Input::Date | Input::Duration => Precision::Double,
                _ => precision,
            };
            let data_type = if let Input::Categories(names) = &feature.input {
                add_codes(graph, &input, feature, names.len());
                add_sets(graph, &input, column, &self.sets[at], names.len());
                data_type::STRING
            } else {
                add_numbers(graph, &input, column, &features[at..=at], precision);
                precision.data_type()
            };
            graph.input.push(ValueInfo::rows(&input, data_type, Some(1)));
        }
        let columns: Vec<_> = columns.iter().map(String::as_str).collect();
        graph.add("Concat", &columns, &["features"], vec![Attribute::int("axis", 1)]);
    }
}

/// Casts the columns of some features to doubles, with NaN in place of each missing marker.
fn add_numbers(
    graph: &mut Graph,
    input: &str,
    output: &str,
    features: &[Feature],
    precision: Precision,
) {
    let steps = features.iter().map(|feature| feature.markers.len()).fold(0, usize::max);
    let stage =
        |step: usize| if step == steps { output.to_owned() } else { format!("{output}_{step}") };
    graph.cast(input, &stage(0), data_type::DOUBLE);
    for step in 0..steps {
        let marker = |feature: &Feature| match (feature.markers.get(step), precision) {
            // An input of float32 holds the marker rounded.
            (Some(&marker), Precision::Single) => f64::from(marker as f32),
            (marker, _) => marker.copied().unwrap_or(f64::NAN),
        };
        let [markers, is_marker, nan] =
            ["markers", "is_marker", "nan"].map(|name| format!("{}_{name}", stage(step)));
        graph.constant(&markers, Tensor::doubles(features.iter().map(marker).collect()));
        graph.constant(&nan, Tensor::doubles(vec![f64::NAN]));
        graph.add("Equal", &[&stage(step), &markers], &[&is_marker], vec![]);
        graph.add("Where", &[&is_marker, &nan, &stage(step)], &[&stage(step + 1)], vec![]);
    }
}

/// Puts the code of each name in `INPUT_codes`, with `unknown` for one that the model lacks.
fn add_codes(graph: &mut Graph, input: &str, feature: &Feature, unknown: usize) {
    // The operator needs a key, even for a feature that kept no category.
    let mut codes = BTreeMap::from([(String::new(), unknown as i64)]);
    codes.extend(feature.spellings().into_iter().map(|(text, code)| (text, code.into())));
    let attributes = vec![
        Attribute::ints("values_int64s", codes.values().copied().collect()),
        Attribute::strings("keys_strings", codes.into_keys().collect()),
        Attribute::int("default_int64", unknown as i64),
    ];
    graph.add_ml("LabelEncoder", input, &format!("{input}_codes"), attributes);
}

/// Looks up the row of each code in a table that has a column for each set.
fn add_sets(
    graph: &mut Graph,
    input: &str,
    output: &str,
    sets: &BTreeMap<&[u32], usize>,
    unknown: usize,
) {
    let width = sets.len().max(1);
    let mut raw_data = vec![1; (unknown + 1) * width];
    for (codes, column) in sets {
        codes.iter().for_each(|&code| raw_data[code as usize * width + column] = 0);
    }
    let [codes, table, rows, flat] =
        ["codes", "sets", "rows", "flat"].map(|name| format!("{input}_{name}"));
    let dims = vec![unknown as i64 + 1, width as i64];
    graph.constant(&table, Tensor { dims, raw_data, ..Tensor::vector(data_type::UINT8, 0) });
    graph.flatten(&codes, &flat);
    graph.add("Gather", &[&table, &flat], &[&rows], vec![]);
    graph.cast(&rows, output, data_type::DOUBLE);
}
