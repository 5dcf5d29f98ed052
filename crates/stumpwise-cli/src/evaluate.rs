//! `stumpwise evaluate`: compares a model's predictions with the true target, and prints metrics.

use std::iter;

use anyhow::{Result, bail};
use serde_json::json;
use stumpwise::ndarray::{Array2, s};
use stumpwise::{ClassMetrics, Dataset, Label, Metrics, Model, Target, Threads};

use crate::input::ModelAndTable;
use crate::output::{self, format_number, format_table, some_of};

/// The confusion matrix of more classes than this would not fit on a screen.
const MAX_CONFUSION_CLASSES: usize = 12;

#[derive(clap::Args)]
pub struct Evaluate {
    /// Write the results as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: ModelAndTable,
}

impl Evaluate {
    pub fn run(self) -> Result<()> {
        let (model, threads) = (self.files.load_model()?, self.files.threads());
        let data = self.files.table.read_labelled(&self.files.data, model.schema(), threads)?.data;
        let (metrics, labels) = compute_metrics(&model, &data, threads)?;
        let rows = data.table().rows();
        if self.json {
            let mut result = serde_json::to_value(&metrics)?;
            result["rows"] = json!(rows);
            if !labels.is_empty() {
                result["classes"] = json!(labels);
            }
            return output::print(result);
        }
        let count = vec!["rows".into(), rows.to_string()];
        let lines: Vec<_> =
            iter::once(count).chain(named_metrics(&metrics).map(Vec::from)).collect();
        output::print(format_table(&lines))?;
        match metrics {
            Metrics::Classes(metrics) if labels.len() <= MAX_CONFUSION_CLASSES => {
                output::print(format_args!("\n{}", format_confusion_matrix(&metrics, &labels)))
            }
            _ => Ok(()),
        }
    }
}

/// The metrics, and the classes of their confusion matrix: the model's, then any that only the
/// data has. Rows of those count as wrong.
fn compute_metrics(
    model: &Model,
    data: &Dataset,
    threads: Threads,
) -> Result<(Metrics, Vec<Label>)> {
    let known = model.schema().labels();
    let Target::Classes { codes, labels } = data.target() else {
        return Ok((model.evaluate(data, threads)?, Vec::new()));
    };
    let mut all = known.to_vec();
    let position = |label: &Label| {
        known.binary_search(label).unwrap_or_else(|_| {
            all.push(label.clone());
            all.len() - 1
        })
    };
    let positions: Vec<usize> = labels.iter().map(position).collect();
    let new = || some_of(all[known.len()..].iter());
    match all.len() - known.len() {
        0 => return Ok((model.evaluate(data, threads)?, all)),
        count if count == labels.len() => {
            bail!("the labels are {}, but the model's are {}", new(), some_of(known.iter()))
        }
        _ => output::warn(&[format!(
            "the model never saw the labels {}, so their rows count as wrong",
            new()
        )]),
    }
    let truth: Vec<u32> = codes.iter().map(|&code| positions[code as usize] as u32).collect();
    let scores = model.scores(data.table(), threads)?;
    let mut probabilities = Array2::zeros((truth.len(), all.len()));
    probabilities.slice_mut(s![.., ..known.len()]).assign(&model.probabilities(&scores));
    let predicted = model.classes(&scores);
    let metrics = ClassMetrics::new(&truth, &predicted, probabilities.view(), data.weights())?;
    Ok((Metrics::Classes(metrics), all))
}

/// Each metric's name and value.
pub fn named_metrics(metrics: &Metrics) -> [[String; 2]; 3] {
    let named = match metrics {
        Metrics::Classes(of) => [
            ("accuracy", of.accuracy),
            ("balanced_accuracy", of.balanced_accuracy),
            ("log_loss", of.log_loss),
        ],
        Metrics::Values(of) => [("r2", of.r2), ("rmse", of.rmse), ("mae", of.mae)],
    };
    named.map(|(name, value)| [name.into(), format_number(value)])
}

fn format_confusion_matrix(metrics: &ClassMetrics, labels: &[Label]) -> String {
    let names = || labels.iter().map(Label::to_string);
    // With row weights a cell is a sum of weights, which is shown as a count only if it is one.
    let cell = |&weight: &f64| match weight.round() {
        whole if (weight - whole).abs() < 1e-6 && (whole > 0.0 || weight == 0.0) => {
            whole.to_string()
        }
        _ => format_number(weight),
    };
    let header = iter::once("true \\ predicted".into()).chain(names()).collect();
    let row = |(name, cells): (String, &Vec<f64>)| {
        iter::once(name).chain(cells.iter().map(cell)).collect()
    };
    format_table(
        &iter::once(header).chain(names().zip(&metrics.confusion).map(row)).collect::<Vec<_>>(),
    )
}
