//! Keeps the crate's modules in layers that point one way.

use std::fs;
use std::path::{Path, PathBuf};

/// From the bottom up. A module may use only those on earlier lines.
const LAYERS: &[&[&str]] = &[
    &["bitmask", "random", "words"],
    &["loss"],
    &["params"],
    &["backend"],
    &["plan"],
    &["cpu", "holdout", "temperature"],
    &["prepare"],
    &["tree"],
    &["boost"],
    &["calibration"],
    &["train"],
    &["conformance", "diagnostics"],
    &["tune"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The word after each `crate::` in a file's code. Tests and comments may look anywhere.
fn modules_used(file: &Path) -> Vec<String> {
    let source = fs::read_to_string(file).unwrap();
    if file.to_string_lossy().contains("tests") || source.contains("#![cfg(test)]") {
        return Vec::new();
    }
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines.flat_map(|line| line.split("crate::").skip(1));
    let word = |path: &str| path.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    paths.map(word).collect()
}

#[test]
fn no_module_uses_one_above_or_beside_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = 0;
    for file in files_under(source.clone()) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap();
        let own = Path::new(top).file_stem().unwrap().to_str().unwrap();
        if own == "lib" {
            continue;
        }
        let own_layer = layer_of(own).unwrap_or_else(|| panic!("{own} is in no layer"));
        for used in modules_used(&file).into_iter().filter(|used| used != own) {
            let is_below = layer_of(&used).is_some_and(|layer| layer < own_layer);
            assert!(is_below, "{} uses crate::{used}", file.display());
            imports += 1;
        }
    }
    assert!(imports > 50, "only {imports} imports were found");
}
