use serde_json::json;

use crate::*;

const TRAIN: &str = "train pets.csv --target pet --drop tag";

#[test]
fn it_says_what_it_read_and_what_it_saved() {
    let run = Folder::new().succeed(&format!("{TRAIN} --algorithm SAMME -o model.json"));
    let read = "Read 300 rows (CSV) with 3 features: 2 numeric, 1 categorical; left out tag.\n\
                Task: classification of \"pet\" into 2 classes: cat, dog.\n";
    assert_eq!(run.err, read);
    assert!(
        run.out.starts_with("Saved 50 rounds of SAMME to model.json: all rounds were fitted.\n")
    );
}

#[test]
fn the_model_is_the_same_however_the_table_comes() {
    let folder = Folder::new();
    let clean = folder.succeed(&format!("{TRAIN} -o -")).out;
    assert!(stumpwise::Model::from_json(clean.as_bytes()).unwrap().trees().len() > 1);
    assert_eq!(folder.succeed(&format!("{TRAIN} -o - --n-jobs 1")).out, clean);
    let saved = pets(300).replace(',', ";").replace('.', ",").replace('\n', ";\r\n");
    let piped =
        folder.pipe("train - --target PET --keep 1,2,3 -o -", &format!("\u{feff}Pets\r\n{saved}"));
    assert_eq!(piped.out, clean, "{}", piped.err);
}

#[test]
fn it_says_which_task_it_chose() {
    let folder = Folder::new();
    let chosen = folder.succeed("train pets.csv --target kilos -o model.json").err;
    assert_mentions(&chosen, &["Task: regression of \"kilos\" (--task classification overrides)"]);
    folder.write("stars.csv", "x,stars\n1,1\n2,1\n3,2\n4,2\n5,3\n6,3\n");
    let task = |flags| {
        folder.json(&format!("train stars.csv --target stars -o model.json {flags}"))["task"].take()
    };
    assert_eq!(task(""), "classification");
    assert_eq!(task("--task regression"), "regression");
    assert_eq!(task("--algorithm R2"), "regression");
}

#[test]
fn every_algorithm_trains_and_evaluates() {
    let folder = Folder::new();
    for algorithm in ["SAMME", "SAMME.R", "real", "gentle", "gradient", "gbm", "logit"] {
        let fit =
            folder.json(&format!("{TRAIN} --algorithm {algorithm} --max-depth 3 -o model.json"));
        assert_eq!(fit["algorithm"], algorithm);
        assert!(folder.json("evaluate model.json pets.csv")["accuracy"].as_f64() > Some(0.95));
    }
    for algorithm in ["R2", "gradient", "gbm"] {
        folder.succeed(&format!(
            "train pets.csv --target kilos --algorithm {algorithm} -o model.json"
        ));
        assert!(folder.json("evaluate model.json pets.csv")["r2"].as_f64() > Some(0.2));
    }
}

#[test]
fn a_row_of_weight_zero_is_absent() {
    let folder = Folder::new();
    folder.write("weighted.csv", "x,w,y\n1,1,a\n2,1,a\n3,1,b\n4,1,b\n1,0,b\n1,0,b\n1,0,b\n");
    folder.succeed("train weighted.csv --target y --weight w -o model.json");
    assert_eq!(folder.pipe("predict model.json -", "x\n1\n4\n").out, "prediction\na\nb\n");
    assert_eq!(folder.json("evaluate model.json weighted.csv --weight w")["accuracy"], 1.0);
}

#[test]
fn a_validation_file_drives_early_stopping() {
    let folder = Folder::new();
    let swapped = pets(60).replace("dog", "?").replace("cat", "dog").replace('?', "cat");
    folder.write("swapped.csv", &swapped);
    let line = format!("{TRAIN} --early-stopping --n-iter-no-change 3 -o model.json --validation");
    let fit = folder.json(&format!("{line} swapped.csv"));
    assert_eq!(fit["stop_reason"], "early_stopping");
    assert_eq!(
        fit["validation"]["accuracy"],
        folder.json("evaluate model.json swapped.csv")["accuracy"]
    );
    folder.write("fish.csv", &(pets(5) + "9,1,1,purr,fish\n"));
    folder.fail(&format!("{line} fish.csv"), 1, &["fish.csv, line 7", "\"fish\""]);
}

#[test]
fn a_warm_start_inherits_parameters_and_equals_one_longer_fit() {
    let folder = Folder::new();
    folder.succeed(&format!("{TRAIN} --learning-rate 0.5 --n-estimators 10 -o model.json"));
    folder.succeed("train pets.csv --warm-start model.json --n-estimators 25 -o model.json");
    let at_once = folder.succeed(&format!("{TRAIN} --learning-rate 0.5 --n-estimators 25 -o -"));
    assert_eq!(folder.read("model.json"), at_once.out);
}

#[test]
fn libsvm_needs_no_target() {
    let folder = Folder::new();
    folder.write("words.svm", "-1 0:1\n-1 0:2\n+1 1:1\n+1 0:1 1:3\n");
    assert_eq!(folder.json("train words.svm -o model.json")["classes"], json!([-1, 1]));
    // Nothing in these lines shows that the indexes start at 0.
    assert_eq!(folder.pipe("predict model.json -", "0 1:2\n0 2:2\n").out, "prediction\n1\n-1\n");
}

#[test]
fn verbose_prints_each_round() {
    let err =
        Folder::new().succeed(&format!("{TRAIN} --n-estimators 3 --verbose -o model.json")).err;
    let rounds: Vec<_> =
        err.lines().filter_map(|line| line.split_once(": error")).map(|parts| parts.0).collect();
    assert_eq!(rounds, ["round 1", "round 2", "round 3"]);
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_model_file() {
    let folder = Folder::new();
    folder.write("model.json", "kept");
    folder.write("stray.csv", &pets(300).replace("014,18.5", "014,heavy"));
    for (arguments, status, parts) in [
        ("pets.csv", 2, &["--target", "\"pet\""][..]),
        ("pets.csv --target pet --learning-rate 0", 2, &["learning_rate"]),
        ("pets.csv --target pet --tol 0.1", 2, &["tol", "early_stopping"]),
        ("pets.csv --target pet --device tpu", 2, &["tpu"]),
        ("- --target pet --validation -", 2, &["standard input"]),
        ("pets.csv --target kind", 1, &["pets.csv", "\"kind\""]),
        ("absent.csv --target pet", 1, &["absent.csv"]),
        ("stray.csv --target pet", 1, &["stray.csv, line 16, column \"kilos\"", "\"heavy\""]),
    ] {
        folder.fail(&format!("train {arguments} -o model.json"), status, parts);
        assert_eq!(folder.read("model.json"), "kept");
    }
    folder.fail(&format!("{TRAIN} -o no/folder.json"), 1, &["no/folder.json"]);
    folder.fail(&format!("{TRAIN} -o ./pets.csv"), 2, &["overwritten"]);
    assert_eq!(folder.read("pets.csv"), pets(300));
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 3);
}

#[test]
fn a_killed_run_leaves_the_model_file() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};
    let folder = Folder::new();
    folder.write("model.json", "kept");
    let line =
        format!("{TRAIN} --n-estimators 1000000 --learning-rate 0.001 --verbose -o model.json");
    let mut command = Command::new(env!("CARGO_BIN_EXE_stumpwise"));
    let mut child = command
        .current_dir(&folder.0)
        .args(line.split(' '))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("round 1:")));
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
    assert_eq!(folder.read("model.json"), "kept");
}

#[test]
fn whole_groups_or_the_latest_rows_are_held_out() {
    let folder = Folder::new();
    // The first 270 rows are two shops, and the last 30 are a third.
    let shop = |row: usize| ["north", "south", "west"][row / 135];
    let rows = (0..300).map(|row| format!("{},{},{}\n", shop(row), row % 10, row % 10 < 4));
    folder.write("sales.csv", &rows.fold("shop,size,sold\n".to_owned(), |text, row| text + &row));
    let rows_trained_on = |flags: &str| {
        let line = format!("train sales.csv --target sold --early-stopping -o m.json {flags}");
        folder.succeed(&line);
        let model = stumpwise::Model::from_json(folder.read("m.json").as_bytes()).unwrap();
        model.trees()[0].leaves().map(|leaf| leaf.rows).sum::<u64>()
    };
    assert_eq!(rows_trained_on("--validation-fraction 0.2"), 240);
    assert!([165, 270].contains(&rows_trained_on("--validation-fraction 0.2 --group shop")));
    assert_eq!(rows_trained_on("--validation-fraction 0.2 --group shop --time-ordered"), 270);
    let line = "train pets.csv --target pet --drop tag -o model.json";
    folder.succeed(line);
    folder.fail(&format!("{line} --warm-start model.json --group owner"), 1, &["owner"]);
}

#[test]
fn the_summary_counts_a_label_in_two_unicode_forms_once() {
    let folder = Folder::new();
    folder.write("drinks.csv", "x,y\n1,caf\u{e9}\n2,cafe\u{301}\n3,tea\n");
    let run = folder.succeed("train drinks.csv --target y -o model.json");
    assert_mentions(&run.err, &["into 2 classes: caf\u{e9}, tea."]);
}
