//! What is done once for a set of rows, however many fits follow: the schema and the bins.

use std::sync::Arc;

use super::edges;
use crate::random::{self, Purpose};
use crate::rows::{Grid, Rows, Step, Summary};
use crate::tree::Plan;
use crate::{Error, Params, Result, Schema, Threads};

pub struct Prepared {
    pub schema: Arc<Schema>,
    pub grid: Arc<Grid>,
    pub plan: Plan,
    /// The number of rows of positive weight.
    pub rows: u64,
    /// The least positive weight, over the largest.
    pub lightest: f64,
}

impl Prepared {
    pub fn new(rows: &mut dyn Rows, params: &Params, threads: Threads) -> Result<Self> {
        rows.foresee(params);
        let mut describe = |sample: Option<Vec<u64>>| {
            let step =
                Step::Describe { categorical: params.categorical_features.clone(), rows: sample };
            rows.execute(&step)?
                .summary
                .ok_or_else(|| Error::Backend("a shard did not describe its rows".into()))
        };
        let summary = describe(None)?;
        if summary.rows == 0 {
            return Err(Error::Data(
                "there are no rows to train on: the table is empty, or every weight is zero".into(),
            ));
        }
        // The seed is left out, so that a warm start or another seed finds the same categories.
        let sample = |count| random::sample(summary.rows, count, Purpose::Sample.key(0));
        let names = summary
            .needs_sample()
            .then(|| describe(Some(sample(Summary::NAME_SAMPLE))))
            .transpose()?;
        let schema = Arc::new(summary.schema(names.as_deref())?);
        params.validate(schema.task())?;
        rows.execute(&Step::Adopt { schema: schema.clone(), heaviest: summary.heaviest })?;

        let plan = Plan::new(&summary);
        let sample = rows
            .execute(&Step::Fetch { rows: sample(plan.sample_rows()), features: true })?
            .into_rows()?
            .table;
        let grid =
            Arc::new(Grid::new(edges::features(&sample, &schema, &summary, plan.bins(), threads)));
        let occupancy = rows.execute(&Step::Bin(grid.clone()))?.sums;
        let grid = Arc::new(with_occupancy(
            Arc::unwrap_or_clone(grid),
            &occupancy[0],
            &occupancy[1],
            plan,
        ));
        rows.execute(&Step::Arrange(grid.clone()))?;
        Ok(Self {
            schema,
            grid,
            plan,
            rows: summary.rows,
            lightest: summary.lightest / summary.heaviest,
        })
    }
}

fn with_occupancy(grid: Grid, mut used: &[u64], mut mixed: &[u64], plan: Plan) -> Grid {
    let mut features = grid.features;
    for feature in &mut features {
        let (own_used, own_mixed);
        (own_used, used) = used.split_at(feature.codes());
        (own_mixed, mixed) = mixed.split_at(feature.codes());
        let (first, last) = (
            own_used.iter().position(|&rows| rows > 0),
            own_used.iter().rposition(|&rows| rows > 0),
        );
        feature.stored = first.zip(last).map(|(first, last)| (first as u16, last as u16));
        feature.mixed = own_mixed.iter().map(|&mixed| mixed > 0 || !feature.has_ties).collect();
        feature.is_rare = feature.sparse && plan.is_rare(own_used.iter().sum());
        if !feature.sparse && !feature.categorical {
            let is_common = |&code: &u16| {
                plan.is_common(own_used[usize::from(code)]) && feature.only_value(code).is_some()
            };
            feature.implicit = (1..feature.codes() as u16)
                .filter(is_common)
                .max_by_key(|&code| own_used[usize::from(code)]);
        }
    }
    Grid::new(features)
}
