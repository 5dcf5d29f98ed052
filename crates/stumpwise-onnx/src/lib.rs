//! Exports a stumpwise model as ONNX.
//!
//! The graph has one input, `X`, with a row for each row and the model's features in order. NaN
//! is a missing value, and so is any number that the model remembers as a marker for one. A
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
mod proto;

use prost::Message;
use stumpwise_model::{
    Combination, Error, Kind, Label, Leaf, LeafValue, Link, Model, Result, Task, Tree, limits,
};

use ensemble::Ensemble;
use proto::{Attribute, Graph, OperatorSet, Tensor, ValueInfo, data_type};

/// The type of a graph's input and of the numbers that it gives. Inside, it always uses doubles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// `float32`.
    Single,
    /// `float64`, which holds every value that a model can be trained on.
    #[default]
    Double,
}

/// The bytes of an ONNX file that predicts as the model does.
///
/// A model with a feature that is not a number is refused.
pub fn export(model: &Model, precision: Precision) -> Result<Vec<u8>> {
    check(model)?;
    let float = if precision == Precision::Single { data_type::FLOAT } else { data_type::DOUBLE };
    let schema = model.schema();
    let mut input = ValueInfo::rows("X", float, Some(schema.kinds.len()));
    if let Some(names) = &schema.names {
        input.doc_string = format!("The columns {names:?}");
    }
    let mut graph = Graph { name: "stumpwise".into(), input: vec![input], ..Graph::default() };
    add_features(&mut graph, model, precision);
    if model.task() == Task::Classification {
        add_scores(&mut graph, model);
        add_classes(&mut graph, model, float)?;
    } else {
        graph.constant("columns", Tensor::integers(vec![1]));
        if model.combination() == Combination::WeightedMedian {
            add_median(&mut graph, model);
        } else {
            add_scores(&mut graph, model);
        }
        graph.add("Squeeze", &["scores", "columns"], &["values"], vec![]);
        let mut values = "values";
        if model.link() == Link::Log {
            graph.add("Exp", &[values], &["means"], vec![]);
            values = "means";
        }
        graph.cast(values, "prediction", float);
        graph.output.push(ValueInfo::rows("prediction", float, None));
    }
    let set = |domain: &str, version| OperatorSet { domain: domain.into(), version };
    let file = proto::Model {
        ir_version: 10,
        producer_name: "stumpwise".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph,
        opset_import: vec![set("", 21), set(ensemble::DOMAIN, 5)],
    };
    Ok(file.encode_to_vec())
}

fn check(model: &Model) -> Result<()> {
    let refuse = |reason| Err(Error::Unsupported(format!("cannot export to ONNX: {reason}")));
    if model.has_custom_learner() {
        return refuse("the model boosted an estimator other than the built-in trees".to_owned());
    }
    let schema = model.schema();
    if let Some(feature) = schema.kinds.iter().position(|kind| *kind != Kind::Number) {
        let (name, kind) = (schema.feature_name(feature), schema.kinds[feature].plural());
        return refuse(format!(
            "the feature {name:?} holds {kind}, but the graph's input holds only numbers; \
             turn it into numbers before training"
        ));
    }
    // A protocol buffer holds 2 GiB, and a leaf with its split takes under 50 bytes.
    let leaves = |tree: &Tree| tree.leaves().count().max(2) * copies(tree);
    let leaves = model.trees().iter().map(leaves).sum();
    limits::check("leaf values in an ONNX file", leaves, i32::MAX as usize / 50)
}

/// A leaf of the operator adds to one score, so a tree that adds to several is repeated.
fn copies(tree: &Tree) -> usize {
    let width =
        |leaf: &Leaf| if let LeafValue::Values(values) = &leaf.value { values.len() } else { 1 };
    tree.leaves().map(width).max().unwrap_or(1)
}

/// Puts the input in `features` as doubles, with NaN in place of each remembered missing marker.
fn add_features(graph: &mut Graph, model: &Model, precision: Precision) {
    let markers = model.schema().reading.missing_markers().numbers;
    let stage = |step: usize| match step == markers.len() {
        true => "features".to_owned(),
        false => format!("features_{step}"),
    };
    graph.cast("X", &stage(0), data_type::DOUBLE);
    if !markers.is_empty() {
        graph.constant("nan", Tensor::doubles(vec![f64::NAN]));
    }
    for (step, &marker) in markers.iter().enumerate() {
        // An input of float32 holds the marker rounded.
        let marker = if precision == Precision::Single { f64::from(marker as f32) } else { marker };
        let (name, is_marker) = (format!("marker_{step}"), format!("is_marker_{step}"));
        graph.constant(&name, Tensor::doubles(vec![marker]));
        graph.add("Equal", &[&stage(step), &name], &[&is_marker], vec![]);
        graph.add("Where", &[&is_marker, "nan", &stage(step)], &[&stage(step + 1)], vec![]);
    }
}

/// Sums the trees into `scores`, which has a column for each class, or one for a regressor.
fn add_scores(graph: &mut Graph, model: &Model) {
    let (shares, base) = (model.class_shares(), model.base_scores());
    let columns = shares.len().max(1);
    let mut ensemble = Ensemble::default();
    for tree in model.trees() {
        for copy in 0..copies(tree) {
            ensemble.add(tree, |leaf| match &leaf.value {
                // A lone score is the lead of the second class over the first.
                _ if base.len() == 1 => (columns - 1, leaf.value.only_score(tree.vote)),
                LeafValue::Class(class) => {
                    (*class as usize, if copy == 0 { tree.vote } else { 0.0 })
                }
                LeafValue::Values(values) => (copy, values[copy]),
                LeafValue::ClassScore { class, score } => (*class as usize, *score),
            });
        }
    }
    let mut offsets = vec![0.0; columns - base.len()];
    offsets.extend(base);
    for (offset, _) in offsets.iter_mut().zip(shares).filter(|(_, share)| **share == 0.0) {
        *offset = f64::NEG_INFINITY;
    }
    graph.node.push(ensemble.into_node("features", "votes", columns));
    graph.constant("offsets", Tensor::doubles(offsets));
    // onnxruntime drops an `Add` of one number that rounds to 0 as a float32, but keeps a `Sum`.
    graph.add("Sum", &["votes", "offsets"], &["scores"], vec![]);
}

/// Puts the weighted median of the trees in `scores`.
fn add_median(graph: &mut Graph, model: &Model) {
    let trees = model.trees();
    let mut ensemble = Ensemble::default();
    for (round, tree) in trees.iter().enumerate() {
        ensemble.add(tree, |leaf| (round, leaf.value.only_score(tree.vote)));
    }
    graph.node.push(ensemble.into_node("features", "by_tree", trees.len()));
    let (votes, half) = model.median_votes();
    graph.constant("rounds", Tensor::integers(vec![trees.len() as i64]));
    graph.constant("votes", Tensor::doubles(votes));
    graph.constant("half", Tensor::doubles(vec![half]));
    graph.constant("axis", Tensor { dims: Vec::new(), ..Tensor::integers(vec![1]) });
    let int = Attribute::int;
    graph.add("TopK", &["by_tree", "rounds"], &["sorted", "order"], vec![int("largest", 0)]);
    graph.add("Gather", &["votes", "order"], &["sorted_votes"], vec![]);
    graph.add("CumSum", &["sorted_votes", "axis"], &["running"], vec![]);
    graph.add("Less", &["running", "half"], &["is_short"], vec![]);
    graph.cast("is_short", "shorts", data_type::INT64);
    graph.add("ReduceSum", &["shorts", "columns"], &["middle"], vec![]);
    graph.add("GatherElements", &["sorted", "middle"], &["scores"], vec![int("axis", 1)]);
}

/// Turns `scores` into a classifier's two outputs.
fn add_classes(graph: &mut Graph, model: &Model, float: i32) -> Result<()> {
    let labels = model.schema().labels();
    let tensor = label_tensor(labels)?;
    graph.output.push(ValueInfo::rows("label", tensor.data_type, None));
    graph.output.push(ValueInfo::rows("probabilities", float, Some(labels.len())));
    graph.constant("classes", tensor);
    let by_row = vec![Attribute::int("axis", 1), Attribute::int("keepdims", 0)];
    graph.add("ArgMax", &["scores"], &["best"], by_row);
    graph.add("Gather", &["classes", "best"], &["label"], vec![]);
    // onnxruntime drops a `Mul` by one number that rounds to 1, so each class gets a copy.
    let factor = model.softmax_factor(model.total_weight());
    graph.constant("factor", Tensor::doubles(vec![factor; labels.len()]));
    graph.add("Mul", &["scores", "factor"], &["logits"], vec![]);
    graph.add("Softmax", &["logits"], &["shares"], vec![]);
    graph.cast("shares", "probabilities", float);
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
        let reason = "cannot export to ONNX: the labels are of mixed types";
        return Err(Error::Unsupported(reason.into()));
    })
}
