//! The structure of format 2, which both encodings share.
//!
//! # Adding to it
//!
//! - Whatever changes predictions is a new field, column, link or combination, and is written only
//!   by the models that use it. An older release refuses those files by the name that it does not
//!   know, and still opens all others.
//! - Whatever does not goes into `metadata`. An older release keeps such entries as they are.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::columns::{LeafColumns, NodeColumns, SplitColumns, Tables, TreeColumns, TreeWriter};
use crate::validate::Checked;
use crate::{
    Combination, CostMatrix, ImportanceRule, Link, Model, Schema, StopReason, TrainingRecord,
};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Format2 {
    pub format_version: u64,
    schema: Schema,
    link: Link,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost_matrix: Option<CostMatrix>,
    combination: Combination,
    importance_rule: ImportanceRule,
    class_shares: Vec<f64>,
    base_scores: Vec<f64>,
    #[serde(default)]
    metadata: Map<String, Value>,
    trees: TreeColumns,
    nodes: NodeColumns,
    splits: SplitColumns,
    leaves: LeafColumns,
}

impl Format2 {
    /// The file of a model. It is validated, so that nothing is written that could not be read back.
    pub fn of(model: &Model) -> Checked<Self> {
        let mut writer = TreeWriter::for_trees(&model.trees, model.schema.score_count());
        model.validate_given(
            model.trees.iter().map(|tree| model.check_tree(tree).inspect(|_| writer.push(tree))),
        )?;
        let Tables { trees, nodes, splits, leaves } = writer.finish();
        Ok(Self {
            format_version: Model::FORMAT_VERSION.into(),
            schema: model.schema.clone(),
            link: model.link,
            cost_matrix: model.cost_matrix.clone(),
            combination: model.combination,
            importance_rule: model.importance_rule,
            class_shares: model.class_shares.clone(),
            base_scores: model.base_scores.clone(),
            metadata: metadata_of(&model.training),
            trees,
            nodes,
            splits,
            leaves,
        })
    }

    /// The model that the file stands for, if it is valid.
    pub fn into_model(self) -> Checked<Model> {
        let Self { trees, nodes, splits, leaves, .. } = self;
        let tables = Tables { trees, nodes, splits, leaves };
        let mut model = Model {
            trees: Vec::new(),
            schema: self.schema,
            link: self.link,
            cost_matrix: self.cost_matrix,
            combination: self.combination,
            importance_rule: self.importance_rule,
            class_shares: self.class_shares,
            base_scores: self.base_scores,
            training: training_record_of(self.metadata),
            cache: Default::default(),
        };
        let trees = tables.to_trees(model.schema.score_count())?;
        let (checked, trees): (Vec<_>, _) =
            trees.map(|tree| (model.check_tree(&tree), tree)).unzip();
        model.trees = trees;
        model.validate_given(checked).map(|()| model)
    }
}

fn metadata_of(training: &TrainingRecord) -> Map<String, Value> {
    let mut metadata = Map::new();
    if !training.params.is_empty() {
        metadata.insert("params".into(), training.params.clone().into());
    }
    if training.stop_reason != StopReason::Unknown {
        metadata.insert("stop_reason".into(), serde_json::json!(training.stop_reason));
    }
    if !training.validation_loss.is_empty() {
        metadata.insert("validation_loss".into(), training.validation_loss.clone().into());
    }
    if !training.training_loss.in_bag.is_empty() {
        metadata.insert("training_loss".into(), serde_json::json!(training.training_loss));
    }
    if let Some(rows) = training.rows_before_holdout {
        metadata.insert("rows_before_holdout".into(), rows.into());
    }
    if !training.earlier_batches.is_empty() {
        metadata.insert("earlier_batches".into(), serde_json::json!(training.earlier_batches));
    }
    if training.has_raw_scores {
        metadata.insert("has_raw_scores".into(), true.into());
    }
    if !training.members.is_empty() {
        metadata.insert("members".into(), serde_json::json!(training.members));
    }
    for (name, value) in &training.other {
        metadata.entry(name).or_insert_with(|| value.clone());
    }
    metadata
}

/// No metadata can stop a model from opening: an entry that cannot be read is kept as it is.
fn training_record_of(mut metadata: Map<String, Value>) -> TrainingRecord {
    TrainingRecord {
        params: take_if_readable(&mut metadata, "params").unwrap_or_default(),
        stop_reason: take_if_readable(&mut metadata, "stop_reason").unwrap_or(StopReason::Unknown),
        validation_loss: take_if_readable(&mut metadata, "validation_loss").unwrap_or_default(),
        training_loss: take_if_readable(&mut metadata, "training_loss").unwrap_or_default(),
        rows_before_holdout: take_if_readable(&mut metadata, "rows_before_holdout"),
        earlier_batches: take_if_readable(&mut metadata, "earlier_batches").unwrap_or_default(),
        has_raw_scores: take_if_readable(&mut metadata, "has_raw_scores").unwrap_or_default(),
        members: take_if_readable(&mut metadata, "members").unwrap_or_default(),
        other: metadata,
    }
}

fn take_if_readable<T: serde::de::DeserializeOwned>(
    metadata: &mut Map<String, Value>,
    name: &str,
) -> Option<T> {
    let value = T::deserialize(metadata.get(name)?).ok()?;
    metadata.shift_remove(name);
    Some(value)
}
