//! Times the crate's main calls, for `python -m benchmarks.interfaces`.
//!
//! It takes a file of row-major float32 rows that each end in their label, the number of
//! features, and the parameters as JSON. It prints the seconds of each call as JSON.

use std::hint::black_box;
use std::time::Instant;

use stumpwise::ndarray::{Array2, s};
use stumpwise::{Dataset, Model, Params, Table, Target};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The best time of a second's worth of calls, and the last result.
fn best<T>(call: impl Fn() -> stumpwise::Result<T>) -> Result<(f64, T)> {
    let (begun, mut least) = (Instant::now(), f64::MAX);
    loop {
        let start = Instant::now();
        let result = black_box(call()?);
        least = least.min(start.elapsed().as_secs_f64());
        if begun.elapsed().as_secs() >= 1 {
            return Ok((least, result));
        }
    }
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [path, features, params] = &words[..] else {
        return Err("usage: timing FILE FEATURES PARAMETERS".into());
    };
    let (features, params): (usize, Params) = (features.parse()?, serde_json::from_str(params)?);
    let bytes = std::fs::read(path)?;
    let values: Vec<f32> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    let all = Array2::from_shape_vec((values.len() / (features + 1), features + 1), values)?;
    let rows = all.slice(s![.., ..features]).as_standard_layout().into_owned();

    let (fit, model) = best(|| {
        let labels = Target::from_labels(all.column(features).iter().map(|&label| label as u32));
        stumpwise::fit(Dataset::new(Table::from_f32(rows.view())?, labels)?, &params)
    })?;
    let (predict, _) = best(|| model.predict_proba(&Table::from_f32(rows.view())?))?;
    let (one_row, _) = best(|| model.predict_proba(&Table::from_f32(rows.slice(s![..1, ..]))?))?;
    let saved = format!("{path}.json");
    let (save, ()) = best(|| model.save(&saved))?;
    let (load, _) = best(|| Model::load(&saved))?;
    println!("{}", serde_json::json!([fit, predict, one_row, save, load]));
    Ok(())
}
