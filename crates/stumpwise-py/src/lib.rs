//! `stumpwise._engine`: converts Python's objects, and leaves every decision to the core crate.

mod allocator;
mod borrowed;
mod cluster;
mod column;
mod dataset;
mod device;
mod errors;
mod explain;
mod export;
mod fit;
mod hooks;
mod interrupt;
mod labels;
mod model;
mod params;
mod predict;
mod scorecard;
mod table;
mod tree;
mod tune;

use pyo3::prelude::*;

/// The compiled half of stumpwise. It is private, and changes without notice.
#[pymodule]
mod _engine {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        cluster::{PyShard, fit_on_cluster},
        column::{PyColumn, check_distinct_as_floats},
        dataset::PyDataset,
        device::copy_from_device,
        explain::{
            PyDiagnosis, boosted_weights, decision_surface, history, margins, model_charts, rules,
            shap_values, step_chart, step_functions, summary, tree_rules, truncated,
        },
        export::{explanation, onnx_for_pipeline, to_sql, write_c, write_lightgbm, write_onnx},
        fit::fit,
        hooks::PyModelSoFar,
        labels::{factorize, label_name, spell_as_classes},
        model::PyModel,
        params::{algorithm_defaults, check_params, parameter_schemas},
        predict::{PyRunningScores, PyStaged, output_after_init, predict, predict_sparse_rows},
        scorecard::{reasons, scorecard, scorecard_scores},
        table::{PyTable, columns_to_read},
        tree::{leaf_positions, leaf_values, tree_arrays},
        tune::{is_built_in_scoring, tune},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const DEPTH_LIMIT: usize = stumpwise::limits::DEPTH;

    /// The name of the vector instructions in use.
    #[pyfunction]
    fn instruction_set() -> &'static str {
        stumpwise_model::support::InstructionSet::current().name()
    }

    /// Runs the command line, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python, args: Vec<OsString>) -> u8 {
        py.detach(|| stumpwise_cli::run(args))
    }
}
