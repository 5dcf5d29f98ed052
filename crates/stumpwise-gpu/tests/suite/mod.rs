//! The checks that run both on a real GPU and in the emulator, at a size to suit each.

use stumpwise::backend::sampling::{mix, uniform};
use stumpwise::conformance::{Case, cases, dataset};
use stumpwise::ndarray::{Array2, ArrayView2, ArrayViewMut2};
use stumpwise::{
    Algorithm, Column, CpuBackend, CustomLoss, Dataset, FitOptions, Init, InitialEstimator, Params,
    Table, Threads, Trainer,
};
use stumpwise_gpu::GpuBackend;

pub fn on_gpu<'a>(data: &'a Dataset) -> GpuBackend<'a> {
    GpuBackend::new(data.view(), 0, Threads::default()).unwrap()
}

/// Every reply and the saved model must be the CPU's.
pub fn check_all(cases: impl IntoIterator<Item = Case>) {
    let failures = cases.into_iter().filter_map(|case| case.check(on_gpu(&case.data)).err());
    let failures: Vec<String> = failures.map(|error| error.to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The conformance suite, with fewer rounds.
pub fn check_every_algorithm(rows: usize) {
    let shorten = |case: Case| Case { params: Params { n_estimators: 2, ..case.params }, ..case };
    check_all(cases(rows, false).unwrap().into_iter().map(shorten));
}

/// A fit of two rounds with these further parameters, as JSON.
pub fn case(data: Dataset<'static>, params: &str) -> Case {
    let has_classes = data.target().values().is_empty();
    let calibration = if has_classes { r#""calibration": "none","# } else { "" };
    let name = format!(r#"{{"n_estimators": 2, {calibration} {params}}}"#);
    Case { data, params: serde_json::from_str(&name).unwrap(), name }
}

/// The conformance suite's target, with other columns. `of_row` gets a column's number and a
/// uniform number, which for the first seven columns is one that the target depends on.
pub fn with_columns(
    rows: usize,
    classes: u32,
    columns: u64,
    of_row: impl Fn(u64, f64) -> f64,
) -> Dataset<'static> {
    let column = |key| -> Column {
        (0..rows as u64).map(|row| of_row(key, uniform(mix(key, row)))).collect::<Vec<_>>().into()
    };
    let table = Table::new(rows, (0..columns).map(column).collect()).unwrap();
    Dataset::new(table, dataset(rows, classes, false, false).unwrap().target().clone()).unwrap()
}

/// Copies of one column, whose splits all tie, so that pruning runs out of room.
pub fn tied_columns(rows: usize) -> Dataset<'static> {
    let one = with_columns(rows, 2, 1, |_, value| value);
    let table = Table::new(rows, vec![one.table().columns()[0].clone(); 40]).unwrap();
    Dataset::new(table, one.target().clone()).unwrap()
}

/// Values that strain the division of cells: crowded ones, infinities, both zeros and a huge range.
fn awkward_value(column: u64, value: f64) -> f64 {
    match column % 4 {
        0 if value < 0.5 => [0.0, -0.0][(value * 1e6) as usize % 2],
        1 if !(0.3..0.7).contains(&value) => f64::INFINITY.copysign(value - 0.5),
        2 => (value - 0.5) * f64::MAX,
        3 => (value * 300.0).floor() * 1e-310,
        _ => value,
    }
}

/// The shapes of table and tree that take the kernels' less common paths.
pub fn unusual_cases(rows: usize) -> Vec<Case> {
    let plain = |classes| dataset(rows, classes, false, false).unwrap();
    let wide = |classes| with_columns(rows, classes, 37, |_, value| value);
    let awkward = |classes| with_columns(rows, classes, 9, awkward_value);
    vec![
        case(plain(150), r#""max_depth": 3"#),
        case(plain(40), r#""max_depth": 2, "algorithm": "logit""#),
        case(plain(2), r#""max_depth": 14"#),
        case(wide(2), r#""max_depth": 4, "min_weight_fraction_leaf": 0.05"#),
        case(wide(2), r#""max_depth": 3, "criterion": "entropy""#),
        case(wide(3), r#""max_depth": 3, "algorithm": "logit", "min_samples_leaf": 20"#),
        case(awkward(2), r#""max_depth": 5"#),
        case(awkward(0), r#""max_depth": 5, "algorithm": "gradient""#),
        case(tied_columns(rows / 8), r#""max_depth": 8"#),
    ]
}

/// A column with so many categories that its cells do not fit in shared memory.
pub fn many_categories(categories: usize) -> Case {
    let rows = 12 * categories;
    let names = Column::from_names((0..rows).map(|row| Some(format!("c{}", row % categories))));
    let numbers = with_columns(rows, 2, 1, |_, value| value);
    let table = Table::new(rows, vec![numbers.table().columns()[0].clone(), names]).unwrap();
    case(Dataset::new(table, numbers.target().clone()).unwrap(), r#""max_depth": 2"#)
}

struct LogCosh;

impl CustomLoss for LogCosh {
    fn derivatives(
        &mut self,
        targets: &[f64],
        scores: ArrayView2<f64>,
        mut gradients: ArrayViewMut2<f64>,
        mut hessians: ArrayViewMut2<f64>,
    ) -> stumpwise::Result<()> {
        for (at, gradient) in gradients.indexed_iter_mut() {
            *gradient = (scores[at] - targets[at.0]).tanh();
        }
        hessians.fill(1.0);
        Ok(())
    }
}

/// Predicts random numbers in this shape.
struct Guesser((usize, usize));

impl InitialEstimator for Guesser {
    fn fit(&mut self, _: &[u32]) -> stumpwise::Result<Array2<f64>> {
        Ok(Array2::from_shape_fn(self.0, |(row, column)| uniform(mix(column as u64, row as u64))))
    }
}

/// The fits in which the host gives numbers for every row: a custom loss, and an init estimator.
pub fn check_callers_own_parts(rows: usize) {
    let with_loss = Params { n_estimators: 3, ..Params::for_algorithm(Algorithm::Gradient) };
    let gbm = Params::for_algorithm(Algorithm::Gbm);
    let with_init = Params { n_estimators: 3, init: Some(Init::Custom), ..gbm };
    for (classes, params) in [(0, &with_loss), (3, &with_loss), (0, &with_init), (3, &with_init)] {
        let data = dataset(rows, classes, true, false).unwrap();
        let backends: [Box<dyn stumpwise::backend::Backend>; 2] =
            [Box::new(CpuBackend::new(data.view(), Threads::ONE)), Box::new(on_gpu(&data))];
        let [on_cpu, on_gpu] = backends.map(|backend| {
            let guesser = &mut Guesser((rows, classes.max(1) as usize));
            let options = match params.init {
                Some(_) => FitOptions { init: Some(guesser), ..FitOptions::default() },
                None => FitOptions { loss: Some(&mut LogCosh), ..FitOptions::default() },
            };
            let mut trainer = Trainer::new(backend, params, Threads::ONE).unwrap();
            trainer.fit(params, options).unwrap().model
        });
        assert!(on_cpu.round_count() == 3 && on_cpu == on_gpu);
    }
}
