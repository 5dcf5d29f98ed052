//! How `train` chooses its settings, and what it says of the model.

use crate::*;

const TRAIN: &str = "train pets.csv --target pet --drop tag -o model.json";

/// A table with the columns `a`, `b` and `y`, which is a function of the row's number and those.
fn table(rows: usize, target: impl Fn(usize, usize, usize) -> usize) -> String {
    let row =
        |row: usize| format!("{},{},{}\n", row % 5, row / 5 % 5, target(row, row % 5, row / 5 % 5));
    format!("a,b,y\n{}", (0..rows).map(row).collect::<String>())
}

#[test]
fn only_flags_that_settle_the_fit_rule_out_the_search() {
    let folder = Folder::new();
    let searches = |flags: &str| folder.json(&format!("{TRAIN} {flags}"))["members"].is_array();
    for flags in [
        "--algorithm real",
        "--algorithm gradient --loss log_loss",
        "--n-estimators 50",
        "--learning-rate 1",
        "--early-stopping",
        "--max-depth 1",
        "--max-leaf-nodes 4",
        "--min-samples-leaf 3",
    ] {
        assert!(!searches(flags), "{flags}");
    }
    for flags in [
        "",
        "--class-weight balanced",
        "--scoring roc_auc",
        "--monotonic-cst kilos=1,sound=hiss<purr<bark",
        "--calibration sklearn",
        "--weight-bounds 0,9",
        "--time-ordered",
        "--random-state 3",
    ] {
        assert!(searches(flags), "{flags}");
    }
    assert_eq!(folder.json("inspect model.json")["params"]["random_state"], 3);
}

#[test]
fn a_weak_fit_says_what_to_run_and_that_mends_it() {
    let folder = Folder::new();
    folder.write("sums.csv", &table(500, |_, a, b| (a + b) % 5));
    let train = "train sums.csv --target y -o model.json";
    let weak = folder.succeed(&format!("{train} --algorithm SAMME --max-depth 1")).out;
    assert_mentions(&weak, &["That is weak", "without --algorithm, --max-depth,"]);
    let good = folder.succeed(train).out;
    assert_mentions(&good, &["500 rows held out in the search", "right 100", "is right 20"]);
    assert!(!good.contains("That is"), "{good}");
}

#[test]
fn a_search_that_finds_nothing_says_so() {
    let folder = Folder::new();
    folder.write("noise.csv", &table(500, |row, _, _| row / 25 % 2));
    let said = folder.succeed("train noise.csv --target y -o model.json").out;
    assert_mentions(&said, &["no better than guessing", "--report"]);
}

#[test]
fn the_figures_are_those_of_evaluate_on_the_rows_that_are_named() {
    let folder = Folder::new();
    folder.write("more.csv", &pets(70));
    let cats = |rows: usize| pets(rows).matches("cat").count() as f64 / rows as f64;
    for (flags, table, rows, words) in [
        ("--n-estimators 2", "pets.csv", 300, "its own 300 training rows"),
        ("--n-estimators 2 --validation more.csv", "more.csv", 70, "the 70 validation rows"),
        ("--validation more.csv", "more.csv", 70, "the 70 validation rows"),
    ] {
        assert_mentions(&folder.succeed(&format!("{TRAIN} {flags}")).out, &[words]);
        let quality = &folder.json(&format!("{TRAIN} {flags}"))["quality"];
        let metrics = folder.json(&format!("evaluate model.json {table}"));
        let entropy = -[cats(rows), 1.0 - cats(rows)].map(|own| own * own.ln()).iter().sum::<f64>();
        for (found, expected) in [
            (&quality["accuracy"]["model"], metrics["accuracy"].as_f64().unwrap()),
            (&quality["loss"]["model"], metrics["log_loss"].as_f64().unwrap()),
            (&quality["accuracy"]["guessing"], cats(rows)),
            (&quality["loss"]["guessing"], entropy),
        ] {
            assert!((found.as_f64().unwrap() - expected).abs() < 1e-9, "{flags}: {quality}");
        }
    }
    let stopped = folder.succeed(&format!("{TRAIN} --early-stopping")).out;
    assert_mentions(&stopped, &["the 30 rows that early stopping held out"]);
}

#[test]
fn a_regressor_is_judged_by_its_own_loss() {
    let folder = Folder::new();
    let train = "train pets.csv --target kilos --drop tag -o model.json";
    let quality = &folder.json(&format!("{train} --max-depth 2"))["quality"];
    let metrics = folder.json("evaluate model.json pets.csv");
    let [model, guessing] = ["model", "guessing"].map(|key| quality["loss"][key].as_f64().unwrap());
    assert!((model - metrics["rmse"].as_f64().unwrap()).abs() < 1e-9);
    assert!((1.0 - (model / guessing).powi(2) - metrics["r2"].as_f64().unwrap()).abs() < 1e-9);
    let said = folder.succeed(&format!("{train} --algorithm gbm --loss poisson")).out;
    assert_mentions(&said, &["deviance is"]);
}

#[test]
fn the_members_of_an_average_are_listed() {
    let folder = Folder::new();
    let train = "train pets.csv --target kilos --drop tag -o model.json";
    let members = folder.json(train)["members"].as_array().unwrap().len();
    assert!(members > 1);
    assert_eq!(folder.succeed(train).out.matches("--n-estimators").count(), members);
    assert_eq!(folder.succeed("inspect model.json").out.matches("Member:").count(), members);
}

#[test]
fn max_time_keeps_the_best_so_far() {
    let folder = Folder::new();
    let said = folder.succeed(&format!("{TRAIN} --max-time 1e-9")).out;
    assert_mentions(&said, &["The time ran out", "60 rows"]);
    assert_eq!(folder.json("tune pets.csv --target pet --max-time 1e-9")["ran_out_of_time"], true);
    folder.fail(&format!("{TRAIN} --max-time 0"), 2, &["max_time", "above 0"]);
    folder.fail(&format!("{TRAIN} --max-time 5 --max-depth 2"), 2, &["--max-time", "--max-depth"]);
}

#[test]
fn a_tiny_table_gets_the_defaults() {
    let folder = Folder::new();
    folder.write("pets.csv", &pets(19));
    let run = folder.succeed(TRAIN);
    assert_mentions(&run.err, &["Too few rows"]);
    assert_mentions(&run.out, &["of SAMME", "19 training rows"]);
}

#[test]
fn counts_are_not_taken_for_classes_without_a_word() {
    let folder = Folder::new();
    folder.write(
        "visits.csv",
        &table(300, |row, a, _| [0, 0, 1, 1, 2][a] + usize::from(row % 50 == 4)),
    );
    folder.write("digits.csv", &table(300, |_, a, _| a));
    let said = |line: &str| folder.succeed(&format!("train {line} --target y -o model.json")).err;
    assert_mentions(&said("visits.csv"), &["looks like counts, from 0 to 3", "--task regression"]);
    for line in ["visits.csv --task classification", "digits.csv"] {
        assert!(!said(line).contains("counts"), "{line}");
    }
    assert_mentions(&said("digits.csv"), &["--task regression overrides"]);
    assert_mentions(&said("visits.csv --algorithm gbm --loss poisson"), &["Task: regression"]);
}
