//! Tables that are stored as a folder of parts.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int8Array, NullArray, RecordBatch, StringArray};
use tempfile::TempDir;

use crate::arrow::{batch, parquet};
use crate::*;

fn folder(files: &[(&str, Vec<u8>)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

fn integer(value: i8) -> ArrayRef {
    Arc::new(Int8Array::from(vec![value]))
}

/// A part of one row.
fn part(x: ArrayRef) -> Vec<u8> {
    let columns = [("x", x, true), ("label", integer(0), false)];
    parquet(&RecordBatch::try_from_iter_with_nullable(columns).unwrap())
}

fn read_folder(folder: &TempDir) -> Result<Loaded> {
    let Setup { options, roles, training, threads } = Setup::default();
    read_training(Input::open(folder)?, &options, &roles, &training, threads)
}

/// The cells of each feature, read for prediction.
fn stream_folder(folder: &TempDir, model: &Schema) -> Vec<Vec<String>> {
    let (options, roles) = Default::default();
    let batches =
        Batches::open(Input::open(folder).unwrap(), &options, &roles, model, Threads::ONE);
    batches.unwrap().map(|batch| columns(&batch.unwrap().table)).collect()
}

#[test]
fn parts_are_read_in_the_order_of_their_numbers_whatever_their_types() {
    let reversed = parquet(&batch(vec![("label", integer(1)), ("x", integer(10))]));
    let folder = folder(&[
        (
            "part.0.parquet",
            parquet(&batch(vec![("x", integer(0)), ("label", integer(0))]).slice(0, 0)),
        ),
        ("part.1.parquet", part(Arc::new(NullArray::new(1)))),
        ("part.10.parquet", reversed),
        ("part.2", part(Arc::new(Float64Array::from(vec![2.5])))),
        ("_SUCCESS", Vec::new()),
        ("_temporary/part.3.parquet", part(integer(3))),
        (".part.2.crc", b"crc".to_vec()),
    ]);
    let loaded = read_folder(&folder).unwrap();
    assert_eq!(columns(loaded.data.table()), ["_ 2.5 10"]);
    assert_eq!(targets(&loaded), "Int(0) Int(0) Int(1)");
    assert_eq!(loaded.description, "Parquet, 4 parts");
    assert_eq!(stream_folder(&folder, &schema_of(&loaded)), [["_"], ["2.5"], ["10"]]);
}

#[test]
fn hive_partitions_are_columns() {
    let part = |x| parquet(&batch(vec![("x", integer(x))]));
    let folder = folder(&[
        ("label=no/year=2023/day=1970-01-02/city=S%C3%A3o%20Paulo/0.parquet", part(1)),
        ("label=yes/year=__HIVE_DEFAULT_PARTITION__/day=1970-01-03/city=Bern/0.parquet", part(2)),
    ]);
    let loaded = read_folder(&folder).unwrap();
    let csv = "x,label,year,day,city\n1,no,2023,1970-01-02,São Paulo\n2,yes,,1970-01-03,Bern\n";
    assert_eq!(content(&loaded), content(&read(csv)));
    assert_eq!(stream_folder(&folder, &schema(&[("year", Kind::Number)])), [["2023"], ["_"]]);
}

#[test]
fn no_part_or_column_is_left_out_in_silence() {
    let good = || ("a.parquet", part(integer(1)));
    let refusal = |other| read_folder(&folder(&[good(), other])).unwrap_err().to_string();
    let wider = batch(vec![("x", integer(1)), ("label", integer(0)), ("z", integer(0))]);
    for (other, parts) in [
        (("b.csv", b"x,label\n1,0\n".to_vec()), ["\"b.csv\"", "only Parquet"]),
        (("b.parquet", good().1[..30].to_vec()), ["\"b.parquet\"", "cut off"]),
        (("b.parquet", Vec::new()), ["\"b.parquet\"", "cut off"]),
        (("b.parquet", parquet(&wider)), ["\"b.parquet\"", "\"z\""]),
        (("b.parquet", parquet(&batch(vec![("x", integer(1))]))), ["\"b.parquet\"", "\"label\""]),
        (("k=1/b.parquet", good().1), ["b.parquet\"", "\"k\""]),
        (("b.parquet", part(Arc::new(StringArray::from(vec!["a"])))), ["column \"x\"", "types"]),
        (("_delta_log/0.json", Vec::new()), ["Delta Lake", "deleted rows"]),
    ] {
        assert_mentions(&refusal(other), &parts);
    }
    assert_mentions(&read_folder(&folder(&[])).unwrap_err().to_string(), &["no Parquet"]);
}

#[cfg(unix)]
#[test]
fn a_loop_of_links_is_refused() {
    let folder = folder(&[("a.parquet", part(integer(1)))]);
    std::os::unix::fs::symlink(".", folder.path().join("again")).unwrap();
    assert_mentions(&read_folder(&folder).unwrap_err().to_string(), &["\"again\"", "read already"]);
}
