//! `stumpwise export`. The Python tests run what it writes.

use stumpwise::Model;
use stumpwise_export::{Dialect, to_c, to_lightgbm, to_sql};
use stumpwise_onnx::{Precision, export};

use crate::Folder;

#[test]
fn each_format_is_written_with_its_flags() {
    let folder = Folder::with_model();
    let model = Model::load(folder.0.path().join("model.json")).unwrap();
    let query = to_sql(&model, "zoo.pets", Dialect::Sqlite, &["key".into()]).unwrap();
    for (flags, file, expected) in [
        ("", "model.onnx", export(&model, Precision::Double).unwrap()),
        ("--format onnx --dtype float32", "model.h", export(&model, Precision::Single).unwrap()),
        ("--table zoo.pets --dialect sqlite --id key", "model.sql", query.into()),
        ("", "model.h", to_c(&model, "stumpwise").unwrap().into()),
        ("--format c --prefix pets", "model.txt", to_c(&model, "pets").unwrap().into()),
        ("--format lightgbm", "model.txt", to_lightgbm(&model).unwrap().into()),
    ] {
        folder.succeed(&format!("export model.json -o {file} {flags}"));
        assert_eq!(std::fs::read(folder.0.path().join(file)).unwrap(), expected, "{flags}");
    }
}

#[test]
fn a_refusal_names_its_cause_and_writes_no_file() {
    let folder = Folder::with_model();
    folder.fail("export model.json --format sql -o out", 2, &["needs --table"]);
    folder.fail("export model.json --table pets -o out", 2, &["--table is only for --format sql"]);
    folder.fail("export model.json --format c --prefix 1a -o out", 2, &["prefix must be"]);
    folder.write("sizes.csv", "size,weight\n1,1.5\n2,2.5\n8,7.5\n9,9.5\n");
    folder.succeed("train sizes.csv --target weight --task regression --algorithm R2 -o r2.json");
    folder.fail("export r2.json --format lightgbm -o out", 1, &["R2 takes a weighted median"]);
    assert!(!folder.0.path().join("out").exists());
}
