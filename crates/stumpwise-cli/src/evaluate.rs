//! `stumpwise evaluate`: compares a model's predictions with the true target, and prints metrics.

use std::iter;

use anyhow::{Result, bail};
use serde_json::json;
use stumpwise::ndarray::{Array2, s};
use stumpwise::{
    ClassMetrics, Dataset, Label, Metrics, Model, ModelDiagnostics, RankingMetrics, Target, Threads,
};
use stumpwise_model::support::check_memory;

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
        output::warn(model.raw_scores_warning().map(String::from).as_slice());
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
            iter::once(count).chain(named_metrics(&metrics).into_iter().map(Vec::from)).collect();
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
        return Ok((model.evaluate_with_loss(data, threads)?, Vec::new()));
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
            "the model never saw the labels {}, so their rows count as wrong{}",
            new(),
            if model.cost_matrix().is_some() { ", and there is no mean_cost" } else { "" }
        )]),
    }
    let truth: Vec<u32> = codes.iter().map(|&code| positions[code as usize] as u32).collect();
    let scores = model.scores(data.table(), threads)?;
    // They are held twice: for the model's classes, and for all.
    check_memory::<f64>("the predictions for all rows", &[2, truth.len(), all.len()])?;
    let mut probabilities = Array2::zeros((truth.len(), all.len()));
    let of_known = model.probabilities(&scores);
    probabilities.slice_mut(s![.., ..known.len()]).assign(&of_known);
    let predicted = model.classes(&scores);
    let mut metrics = ClassMetrics::new(&truth, &predicted, probabilities.view(), data.weights())?;
    // Only the model's own classes can be ranked. The other rows are negatives for all of them.
    metrics.ranking = RankingMetrics::new(known, &truth, of_known.view(), data.weights(), threads)?;
    Ok((Metrics::Classes(metrics), all))
}

/// The name and value of each metric that is defined for the rows.
pub fn named_metrics(metrics: &Metrics) -> Vec<[String; 2]> {
    let for_class =
        |of: &RankingMetrics| of.positive_class.as_ref().map(|label| format!(" for {label}"));
    let named: Vec<(String, _)> = match metrics {
        Metrics::Classes(of) => vec![
            ("accuracy".into(), Some(of.accuracy)),
            ("balanced_accuracy".into(), Some(of.balanced_accuracy)),
            ("log_loss".into(), Some(of.log_loss)),
            ("mean_cost".into(), of.mean_cost),
            ("roc_auc".into(), of.ranking.roc_auc),
            (
                format!("average_precision{}", for_class(&of.ranking).unwrap_or_default()),
                of.ranking.average_precision,
            ),
            ("ks".into(), of.ranking.ks),
        ],
        Metrics::Values(of) => {
            vec![
                ("r2".into(), Some(of.r2)),
                ("rmse".into(), Some(of.rmse)),
                ("mae".into(), Some(of.mae)),
                ("pinball_loss".into(), of.pinball_loss),
                ("coverage".into(), of.coverage),
                ("deviance".into(), of.deviance),
            ]
        }
    };
    named.into_iter().filter_map(|(name, value)| Some([name, format_number(value?)])).collect()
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
