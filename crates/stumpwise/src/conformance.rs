//! The suite that every back end must pass: whole fits of every kind, in which each reply and
//! the saved model must equal those of one CPU shard.

use super::{Entries, Reply, Rows, Step};
use crate::random::{mix, uniform};
use crate::{
    Column, CpuRows, Dataset, Error, FitOptions, Params, Result, Table, Target, Threads, Trainer,
};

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
];

const REGRESSORS: &[&str] = &[
    r#""loss": "exponential", "weight_bounds": [0.2, 5]"#,
    r#""loss": "square", "max_depth": 6, "min_samples_leaf": 3, "early_stopping": true"#,
    r#""algorithm": "gradient", "max_depth": 2"#,
    r#""algorithm": "gradient", "loss": "huber", "learning_rate": 0.5"#,
];

/// A table with smooth, few-valued, skewed, half-missing and categorical columns, and if asked
/// a sparse one. No classes means regression.
pub fn dataset(
    rows: usize,
    classes: u32,
    is_weighted: bool,
    has_sparse: bool,
) -> Result<Dataset<'static>> {
    let draws = |key: u64| (0..rows as u64).map(move |row| uniform(mix(key, row)));
    let mut columns: Vec<Column> = vec![
        draws(0).map(|draw| draw as f32).collect::<Vec<_>>().into(),
        draws(1).map(|draw| (draw * 5.0).floor()).collect::<Vec<_>>().into(),
        draws(2).map(|draw| 1.0 / (draw - 0.5).powi(3)).collect::<Vec<_>>().into(),
        draws(3)
            .map(|draw| if draw < 0.5 { f64::NAN } else { 1.7e9 + draw })
            .collect::<Vec<_>>()
            .into(),
        Column::from_names(
            draws(4)
                .map(|draw| (draw > 0.1).then(|| format!("c{}", (draw * 12.0) as u32 * 7 % 12))),
        ),
    ];
    if has_sparse {
        let stored = (0..).zip(draws(5)).filter(|(_, draw)| *draw > 0.8);
        let (rows, values): (Vec<u32>, Vec<f64>) =
            stored.map(|(row, draw)| (row, draw - 0.85)).unzip();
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
        data.with_weights(draws(7).map(|draw| (draw * 4.0).floor() * draw).collect())
    } else {
        Ok(data)
    }
}

/// Every algorithm and control, on tables of this many rows.
pub fn cases(rows: usize, has_sparse: bool) -> Result<Vec<Case>> {
    let settings = [(2, CLASSIFIERS), (5, CLASSIFIERS), (0, REGRESSORS)];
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
    /// Fits on `rows`, which hold this case's data, and fails at the first reply that differs
    /// from the CPU's, or if the model differs from that of a fit on the CPU alone.
    pub fn check(&self, rows: impl Rows) -> Result<()> {
        let on_cpu = || CpuRows::new(self.data.view(), Threads::ONE);
        let expected = self.fit(on_cpu())?;
        match self.fit(Compared { candidate: rows, reference: on_cpu() }) {
            Ok(found) if found == expected => Ok(()),
            Ok(_) => Err(Error::Backend(format!("{}: the models differ", self.name))),
            Err(error) => Err(Error::Backend(format!("{}: {error}", self.name))),
        }
    }

    /// The model file of a fit, and of a warm start from it.
    fn fit(&self, rows: impl Rows) -> Result<[Vec<u8>; 2]> {
        let mut trainer = Trainer::new(rows, &self.params, Threads::default())?;
        let model = trainer.fit(&self.params, FitOptions::default())?.model;
        let longer = Params { n_estimators: self.params.n_estimators + 2, ..self.params.clone() };
        let resumed = trainer
            .fit(&longer, FitOptions { warm_start: Some(&model), ..FitOptions::default() })?
            .model;
        Ok([model.to_json()?, resumed.to_json()?])
    }
}

/// Two back ends in step.
struct Compared<'a, R> {
    candidate: R,
    reference: CpuRows<'a>,
}

/// The rows of each listing probe of each inquiry, in an order of their own.
fn listed(reply: &Reply) -> Vec<Vec<(u64, u16, &[u64])>> {
    fn of_probe(part: &Entries, probe: usize) -> impl Iterator<Item = (u64, u16, &[u64])> {
        let width = part.amounts.len() / part.values.len().max(1);
        let rows = probe.checked_sub(1).map_or(0, |before| part.ends[before])..part.ends[probe];
        rows.map(move |at| {
            (part.values[at].to_bits(), part.groups[at], &part.amounts[at * width..][..width])
        })
    }
    let probes = reply
        .entries
        .iter()
        .flat_map(|parts| (0..parts[0].ends.len()).map(move |probe| (parts, probe)));
    let mut lists: Vec<Vec<_>> = probes
        .map(|(parts, probe)| parts.iter().flat_map(|part| of_probe(part, probe)).collect())
        .collect();
    lists.iter_mut().for_each(|list| list.sort_unstable());
    lists
}

impl<R: Rows> Rows for Compared<'_, R> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        let (found, expected) = (self.candidate.execute(step)?, self.reference.execute(step)?);
        // Shards that each find a bin mixed add their flags up.
        let is_bin = matches!(step, Step::Bin(_));
        let flags = |reply: &Reply| reply.sums[1].iter().map(|&sum| sum > 0).collect::<Vec<_>>();
        let agreements = [
            (
                "sums",
                found.sums == expected.sums
                    || (is_bin
                        && found.sums[0] == expected.sums[0]
                        && flags(&found) == flags(&expected)),
            ),
            ("largest", found.largest == expected.largest),
            ("entries", listed(&found) == listed(&expected)),
            ("values", found.clone().into_values() == expected.clone().into_values()),
        ];
        match agreements.iter().find(|(_, agrees)| !agrees) {
            Some((field, _)) => Err(Error::Backend(format!(
                "the {field} differ after {:.200}",
                format!("{step:?}")
            ))),
            None => Ok(found),
        }
    }

    fn foresee(&mut self, params: &Params) {
        self.candidate.foresee(params);
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.reference.kept_rows()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::Sharded;

    #[test]
    fn any_sharding_gives_the_same_model() {
        for (rows, borders) in [(3000, vec![0, 1, 1, 1200, 3000]), (90, vec![0, 45, 90])] {
            for case in cases(rows, true).unwrap() {
                let shard = |range: &[u32]| {
                    let positive = |row: &u32| {
                        case.data.weights().is_none_or(|weights| weights[*row as usize] > 0.0)
                    };
                    let part = case.data.take(&(range[0]..range[1]).collect::<Vec<_>>());
                    CpuRows::part(part, (0..range[0]).filter(positive).count() as u64, Threads::ONE)
                };
                case.check(Sharded::new(
                    borders.windows(2).rev().map(shard).collect(),
                    Threads::ONE,
                ))
                .unwrap();
            }
        }
    }

    #[test]
    fn two_threads_give_the_same_model() {
        // The wider table is shared out by features, whose copies tie, and the taller by rows.
        for (rows, copies, every) in [(14_000, 4, 2), (60_000, 1, 3)] {
            for mut case in cases(rows, true).unwrap().into_iter().step_by(every) {
                case.data.table.columns = vec![case.data.table.columns; copies].concat();
                let on = |threads| CpuRows::new(case.data.view(), Threads::new(Some(threads)));
                case.check(on(2)).unwrap();
                // The comparison hides the bands, which the search otherwise asks directly.
                assert!(
                    copies == 1 || case.fit(on(2)).unwrap() == case.fit(on(1)).unwrap(),
                    "{}",
                    case.name
                );
            }
        }
    }

    #[test]
    fn the_suite_notices_a_wrong_sum() {
        struct OffByOne<'a>(CpuRows<'a>);
        impl Rows for OffByOne<'_> {
            fn execute(&mut self, step: &Step) -> Result<Reply> {
                let mut reply = self.0.execute(step)?;
                if let Step::Reweight { .. } = step {
                    reply.sums[0][0] += 1;
                }
                Ok(reply)
            }
        }
        let case = cases(200, false).unwrap().swap_remove(0);
        let error = case.check(OffByOne(CpuRows::new(case.data.view(), Threads::ONE))).unwrap_err();
        assert!(error.to_string().contains("the sums differ after Reweight"), "{error}");
    }

    #[test]
    fn a_warm_start_equals_one_longer_fit() {
        for case in cases(500, true).unwrap() {
            let [_, resumed] = case.fit(CpuRows::new(case.data.view(), Threads::ONE)).unwrap();
            let params = Params { n_estimators: case.params.n_estimators + 2, ..case.params };
            assert!(
                resumed == crate::fit(case.data, &params).unwrap().to_json().unwrap(),
                "{}",
                case.name
            );
        }
    }
}
