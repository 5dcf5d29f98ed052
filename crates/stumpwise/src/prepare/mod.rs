//! What is done once for a table, however many fits follow: its schema and its bins.
//!
//! 1. The back end describes its table, and the schema follows from that.
//! 2. It encodes the table by that schema, and returns a sample of the rows.
//! 3. The bins' edges are chosen from the sample ([`edges`]), and the back end bins all rows.
//! 4. It reports what each bin holds. From that come the occupied, default and single-valued bins
//!    of each feature, which the back end is then given too.
//!
//! No step depends on the seed, so every fit of a table finds the same categories.

pub mod byte_bins;
mod edges;
pub mod presort;
pub mod ranks;

use std::sync::{Arc, OnceLock};

use stumpwise_model::{Error, Result, Schema, Table, Task, Threads, limits};

use crate::backend::{
    Backend, BinFeatures, BinOccupancy, Binning, ChosenSchema, Client, CountShards, DescribeTable,
    EncodeTable, FeatureBins, FetchRows, SetBinning, TableSummary, Workload,
};
use crate::params::{CategoricalFeatures, Params};
use crate::plan::{Plan, TableShape};
use crate::random::{self, Purpose};
use presort::PresortedTable;
use ranks::RankedTable;

/// What the host knows of a table that its back end has binned.
pub struct PreparedData {
    pub schema: Arc<Schema>,
    pub binning: Arc<Binning>,
    pub plan: Plan,
    pub shape: TableShape,
    /// The number of rows of positive weight.
    pub rows: u64,
    /// The least positive sample weight, over the largest.
    pub lightest_weight: f64,
    /// The largest sample weight, if any were given.
    pub heaviest_weight: Option<f64>,
    /// What the user should hear about the table.
    pub warnings: Vec<String>,
    presorted: OnceLock<PresortedTable>,
    ranked: OnceLock<RankedTable>,
}

impl PreparedData {
    /// Encodes and bins a back end's rows. `workload` is asked once the task is known, and an error
    /// from it ends the work before anything slow is done. The schema includes the classes and
    /// categories of the `known` one.
    pub fn new(
        backend: &mut dyn Backend,
        params: &Params,
        known: Option<&Schema>,
        threads: Threads,
        workload: impl FnOnce(Task) -> Result<Workload>,
    ) -> Result<Self> {
        let (summary, ChosenSchema { mut schema, warnings }) =
            describe(&mut Client::new(backend), &params.categorical_features, known)?;
        params.include_ordered_categories(&mut schema)?;
        let schema = Arc::new(schema);
        backend.expect_workload(workload(schema.task())?);

        let mut client = Client::new(backend);
        let sample_rows = sample_of(&summary, Plan::sample_rows(summary.rows));
        let (shards, _, sample) = client.send_batch((
            CountShards,
            EncodeTable { schema: schema.clone(), heaviest_weight: summary.heaviest_weight },
            FetchRows { rows: sample_rows, with_features: true },
        ))?;
        let plan = Plan::new(&summary, shards.0, client.location());
        let sample = sample.into_dataset();
        let features = edges::choose_bins(sample.table(), &schema, &summary, plan.bins(), threads)?;

        let binning = Arc::new(Binning::new(features));
        let occupancy = client.send(BinFeatures { binning: binning.clone() })?;
        let features = Arc::unwrap_or_clone(binning).features;
        let binning = Arc::new(binning_with_occupancy(features, &occupancy, &plan));
        client.send(SetBinning { binning: binning.clone() })?;
        Ok(Self {
            schema,
            shape: TableShape::new(&binning, &occupancy, summary.rows),
            binning,
            plan,
            rows: summary.rows,
            lightest_weight: summary.lightest_weight / summary.heaviest_weight,
            heaviest_weight: summary.has_weights.then_some(summary.heaviest_weight),
            warnings,
            presorted: OnceLock::new(),
            ranked: OnceLock::new(),
        })
    }

    /// The encoded table's rows in the order of every feature, which are sorted on the first call.
    pub fn presorted(&self, table: &Table, threads: Threads) -> Result<&PresortedTable> {
        get_or_make(&self.presorted, || PresortedTable::new(table, &self.binning, threads))
    }

    /// The encoded table's ranks and byte bins, which are found on the first call.
    pub fn ranked(&self, table: &Table, threads: Threads) -> Result<&RankedTable> {
        get_or_make(&self.ranked, || RankedTable::new(table, &self.binning, threads))
    }
}

/// Fits that run side by side may each make the value. One that waited for another could hang, if
/// it ran on the thread that was sharing out that other's work.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value))
}

/// What the table holds, and its schema.
fn describe(
    client: &mut Client,
    categorical: &CategoricalFeatures,
    known: Option<&Schema>,
) -> Result<(TableSummary, ChosenSchema)> {
    let mut describe = |rows| client.send(DescribeTable { categorical: categorical.clone(), rows });
    let summary = describe(None)?;
    if summary.rows == 0 {
        let problem = "there are no rows to train on: the table is empty, or every weight is zero";
        return Err(Error::Data(problem.into()));
    }
    // A column with too many names to count is counted on a sample.
    let of_sample = match summary.needs_sample() {
        true => Some(describe(Some(sample_of(&summary, TableSummary::NAME_SAMPLE)))?),
        false => None,
    };
    let mut chosen = summary.schema(of_sample.as_ref())?;
    if let Some(known) = known {
        chosen.schema.include(known, |feature| summary.kinds[feature].as_ref());
        limits::check("classes", chosen.schema.labels().len(), limits::CLASSES)?;
        // Categories that are rare in one batch may be known from the others.
        chosen.warnings = summary.label_warnings();
    }
    Ok((summary, chosen))
}

/// The numbers of up to `count` rows, which are the same for every seed.
fn sample_of(summary: &TableSummary, count: usize) -> Vec<u64> {
    random::sample(summary.rows, count, Purpose::Sample.key(0))
}

fn binning_with_occupancy(
    mut features: Vec<FeatureBins>,
    occupancy: &BinOccupancy,
    plan: &Plan,
) -> Binning {
    let mut first_bin = 0;
    for feature in &mut features {
        let own = first_bin..first_bin + feature.bin_count();
        first_bin = own.end;
        record_occupancy(feature, &occupancy.rows[own.clone()], &occupancy.is_mixed[own], plan);
    }
    Binning::new(features)
}

/// Fills in what follows from the rows in each of a feature's bins.
fn record_occupancy(feature: &mut FeatureBins, rows: &[u64], is_mixed: &[bool], plan: &Plan) {
    let first = rows.iter().position(|&rows| rows > 0);
    let last = rows.iter().rposition(|&rows| rows > 0);
    feature.occupied = first.zip(last).map(|(first, last)| (first as u16, last as u16));
    // Back ends compare values with edges only in features that have ties.
    feature.is_mixed = is_mixed.iter().map(|&is_mixed| is_mixed || !feature.has_ties).collect();
    feature.is_rare = feature.is_sparse && plan.is_rare(rows.iter().sum());
    if !feature.is_sparse && !feature.is_categorical {
        let rows_in = |bin: u16| rows[usize::from(bin)];
        feature.default_bin = (1..feature.bin_count() as u16)
            .filter(|&bin| plan.is_worth_a_default_bin(rows_in(bin)))
            .filter(|&bin| feature.only_value(bin).is_some())
            .max_by_key(|&bin| rows_in(bin));
    }
}
