//! Decides which of a file's columns are read, and as what.

use foldhash::HashSet;
use stumpwise::{Label, Schema, Task};

use crate::error::quoted;
use crate::header::Header;
use crate::source::{Purpose, Request, Want};
use crate::{Error, ReadOptions, Result, Roles};

/// The columns to read.
#[derive(Default)]
pub(crate) struct Selection {
    pub features: Vec<Request>,
    pub target: Option<Request>,
    pub weight: Option<Request>,
    pub ids: Vec<Request>,
}

impl Selection {
    pub fn new(
        header: &Header,
        options: &ReadOptions,
        roles: &Roles,
        purpose: Purpose,
    ) -> Result<Self> {
        let find = |flag, column: &Option<String>| {
            column.as_ref().map(|column| header.find(flag, column)).transpose()
        };
        let remembered = purpose.schema().and_then(|schema| header.named(schema.target.as_ref()?));
        let mut target = find("--target", &roles.target)?;
        let weight = find("--weight", &roles.weight)?;
        let ids = find_all(header, "--id", &roles.id)?;
        // Without a header, a file of features alone has a feature where the target was.
        let only_features = |schema: &Schema| {
            !header.is_given && header.names.len() - ids.len() == schema.kinds.len()
        };
        if !purpose.schema().is_some_and(only_features) {
            target = target.or(remembered);
        }
        let taken: Vec<usize> = target.into_iter().chain(weight).chain(ids.clone()).collect();
        let mut features = match purpose {
            Purpose::Training { categorical, .. } => {
                let categorical = find_all(header, "--categorical-features", categorical)?;
                let free = free_columns(header, roles, &taken, true)?;
                let free = free.into_iter().map(|position| Request { position, want: Want::Any });
                overridden(free.collect(), &categorical, Want::Any, Want::Categories)
            }
            Purpose::Labelled(schema) | Purpose::Prediction(schema) => {
                model_features(header, schema, &free_columns(header, roles, &taken, false)?)?
            }
        };
        let numeric = find_all(header, "--numeric-features", &options.numeric_features)?;
        for from in [Want::Any, Want::Number] {
            features = overridden(features, &numeric, from, Want::NumberOrMissing);
        }
        let request = |want| move |position| Request { position, want };
        let mut chosen = Self { features, ..Self::default() };
        if let Purpose::Prediction(_) = purpose {
            chosen.ids = ids.into_iter().map(request(Want::Id)).collect();
        } else {
            chosen.weight = weight.map(request(Want::Number));
            let target = target.map_or_else(|| chosen.spare_column(header, &taken, purpose), Ok)?;
            chosen.target = Some(Request { position: target, want: target_want(purpose) });
            if weight == Some(target) {
                return Err(Error::usage("--target and --weight name the same column"));
            }
        }
        Ok(chosen)
    }

    /// The features, the target, the weights and the ids, in that order.
    pub fn requests(&self) -> Vec<Request> {
        self.features
            .iter()
            .chain(&self.target)
            .chain(&self.weight)
            .chain(&self.ids)
            .copied()
            .collect()
    }

    /// The target when no flag names it: the one column that a model has no other use for,
    /// unless the model knows it by another name.
    fn spare_column(&self, header: &Header, taken: &[usize], purpose: Purpose) -> Result<usize> {
        let used: HashSet<_> = self.features.iter().map(|feature| feature.position).collect();
        let is_spare = |at: &usize| {
            !(used.contains(at) || taken.contains(at) || header.row_labels.contains(at))
        };
        let spare: Vec<usize> = (0..header.names.len()).filter(is_spare).collect();
        match (purpose.schema().map(|schema| &schema.target), &spare[..]) {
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

fn find_all(header: &Header, flag: &str, columns: &[String]) -> Result<Vec<usize>> {
    let mut found: Vec<usize> =
        columns.iter().map(|column| header.find(flag, column)).collect::<Result<_>>()?;
    let mut seen = HashSet::default();
    found.retain(|&at| seen.insert(at));
    Ok(found)
}

fn overridden(mut requests: Vec<Request>, at: &[usize], from: Want, to: Want) -> Vec<Request> {
    let at: HashSet<_> = at.iter().collect();
    for request in requests.iter_mut().filter(|request| request.want == from) {
        request.want = if at.contains(&request.position) { to } else { from };
    }
    requests
}

/// The columns that no flag rules out as features. Unless `strict`, dropping a column that the
/// file lacks is no fault, so that one set of flags serves for all of a model's files.
fn free_columns(
    header: &Header,
    roles: &Roles,
    taken: &[usize],
    strict: bool,
) -> Result<Vec<usize>> {
    let dropped = roles.drop.iter().map(|column| header.find("--drop", column));
    let dropped: HashSet<usize> =
        dropped.filter(|found| strict || found.is_ok()).collect::<Result<_>>()?;
    let kept: HashSet<usize> = find_all(header, "--keep", &roles.keep)?.into_iter().collect();
    let is_free = |at: &usize| {
        let wanted =
            if kept.is_empty() { !header.row_labels.contains(at) } else { kept.contains(at) };
        wanted && !dropped.contains(at) && !taken.contains(at)
    };
    Ok((0..header.names.len()).filter(is_free).collect())
}

/// Finds a model's features by name, or by position if the model or the file has no names.
fn model_features(header: &Header, schema: &Schema, free: &[usize]) -> Result<Vec<Request>> {
    let needed = schema.kinds.len();
    let positions = match &schema.names {
        Some(names) if header.is_given || free.len() != needed => {
            let absent = |name| {
                let problem = format!("the model needs this column, but {}", header.listing());
                Error::new(problem).in_column(name)
            };
            let found = names.iter().map(|name| header.named(name).ok_or_else(|| absent(name)));
            found.collect::<Result<_>>()?
        }
        _ if free.len() == needed => free.to_vec(),
        _ => {
            return Err(Error::new(format!(
                "the model has {needed} features without names, but the file has {} columns for \
                 them: set the others aside with --target, --id or --drop",
                free.len()
            )));
        }
    };
    let mut seen = HashSet::default();
    if let Some(&at) = positions.iter().find(|&&at| !seen.insert(at)) {
        let problem = "the model has two features of this name, which differ only in spelling";
        return Err(Error::new(problem).in_column(&header.names[at]));
    }
    let request = |(position, kind)| Request { position, want: Want::from(kind) };
    Ok(positions.into_iter().zip(&schema.kinds).map(request).collect())
}

fn target_want(purpose: Purpose) -> Want {
    let is_word = |label: &Label| matches!(label, Label::Text(_) | Label::Bool(_));
    match purpose {
        Purpose::Training { task: Some(Task::Regression), .. } => Want::Number,
        Purpose::Training { task: Some(Task::Classification), .. } => Want::Categories,
        Purpose::Training { task: None, .. } => Want::Label,
        Purpose::Labelled(schema) | Purpose::Prediction(schema) => match &schema.classes {
            None => Want::Number,
            Some(labels) if labels.iter().any(is_word) => Want::Categories,
            Some(_) => Want::Label,
        },
    }
}
