//! Decides which of a file's columns are read, and as what.
//!
//! A column is *reserved* if it is the target, the weights, the groups or an id. The *feature candidates* are
//! the other columns that `--drop` and `--keep` allow. Training reads all of them. A model finds
//! its features by name, and takes the candidates in order only if it or the file has no names.

use foldhash::HashSet;
use stumpwise::{Label, Schema, Task};

use crate::detect::ReadContext;
use crate::error::quoted;
use crate::header::Header;
use crate::reader::{ColumnRequest, Purpose, ReadAs};
use crate::{Error, Result};

/// The columns to read. There are ids only in prediction, and a target, weights and
/// groups only outside it.
#[derive(Default)]
pub(crate) struct Selection {
    pub features: Vec<ColumnRequest>,
    pub target: Option<ColumnRequest>,
    pub weight: Option<ColumnRequest>,
    pub group: Option<ColumnRequest>,
    pub ids: Vec<ColumnRequest>,
}

impl Selection {
    pub fn new(header: &Header, context: ReadContext) -> Result<Self> {
        let ReadContext { roles, purpose, .. } = context;
        let resolve = |flag, column: &Option<String>| {
            column.as_ref().map(|column| header.resolve(flag, column)).transpose()
        };
        let target = resolve("--target", &roles.target)?;
        let weight = resolve("--weight", &roles.weight)?;
        let group = match resolve("--group", &roles.group) {
            // A file for a model, such as its validation rows, need not have the groups.
            Err(_) if purpose.schema().is_some() => None,
            found => found?,
        };
        let ids = resolve_all(header, "--id", &roles.id)?;
        let target = target.or_else(|| remembered_target(header, purpose.schema()?, ids.len()));
        let reserved: Vec<usize> =
            target.into_iter().chain(weight).chain(group).chain(ids.clone()).collect();
        let features = features(header, context, &reserved)?;
        let request = |read_as| move |position| ColumnRequest { position, read_as };
        let mut selection = Self { features, ..Self::default() };
        if let Purpose::Prediction(_) = purpose {
            selection.ids = ids.into_iter().map(request(ReadAs::Id)).collect();
            return Ok(selection);
        }
        let target = match target {
            Some(position) => position,
            None => selection.only_unused_column(header, &reserved, purpose)?,
        };
        if weight == Some(target) {
            return Err(Error::usage("--target and --weight name the same column"));
        }
        selection.target = Some(ColumnRequest { position: target, read_as: target_type(purpose) });
        selection.group = group.map(request(ReadAs::Group));
        selection.weight = weight.map(request(ReadAs::Number));
        Ok(selection)
    }

    /// The features, the target, the weights, the groups and the ids, in that order.
    pub fn requests(&self) -> Vec<ColumnRequest> {
        self.features
            .iter()
            .chain(&self.target)
            .chain(&self.weight)
            .chain(&self.group)
            .chain(&self.ids)
            .copied()
            .collect()
    }

    /// The target when no flag names it. A model that was trained without a name for its target,
    /// as in Python, takes the one column that it has no other use for.
    fn only_unused_column(
        &self,
        header: &Header,
        reserved: &[usize],
        purpose: Purpose,
    ) -> Result<usize> {
        let features: HashSet<_> = self.features.iter().map(|feature| feature.position).collect();
        let is_unused = |position: &usize| {
            !features.contains(position)
                && !reserved.contains(position)
                && !header.index_columns.contains(position)
        };
        let unused: Vec<usize> = (0..header.names.len()).filter(is_unused).collect();
        match (purpose.schema().map(|schema| &schema.target), &unused[..]) {
            (Some(None), &[only]) => Ok(only),
            (Some(Some(name)), _) => Err(Error::new(format!(
                "the model predicts {}, but {}; --target names another",
                quoted(name),
                header.listing()
            ))),
            _ => Err(Error::usage(format!(
                "--target must name the column to predict; {}",
                header.listing()
            ))),
        }
    }
}

/// The column that has the name of the model's target.
fn remembered_target(header: &Header, schema: &Schema, id_count: usize) -> Option<usize> {
    // Without a header the names are positions, so in a file of features alone the target's name
    // would belong to a feature.
    let has_only_features = header.names.len() - id_count == schema.kinds.len();
    if !header.has_names && has_only_features {
        return None;
    }
    header.position(schema.target.as_ref()?)
}

/// The requests for the features, in the order of the model or else of the file.
fn features(
    header: &Header,
    context: ReadContext,
    reserved: &[usize],
) -> Result<Vec<ColumnRequest>> {
    let mut features = match context.purpose {
        Purpose::Training { categorical, .. } => {
            let categorical = resolve_all(header, "--categorical-features", categorical)?;
            let categorical = HashSet::from_iter(categorical);
            let request = |position| match categorical.contains(&position) {
                true => ColumnRequest { position, read_as: ReadAs::Categories },
                false => ColumnRequest { position, read_as: ReadAs::Inferred },
            };
            feature_candidates(header, context, reserved)?.into_iter().map(request).collect()
        }
        Purpose::Labelled(schema) | Purpose::Prediction(schema) => {
            model_features(header, schema, &feature_candidates(header, context, reserved)?)?
        }
    };
    let numeric = resolve_all(header, "--numeric-features", &context.options.numeric_features)?;
    let numeric = HashSet::from_iter(numeric);
    for feature in features.iter_mut().filter(|feature| numeric.contains(&feature.position)) {
        if matches!(feature.read_as, ReadAs::Inferred | ReadAs::Number) {
            feature.read_as = ReadAs::NumberOrMissing;
        }
    }
    Ok(features)
}

/// The positions of a flag's columns, each once.
fn resolve_all(header: &Header, flag: &str, columns: &[String]) -> Result<Vec<usize>> {
    let mut positions: Vec<usize> =
        columns.iter().map(|column| header.resolve(flag, column)).collect::<Result<_>>()?;
    let mut seen = HashSet::default();
    positions.retain(|&position| seen.insert(position));
    Ok(positions)
}

/// The columns that no flag rules out as features.
fn feature_candidates(
    header: &Header,
    context: ReadContext,
    reserved: &[usize],
) -> Result<Vec<usize>> {
    // A file for a model need not have the dropped columns, so one set of flags serves all files.
    let must_exist = context.purpose.schema().is_none();
    let dropped = context.roles.drop.iter().map(|column| header.resolve("--drop", column));
    let dropped: HashSet<usize> =
        dropped.filter(|found| must_exist || found.is_ok()).collect::<Result<_>>()?;
    let kept = HashSet::from_iter(resolve_all(header, "--keep", &context.roles.keep)?);
    let is_candidate = |position: &usize| {
        let is_kept = match kept.is_empty() {
            true => !header.index_columns.contains(position),
            false => kept.contains(position),
        };
        is_kept && !dropped.contains(position) && !reserved.contains(position)
    };
    Ok((0..header.names.len()).filter(is_candidate).collect())
}

/// Finds a model's features by name, or by position if the model or the file has no names.
fn model_features(
    header: &Header,
    schema: &Schema,
    candidates: &[usize],
) -> Result<Vec<ColumnRequest>> {
    let needed = schema.kinds.len();
    let positions = match &schema.names {
        Some(names) if header.has_names || candidates.len() != needed => {
            let absent = |name| {
                let problem = format!("the model needs this column, but {}", header.listing());
                Error::new(problem).in_column(name)
            };
            let found = names.iter().map(|name| header.position(name).ok_or_else(|| absent(name)));
            found.collect::<Result<_>>()?
        }
        _ if candidates.len() == needed => candidates.to_vec(),
        _ => {
            return Err(Error::new(format!(
                "the model has {needed} features without names, but the file has {} columns for \
                 them: set the others aside with --target, --id or --drop",
                candidates.len()
            )));
        }
    };
    let mut seen = HashSet::default();
    if let Some(&repeated) = positions.iter().find(|&&position| !seen.insert(position)) {
        let problem = "the model has two features of this name, which differ only in spelling";
        return Err(Error::new(problem).in_column(&header.names[repeated]));
    }
    let request = |(position, kind)| ColumnRequest { position, read_as: ReadAs::from(kind) };
    Ok(positions.into_iter().zip(&schema.kinds).map(request).collect())
}

/// What the target's column is read as.
fn target_type(purpose: Purpose) -> ReadAs {
    let is_text = |label: &Label| matches!(label, Label::Text(_) | Label::Bool(_));
    match purpose {
        Purpose::Training { task: Some(Task::Regression), .. } => ReadAs::Number,
        Purpose::Training { task: Some(Task::Classification), .. } => ReadAs::Categories,
        Purpose::Training { task: None, .. } => ReadAs::Target,
        Purpose::Labelled(schema) | Purpose::Prediction(schema) => match &schema.classes {
            None => ReadAs::Number,
            Some(labels) if labels.iter().any(is_text) => ReadAs::Categories,
            Some(_) => ReadAs::Target,
        },
    }
}
