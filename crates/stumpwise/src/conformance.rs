//! The suite that every back end must pass: whole fits of every kind, in which each reply and
//! the saved model must equal those of one CPU shard.

use stumpwise_model::{Column, Dataset, Error, Result, Table, Target, Threads};

use crate::backend::{Backend, ListedRows, Location, Refinements, Reply, Step, Workload};
use crate::cpu::CpuBackend;
use crate::params::Params;
use crate::random::{mix, uniform};
use crate::train::{FitOptions, Trainer};

/// One fit.
pub struct Case {
    /// What sets it apart, as the JSON of its parameters.
    pub name: String,
    /// Its rows.
    pub data: Dataset<'static>,
    /// Its parameters.
    pub params: Params,
}

const CLASSIFIERS: &[&str] = &[
    r#""max_depth": 1"#,
    r#""max_depth": 3, "criterion": "entropy", "min_samples_leaf": 5"#,
    r#""max_depth": 9, "max_features": 3, "class_weight": "balanced""#,
    r#""max_leaf_nodes": 7, "criterion": "error", "weight_bounds": [0.5, 2]"#,
    r#""max_depth": 2, "learning_rate": 30, "calibration": "none""#,
    r#""algorithm": "SAMME.R", "max_depth": 2, "subsample": 0.6"#,
    r#""algorithm": "real", "max_depth": 2, "weight_bounds": [0.1, 3], "early_stopping": true"#,
    r#""algorithm": "gentle", "max_depth": 3, "weight_trimming": 0.2, "undersample": true"#,
    r#""algorithm": "logit", "max_depth": 3, "subsample": 0.8"#,
    r#""algorithm": "gbm", "learning_rate": 0.3, "max_depth": 2, "class_weight": "balanced""#,
    r#""algorithm": "gbm", "learning_rate": 0.3, "subsample": 0.7, "n_iter_no_change": 9"#,
];

/// Those that are only for two classes.
const BINARY_CLASSIFIERS: &[&str] = &[
    r#""algorithm": "gbm", "loss": "exponential", "max_depth": 2, "init": "zero""#,
    r#""max_depth": 3, "monotonic_cst": {"0": 1, "1": -1, "2": 1, "3": -1}"#,
    r#""algorithm": "real", "max_depth": 4, "subsample": 0.7, "monotonic_cst": {"0": 1, "3": 1,
    "4": ["c7", "c2", "c9", "c4", "c11", "c6", "c1", "c8", "c3", "c10", "c5", "c0"]}"#,
    r#""algorithm": "logit", "max_depth": 4, "interaction_cst": [[0, 1], [1, 4]]"#,
];

const CONSTRAINED_REGRESSORS: &[&str] = &[
    r#""max_depth": 5, "monotonic_cst": {"0": 1, "1": 1, "3": -1}, "interaction_cst": "pairwise""#,
    r#""algorithm": "gbm", "loss": "huber", "subsample": 0.7, "monotonic_cst": {"0": 1, "2": 1}"#,
];

const REGRESSORS: &[&str] = &[
    r#""loss": "exponential", "weight_bounds": [0.2, 5]"#,
    r#""loss": "square", "max_depth": 6, "min_samples_leaf": 3, "early_stopping": true"#,
    r#""algorithm": "gradient", "max_depth": 2"#,
    r#""algorithm": "gradient", "loss": "huber", "learning_rate": 0.5"#,
    r#""algorithm": "gradient", "loss": "tweedie", "learning_rate": 0.5, "max_depth": 2"#,
    r#""algorithm": "gbm", "learning_rate": 0.5, "subsample": 0.5"#,
    r#""algorithm": "gbm", "loss": "quantile", "alpha": 0.8, "learning_rate": 0.5"#,
    r#""algorithm": "gbm", "loss": "absolute_error", "max_depth": 2, "subsample": 0.7"#,
    r#""algorithm": "gbm", "loss": "huber", "max_depth": 2, "subsample": 0.7"#,
    r#""algorithm": "gbm", "loss": "poisson", "max_depth": 2, "early_stopping": true"#,
    r#""algorithm": "gbm", "loss": "gamma", "learning_rate": 0.5, "max_depth": 2"#,
];

/// A table with smooth, few-valued, skewed, half-missing and categorical columns, and if asked
/// a sparse one. No classes means regression.
pub fn dataset(
    rows: usize,
    classes: u32,
    is_weighted: bool,
    has_sparse: bool,
) -> Result<Dataset<'static>> {
    let uniforms = |key: u64| (0..rows as u64).map(move |row| uniform(mix(key, row)));
    let mut columns: Vec<Column> = vec![
        uniforms(0).map(|value| value as f32).collect::<Vec<_>>().into(),
        uniforms(1).map(|value| (value * 5.0).floor()).collect::<Vec<_>>().into(),
        uniforms(2).map(|value| 1.0 / (value - 0.5).powi(3)).collect::<Vec<_>>().into(),
        uniforms(3)
            .map(|value| if value < 0.5 { f64::NAN } else { 1.7e9 + value })
            .collect::<Vec<_>>()
            .into(),
        Column::from_names(
            uniforms(4)
                .map(|value| (value > 0.1).then(|| format!("c{}", (value * 12.0) as u32 * 7 % 12))),
        ),
    ];
    if has_sparse {
        let stored = (0..).zip(uniforms(5)).filter(|(_, value)| *value > 0.8);
        let (rows, values): (Vec<u32>, Vec<f64>) =
            stored.map(|(row, value)| (row, value - 0.85)).unzip();
        columns.push(Column::Sparse { rows: rows.into(), values: values.into() });
    }
    let signal = (0..rows as u64).map(|row| (0..7).map(|key| uniform(mix(key, row))).sum::<f64>());
    let target =
        match classes {
            0 => Target::Values(signal.map(f64::exp).collect()),
            _ => Target::from_labels(signal.map(|signal| {
                (((signal - 2.0) / 3.0 * f64::from(classes)) as u32).min(classes - 1)
            })),
        };
    let data = Dataset::new(Table::new(rows, columns)?, target)?;
    if is_weighted {
        data.with_weights(uniforms(7).map(|value| (value * 4.0).floor() * value).collect())
    } else {
        Ok(data)
    }
}

/// Every algorithm and control, on tables of this many rows.
pub fn cases(rows: usize, has_sparse: bool) -> Result<Vec<Case>> {
    let settings = [
        (2, CLASSIFIERS),
        (5, CLASSIFIERS),
        (0, REGRESSORS),
        (2, BINARY_CLASSIFIERS),
        (0, CONSTRAINED_REGRESSORS),
    ];
    let settings = settings
        .into_iter()
        .flat_map(|(classes, all)| all.iter().map(move |setting| (classes, setting)));
    let case = |(at, (classes, setting)): (usize, _)| {
        let name = format!(r#"{{"n_estimators": 12, {setting}}}"#);
        let params = serde_json::from_str(&name).map_err(|error| Error::Data(error.to_string()))?;
        Ok(Case {
            data: dataset(rows, classes, at % 2 == 1, has_sparse)?,
            name: format!("{classes} classes, {name}"),
            params,
        })
    };
    settings.enumerate().map(case).collect()
}

impl Case {
    /// Fits on a back end that holds this case's data, and fails at the first reply that differs
    /// from the CPU's, or if the model differs from that of a fit on the CPU alone.
    pub fn check(&self, backend: impl Backend) -> Result<()> {
        let on_cpu = || CpuBackend::new(self.data.view(), Threads::ONE);
        if backend.kept_rows() != on_cpu().kept_rows() {
            return Err(Error::Backend(format!("{}: the kept rows differ", self.name)));
        }
        let expected = self.fit(on_cpu())?;
        match self.fit(Compared { candidate: backend, reference: on_cpu() }) {
            Ok(found) if found == expected => Ok(()),
            Ok(_) => Err(Error::Backend(format!("{}: the models differ", self.name))),
            Err(error) => Err(Error::Backend(format!("{}: {error}", self.name))),
        }
    }

    /// The model file of a fit, and of a warm start from it.
    pub fn fit(&self, backend: impl Backend) -> Result<[Vec<u8>; 2]> {
        let mut trainer = Trainer::new(backend, &self.params, Threads::default())?;
        let model = trainer.fit(&self.params, FitOptions::default())?.model;
        let longer = Params { n_estimators: self.params.n_estimators + 2, ..self.params.clone() };
        let resumed = trainer
            .fit(&longer, FitOptions { warm_start: Some(&model), ..FitOptions::default() })?
            .model;
        Ok([model.to_json()?, resumed.to_json()?])
    }
}

/// Two back ends that get the same steps.
struct Compared<'a, B> {
    candidate: B,
    reference: CpuBackend<'a>,
}

/// A listed row: the bits of its value, its active class and its contributions.
type ListedRow<'a> = (u64, u16, &'a [u64]);

/// The rows that each query listed, from all shards together and sorted.
fn sorted_lists(answers: &Refinements) -> Vec<Vec<ListedRow<'_>>> {
    fn of_query(shard: &ListedRows, query: usize) -> impl Iterator<Item = ListedRow<'_>> {
        let width = shard.contributions.len() / shard.values.len().max(1);
        let start = query.checked_sub(1).map_or(0, |before| shard.ends[before]);
        (start..shard.ends[query]).map(move |at| {
            let contributions = &shard.contributions[at * width..][..width];
            (shard.values[at].to_bits(), shard.classes[at], contributions)
        })
    }
    let mut lists = Vec::new();
    for shards in answers.0.iter().map(|answer| &answer.listed) {
        for query in 0..shards.first().map_or(0, |shard| shard.ends.len()) {
            let mut rows: Vec<_> = shards.iter().flat_map(|shard| of_query(shard, query)).collect();
            rows.sort_unstable();
            lists.push(rows);
        }
    }
    lists
}

/// Whether two replies say the same, however many shards each came from.
fn agree(found: &Reply, expected: &Reply) -> bool {
    match (found, expected) {
        // These describe the back end, or a table that it may hold in another form. What is made
        // of them shows in the later replies and in the model.
        (Reply::ShardCount(_), Reply::ShardCount(_))
        | (Reply::TableSummary(_), Reply::TableSummary(_))
        | (Reply::FetchedRows(_), Reply::FetchedRows(_)) => true,
        (Reply::RowValues(found), Reply::RowValues(expected)) => {
            found.clone().into_values() == expected.clone().into_values()
        }
        (Reply::Refinements(found), Reply::Refinements(expected)) => {
            let cells = found.0.iter().map(|answer| &answer.cells);
            cells.eq(expected.0.iter().map(|answer| &answer.cells))
                && sorted_lists(found) == sorted_lists(expected)
        }
        _ => found == expected,
    }
}

impl<B: Backend> Compared<'_, B> {
    fn compare(&mut self, step: &Step, found: &Reply) -> Result<()> {
        // The CPU declines to prune. That enough survived shows in the model.
        if matches!(step, Step::PruneCells(_)) || agree(found, &self.reference.execute(step)?) {
            return Ok(());
        }
        Err(Error::Backend(format!("the replies differ after {:.200}", format!("{step:?}"))))
    }
}

impl<B: Backend> Backend for Compared<'_, B> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        let found = self.candidate.execute(step)?;
        self.compare(step, &found).map(|()| found)
    }

    fn execute_batch(&mut self, steps: &[Step]) -> Result<Vec<Reply>> {
        let found = self.candidate.execute_batch(steps)?;
        steps.iter().zip(&found).try_for_each(|(step, found)| self.compare(step, found))?;
        Ok(found)
    }

    fn location(&self) -> Location {
        self.candidate.location()
    }

    fn expect_workload(&mut self, workload: Workload) {
        self.candidate.expect_workload(workload);
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.candidate.kept_rows()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::ShardedBackend;

    /// The case's rows, cut at these borders, with the last shard first.
    fn sharded(case: &Case, borders: &[u32]) -> ShardedBackend<CpuBackend<'static>> {
        let has_weight =
            |row: &u32| case.data.weights().is_none_or(|weights| weights[*row as usize] > 0.0);
        let shard = |range: &[u32]| {
            let part = case.data.take(&(range[0]..range[1]).collect::<Vec<_>>());
            CpuBackend::part(part, (0..range[0]).filter(has_weight).count() as u64, Threads::ONE)
        };
        ShardedBackend::new(borders.windows(2).rev().map(shard).collect(), Threads::ONE)
    }

    #[test]
    fn any_sharding_gives_the_same_model() {
        for (rows, borders) in [(3000, vec![0, 1, 1, 1200, 3000]), (90, vec![0, 45, 90])] {
            for case in cases(rows, true).unwrap() {
                let whole = CpuBackend::new(case.data.view(), Threads::ONE);
                let kept_rows = whole.kept_rows().map(<[u32]>::to_vec);
                case.check(sharded(&case, &borders).with_kept_rows(kept_rows)).unwrap();
            }
        }
    }

    #[test]
    fn the_suite_notices_a_back_end_that_forgets_its_skipped_rows() {
        let case = cases(200, false).unwrap().swap_remove(1);
        let error = case.check(sharded(&case, &[0, 100, 200])).unwrap_err();
        assert!(error.to_string().contains("the kept rows differ"), "{error}");
    }

    /// A CPU back end whose replies are changed on their way out.
    struct Tampered<'a>(CpuBackend<'a>, fn(&mut Reply));

    impl Backend for Tampered<'_> {
        fn execute(&mut self, step: &Step) -> Result<Reply> {
            let mut reply = self.0.execute(step)?;
            (self.1)(&mut reply);
            Ok(reply)
        }
    }

    #[test]
    fn the_suite_notices_a_wrong_sum() {
        let case = cases(200, false).unwrap().swap_remove(0);
        let backend = Tampered(CpuBackend::new(case.data.view(), Threads::ONE), |reply| {
            if let Reply::WeightTotals(totals) = reply {
                totals.0[0] += 1;
            }
        });
        let error = case.check(backend).unwrap_err();
        assert!(error.to_string().contains("the replies differ after MultiplyWeights"), "{error}");
    }

    #[test]
    fn a_reply_of_the_wrong_shape_is_an_error_that_names_its_step() {
        type Tampering = fn(&mut Reply);
        let tamperings: [(&str, Tampering); 5] = [
            ("BuildHistograms", |reply| {
                if let Reply::CoarseHistograms(histograms) = reply {
                    histograms.0[0].pop();
                }
            }),
            ("Refine", |reply| {
                if let Reply::Refinements(answers) = reply {
                    answers.0[0].listed[0].values.push(0.0);
                }
            }),
            ("PartitionNodes", |reply| {
                if let Reply::LeftChildCounts(children) = reply {
                    children.0.clear();
                }
            }),
            ("MultiplyWeights", |reply| {
                if let Reply::WeightTotals(totals) = reply {
                    *reply = crate::backend::RootSums(totals.0.clone()).into();
                }
            }),
            ("StartFit", |reply| {
                if let Reply::RootCounts(root) = reply {
                    root.cover_by_class.pop();
                }
            }),
        ];
        let case = cases(2000, false).unwrap().swap_remove(0);
        for (step, tamper) in tamperings {
            let backend = Tampered(CpuBackend::new(case.data.view(), Threads::ONE), tamper);
            let error = case.fit(backend).unwrap_err().to_string();
            assert_eq!(error, format!("the reply to {step} has the wrong kind or length"));
        }
    }

    #[test]
    fn a_warm_start_equals_one_longer_fit() {
        for case in cases(500, true).unwrap() {
            let [_, resumed] = case.fit(CpuBackend::new(case.data.view(), Threads::ONE)).unwrap();
            let params = Params { n_estimators: case.params.n_estimators + 2, ..case.params };
            assert!(
                resumed == crate::train::fit(case.data, &params).unwrap().to_json().unwrap(),
                "{}",
                case.name
            );
        }
    }
}
