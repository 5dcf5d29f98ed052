use serde_json::json;

use crate::*;

const NEW: &str = "sound,AGE,note,kilos,tag\nbark,3,\"a, b\",30.5,007\nmoo,,,2.5,NA\n";

#[test]
fn it_writes_ids_then_predictions_then_probabilities() {
    let folder = Folder::with_model();
    assert_eq!(folder.pipe("predict model.json -", NEW).out, "prediction\ndog\ncat\n");
    let run = folder.pipe("predict model.json - --id tag,note --proba -o out.csv", NEW);
    assert_eq!((run.out.as_str(), run.err.as_str()), ("", ""));
    let text = folder.read("out.csv");
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines[0], "tag,note,prediction,cat,dog");
    let shares = lines[1].strip_prefix("007,\"a, b\",dog,").unwrap().split(',');
    let shares: Vec<f64> = shares.map(|share| share.parse().unwrap()).collect();
    assert!(shares[1] > 0.5 && (shares[0] + shares[1] - 1.0).abs() < 1e-12);
    assert!(lines[2].starts_with("NA,,cat,"));

    let lines = folder.pipe("predict model.json - --id tag --proba --json", NEW).out;
    let probabilities = json!({"cat": shares[0], "dog": shares[1]});
    let first = json!({"tag": "007", "prediction": "dog", "probabilities": probabilities});
    assert_eq!(lines.lines().next().unwrap().parse::<Value>().unwrap(), first);
    assert_eq!(folder.pipe("predict model.json -", "sound,age,kilos\n").out, "prediction\n");
}

#[test]
fn many_batches_keep_their_order() {
    let folder = Folder::with_model();
    let (header, rows) = folder
        .read("pets.csv")
        .split_once('\n')
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .unwrap();
    folder.write("many.csv", &format!("{header}\n{}", rows.repeat(400)));
    let once = folder.succeed("predict model.json pets.csv --id tag").out;
    let (header, rows) = once.split_once('\n').unwrap();
    assert!(
        folder.succeed("predict model.json many.csv --id tag").out
            == format!("{header}\n{}", rows.repeat(400))
    );
}

#[test]
fn ids_stay_with_their_rows_when_many_classes_split_a_batch() {
    let folder = Folder::new();
    let rows: String =
        (0..4_000).map(|row| format!("{row},{},c{}\n", row % 2, row % 400)).collect();
    folder.write("wide.csv", &format!("id,x,y\n{rows}"));
    folder.succeed("train wide.csv --target y --id id --n-estimators 1 -o model.json");
    let out = folder.succeed("predict model.json wide.csv --id id").out;
    let expected = (0..4_000).map(|row| format!("{row},c{}", row % 2));
    assert!(out.lines().skip(1).eq(expected));
}

#[test]
fn regression_gives_numbers() {
    let folder = Folder::new();
    folder.write("steps.csv", "x,y\n1,-0.25\n2,-0.25\n3,1e21\n4,1e21\n");
    let flags = "--task regression --algorithm gradient --learning-rate 1";
    folder.succeed(&format!("train steps.csv --target y {flags} -o model.json"));
    let out = folder.pipe("predict model.json -", "x\n4\n").out;
    assert!((out.lines().nth(1).unwrap().parse::<f64>().unwrap() / 1e21 - 1.0).abs() < 1e-6);
    folder.fail("predict model.json steps.csv --proba", 2, &["--proba", "regression"]);
}

#[test]
fn cells_stay_text_in_a_spreadsheet() {
    let folder = Folder::new();
    let labels = ["=1+1", "@me", "-2+3", "-1", "+", "<=50K", "-5%"];
    let rows: String =
        labels.iter().zip(0..).map(|(label, x)| format!("{label},{x},{label}\n")).collect();
    folder.write("odd.csv", &format!("=id,x,y\n{rows}"));
    folder.succeed(
        "train odd.csv --target y --task classification --keep x --max-depth 9 -o model.json",
    );
    let written = ["'=1+1", "'@me", "'-2+3", "-1", "+", "<=50K", "-5%"]
        .map(|cell| format!("{cell},{cell}\n"));
    assert_eq!(
        folder.succeed("predict model.json odd.csv --id 0").out,
        format!("'=id,prediction\n{}", written.concat())
    );
    let out = folder.succeed("predict model.json odd.csv --proba").out;
    assert!(out.starts_with("prediction,+,-1,'-2+3,-5%,<=50K,'=1+1,'@me\n"));
}

#[test]
fn a_late_fault_leaves_the_old_predictions() {
    let folder = Folder::with_model();
    folder.write("out.csv", "kept");
    folder.write("late.csv", &(pets(100_000) + "1,heavy,1,bark,dog\n"));
    folder.fail(
        "predict model.json late.csv -o out.csv",
        1,
        &["late.csv, line 100002", "\"kilos\""],
    );
    assert_eq!(folder.read("out.csv"), "kept");
    folder.fail("predict model.json pets.csv -o model.json", 2, &["overwritten"]);
    folder.fail("predict pets.csv model.json", 1, &["pets.csv: not a valid stumpwise model"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    use std::process::{Command, Stdio};
    let folder = Folder::with_model();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_stumpwise"));
    command.current_dir(&folder.0).args(["predict", "model.json", "pets.csv"]);
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
