//! Exports a stumpwise model as ONNX.
//!
//! If every feature is a number or a boolean, the graph has one input, `X`, with a row for each row
//! and the model's features in order. Otherwise it has an input of one column for each feature,
//! under its name: strings for categories, and seconds for dates and durations. NaN is a missing
//! value, and so are an unknown category and any number that the model remembers as a marker. A
//! classifier gives `label` and `probabilities`, a regressor `prediction`.
//!
//! ```no_run
//! use stumpwise_onnx::{Precision, export};
//!
//! let model = stumpwise_model::Model::load("model.json")?;
//! std::fs::write("model.onnx", export(&model, Precision::Double)?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ensemble;
mod inputs;
mod proto;

use prost::Message;
use stumpwise_export::lowering::{FlatTree, Input, Leaf, Lowered, Output, refusal};
use stumpwise_model::{Label, Model, Result, limits};

use ensemble::{Ensemble, Vote};
use inputs::Columns;
use proto::{Attribute, Graph, OperatorSet, Tensor, ValueInfo, data_type};

const FORMAT: &str = "ONNX";

/// The type of the numbers that a graph takes and gives. Inside, it always uses doubles, and so do
/// the inputs for dates and durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// `float32`.
    Single,
    /// `float64`, which holds every value that a model can be trained on.
    #[default]
    Double,
}

impl Precision {
    fn data_type(self) -> i32 {
        if self == Self::Single { data_type::FLOAT } else { data_type::DOUBLE }
    }
}

/// The version of the operator set `ai.onnx.ml` that a graph uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MlOperators {
    /// The newest that skl2onnx takes. It rounds the sum of the trees to float32. The graph's other
    /// operators mean the same in every standard set from 11 on.
    Set3 = 3,
    /// This keeps the sum as a double.
    #[default]
    Set5 = 5,
}

/// The bytes of an ONNX file that predicts as the model does.
pub fn export(model: &Model, precision: Precision) -> Result<Vec<u8>> {
    export_with(model, precision, MlOperators::default())
}

/// [`export`] with a choice of operators.
pub fn export_with(model: &Model, precision: Precision, operators: MlOperators) -> Result<Vec<u8>> {
    let lowered = Lowered::new(model, FORMAT)?;
    let (features, trees) = (&lowered.features, lowered.trees().collect::<Vec<_>>());
    let trees: Vec<_> = trees.iter().map(|tree| tree.flatten()).collect();
    let columns = Columns::new(features, &trees);
    check_size(&trees, columns.table_bytes(features))?;

    let mut graph = Graph { name: "stumpwise".into(), ..Graph::default() };
    let is_matrix =
        features.iter().all(|each| matches!(each.input, Input::Number | Input::Boolean));
    if is_matrix {
        Columns::add_matrix(&mut graph, features, precision);
    } else {
        columns.add_each(&mut graph, features, precision);
    }
    let (ensemble, targets) = ensemble_of(&lowered, &trees, &columns);
    match operators {
        MlOperators::Set3 => ensemble.write_for_set_3(&mut graph, "trees", targets),
        MlOperators::Set5 => ensemble.write(&mut graph, "trees", targets),
    }
    add_outputs(&mut graph, &lowered, precision.data_type())?;
    if !is_matrix {
        let names: Vec<&str> = features.iter().map(|feature| &*feature.name).collect();
        if names.contains(&"") {
            return Err(refusal(FORMAT, "a feature has an empty name, which an input cannot have"));
        }
        graph.name_inputs(&names);
    }
    let set = |domain: &str, version| OperatorSet { domain: domain.into(), version };
    let file = proto::Model {
        ir_version: 10,
        producer_name: "stumpwise".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph,
        opset_import: vec![set("", 21), set(proto::ML_DOMAIN, operators as i64)],
    };
    Ok(file.encode_to_vec())
}

/// A protocol buffer holds 2 GiB.
fn check_size(trees: &[FlatTree], table_bytes: usize) -> Result<()> {
    /// More than a leaf takes with its split.
    const LEAF_BYTES: usize = 50;
    let leaves: usize = trees.iter().map(|tree| tree.leaves.len().max(2) * copies(tree)).sum();
    let room = (i32::MAX as usize).saturating_sub(table_bytes) / LEAF_BYTES;
    limits::check("leaf values in an ONNX file", leaves, room)
}

/// A leaf of the operator adds to one score, so a tree that adds to several is repeated.
fn copies(tree: &FlatTree) -> usize {
    tree.leaves.iter().map(|leaf| leaf.values.len()).fold(1, usize::max)
}

/// The trees, and how many columns they add to: one for each score, or for each tree of a median.
fn ensemble_of(lowered: &Lowered, trees: &[FlatTree], columns: &Columns) -> (Ensemble, usize) {
    let is_median = matches!(lowered.output, Output::Median { .. });
    let mut ensemble = Ensemble::default();
    for (position, tree) in trees.iter().enumerate() {
        for copy in 0..copies(tree) {
            let vote = |leaf: &Leaf| match leaf.values.get(copy) {
                Some(&weight) if is_median => Vote { target: position, weight },
                Some(&weight) => Vote { target: leaf.first_score + copy, weight },
                None => Vote::default(),
            };
            ensemble.add(tree, |split| columns.compare(split), vote);
        }
    }
    (ensemble, if is_median { trees.len() } else { lowered.base.len() })
}

/// Turns `trees` into `scores`, and those into the graph's outputs.
fn add_outputs(graph: &mut Graph, lowered: &Lowered, float: i32) -> Result<()> {
    if let Output::Median { votes, half } = &lowered.output {
        add_median(graph, votes, *half);
    } else {
        graph.constant("base", Tensor::doubles(lowered.base.clone()));
        // onnxruntime drops an `Add` of one number that rounds to 0 as a float32, but keeps a `Sum`.
        graph.add("Sum", &["trees", "base"], &["scores"], vec![]);
    }
    match &lowered.output {
        Output::Classes { labels, factor } => {
            return add_classes(graph, lowered, labels, *factor, float);
        }
        Output::Exponential => {
            graph.flatten("scores", "logarithms");
            graph.add("Exp", &["logarithms"], &["values"], vec![]);
        }
        Output::Value | Output::Median { .. } => graph.flatten("scores", "values"),
    }
    graph.cast("values", "prediction", float);
    graph.output.push(ValueInfo::rows("prediction", float, None));
    Ok(())
}

fn add_median(graph: &mut Graph, votes: &[f64], half: f64) {
    graph.constant("rounds", Tensor::integers(vec![votes.len() as i64]));
    graph.constant("votes", Tensor::doubles(votes.to_vec()));
    graph.constant("half", Tensor::doubles(vec![half]));
    graph.constant("axis", Tensor { dims: Vec::new(), ..Tensor::integers(vec![1]) });
    let int = Attribute::int;
    graph.add("TopK", &["trees", "rounds"], &["sorted", "order"], vec![int("largest", 0)]);
    graph.add("Gather", &["votes", "order"], &["sorted_votes"], vec![]);
    graph.add("CumSum", &["sorted_votes", "axis"], &["running"], vec![]);
    graph.add("Less", &["running", "half"], &["is_short"], vec![]);
    graph.cast("is_short", "shorts", data_type::FLOAT);
    graph.add("ArgMin", &["shorts"], &["middle"], vec![int("axis", 1)]);
    graph.add("GatherElements", &["sorted", "middle"], &["scores"], vec![int("axis", 1)]);
}

fn add_classes(
    graph: &mut Graph,
    lowered: &Lowered,
    labels: &[Label],
    factor: f64,
    float: i32,
) -> Result<()> {
    let tensor = label_tensor(labels)?;
    graph.output.push(ValueInfo::rows("label", tensor.data_type, None));
    graph.output.push(ValueInfo::rows("probabilities", float, Some(labels.len())));
    graph.constant("classes", tensor);
    // onnxruntime drops a `Mul` by one number that rounds to 1, so each class gets a copy.
    graph.constant("factor", Tensor::doubles(vec![factor; labels.len()]));
    graph.add("Mul", &["scores", "factor"], &["logits"], vec![]);
    graph.add("Softmax", &["logits"], &["shares"], vec![]);
    graph.cast("shares", "probabilities", float);
    let mut ranked = "scores";
    if let Some(costs) = &lowered.costs {
        let gains = Tensor::doubles(costs.0.iter().flatten().map(|cost| -cost).collect());
        graph.constant("gains", Tensor { dims: vec![labels.len() as i64; 2], ..gains });
        let masks = lowered.base.iter().map(|&base| if base.is_finite() { 0.0 } else { base });
        graph.constant("class_masks", Tensor::doubles(masks.collect()));
        graph.add("MatMul", &["shares", "gains"], &["all_gains"], vec![]);
        ranked = "expected_gains";
        graph.add("Sum", &["all_gains", "class_masks"], &[ranked], vec![]);
    }
    let by_row = vec![Attribute::int("axis", 1), Attribute::int("keepdims", 0)];
    graph.add("ArgMax", &[ranked], &["best"], by_row);
    graph.add("Gather", &["classes", "best"], &["label"], vec![]);
    Ok(())
}

/// The labels, in the first type that holds them all exactly.
fn label_tensor(labels: &[Label]) -> Result<Tensor> {
    fn all<T>(labels: &[Label], convert: impl Fn(&Label) -> Option<T>) -> Option<Vec<T>> {
        labels.iter().map(convert).collect()
    }
    let whole = |label: &Label| match *label {
        Label::Int(value) => Some(i128::from(value)),
        Label::Unsigned(value) => Some(value.into()),
        _ => None,
    };
    let float = |label: &Label| match *label {
        Label::Float(value) => Some(value),
        _ => whole(label).map(|value| value as f64).filter(|&value| Label::Float(value) == *label),
    };
    let flag =
        |label: &Label| if let Label::Bool(flag) = *label { Some(flag.into()) } else { None };
    let text = |label: &Label| matches!(label, Label::Text(_)).then(|| label.to_string());
    let vector = |data_type| Tensor::vector(data_type, labels.len());
    Ok(if let Some(values) = all(labels, |label| whole(label)?.try_into().ok()) {
        Tensor::integers(values)
    } else if let Some(uint64_data) = all(labels, |label| whole(label)?.try_into().ok()) {
        Tensor { uint64_data, ..vector(data_type::UINT64) }
    } else if let Some(values) = all(labels, float) {
        Tensor::doubles(values)
    } else if let Some(int32_data) = all(labels, flag) {
        Tensor { int32_data, ..vector(data_type::BOOL) }
    } else if let Some(string_data) = all(labels, text) {
        Tensor { string_data, ..vector(data_type::STRING) }
    } else {
        return Err(refusal(FORMAT, "the labels are of mixed types"));
    })
}
