//! `stumpwise tune`.

use serde_json::json;

use crate::{Folder, assert_mentions};

const TUNE: &str = "tune pets.csv --target pet --id tag";

#[test]
fn the_default_search_saves_a_model_and_lists_flags_that_train_takes() {
    let folder = Folder::new();
    let run = folder.succeed(&format!("{TUNE} -o model.json --report report.html"));
    assert_mentions(&folder.read("report.html"), &["Predicting pet", "300 training rows"]);
    assert_mentions(&run.out, &["neg_log_loss", "5 folds", "Saved it to model.json"]);
    assert!(folder.json("evaluate model.json pets.csv")["accuracy"].as_f64().unwrap() > 0.97);

    let flags = run.out.lines().nth(1).unwrap().rsplit("  ").next().unwrap();
    folder.succeed(&format!("train pets.csv --target pet --id tag -o again.json {flags}"));
    let again = folder.json("inspect again.json");
    for (name, value) in folder.json(TUNE)["best_params"].as_object().unwrap() {
        assert_eq!(&again["params"][name], value, "{name}");
    }
}

#[test]
fn a_grid_is_tried_in_every_combination() {
    let grid = "--grid max-depth=1,3 --grid algorithm=SAMME,real --grid n_estimators=2,9 \
                --grid weight_bounds=[0,20]";
    let found = Folder::new().json(&format!("{TUNE} {grid} --cv 3 --scoring accuracy"));
    let results = found["results"].as_array().unwrap();
    let second =
        json!({"max_depth": 1, "algorithm": "SAMME", "n_estimators": 9, "weight_bounds": [0, 20]});
    assert_eq!((results.len(), &results[1]["params"]), (8, &second));
    assert_eq!(results[1]["fold_scores"].as_array().unwrap().len(), 3);
    let scores = results.iter().map(|result| result["mean_score"].as_f64().unwrap());
    assert_eq!(found["best_score"], scores.fold(0.0, f64::max));
    assert_eq!(found["best_params"]["max_depth"], 3);
}

#[test]
fn flags_hold_for_every_candidate() {
    let folder = Folder::new();
    let flags = "--max-depth 2 --learning-rate 1 --n-estimators 7 --weight-bounds 0,50";
    let found = folder.json(&format!("{TUNE} {flags} -o model.json"));
    for result in found["results"].as_array().unwrap() {
        assert_eq!(result["params"]["n_estimators"], 7);
        assert_ne!(result["params"]["algorithm"], "gradient");
    }
    let params = &folder.json("inspect model.json")["params"];
    assert_eq!((&params["max_depth"], &params["learning_rate"]), (&json!(2), &json!(1.0)));
}

#[test]
fn a_quantity_is_tuned_by_its_error() {
    let found = Folder::new().json("tune pets.csv --target kilos --id tag --grid max_depth=2");
    assert_eq!(found["scoring"], "neg_root_mean_squared_error");
    assert!((-12.0..0.0).contains(&found["best_score"].as_f64().unwrap()));
}

#[test]
fn what_makes_no_sense_is_refused() {
    let folder = Folder::new();
    for (flags, parts) in [
        ("--grid depth=1", &["depth", "unknown"][..]),
        ("--grid max_depth", &["NAME=VALUE"]),
        ("--grid max_depth=", &["max_depth", "no values"]),
        ("--grid max_depth=1,deep", &["max_depth", "deep"]),
        ("--grid max_depth=1 --grid max-depth=2", &["max_depth twice"]),
        ("--grid max_depth=1,2 --max-depth 3", &["max_depth", "one place"]),
        ("--early-stopping", &["early_stopping", "cross-validation"]),
        ("--learning-rate 0", &["learning_rate"]),
        ("--cv 1", &["cv must be at least 2"]),
        ("--scoring r2 --task classification", &["r2", "classification"]),
        ("-o pets.csv", &["overwritten"]),
        ("--report pets.csv", &["overwritten"]),
        ("-o new --report new", &["of its own"]),
        ("-o - --json", &["standard output"]),
    ] {
        folder.fail(&format!("{TUNE} {flags}"), 2, parts);
    }
}
