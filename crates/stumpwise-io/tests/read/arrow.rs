//! Arrow batches, and Parquet and Feather files.

use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use proptest::prelude::*;
use stumpwise_io::table_from_batches;

use crate::*;

pub fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn table(batches: Vec<RecordBatch>) -> stumpwise::Result<Table<'static>> {
    table_from_batches(&batches[0].schema(), batches.leak(), Threads::default())
}

pub fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn feather(batch: &RecordBatch, compression: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(&batch.slice(0, 1)).unwrap();
    writer.write(&batch.slice(1, batch.num_rows() - 1)).unwrap();
    writer.into_inner().unwrap()
}

pub fn mixed() -> RecordBatch {
    let prices = Decimal128Array::from(vec![Some(1999), None, Some(-7)]);
    let moments =
        TimestampNanosecondArray::from(vec![Some(1_700_000_000_123_000_000), Some(-1_000), None]);
    batch(vec![
        ("count", Arc::new(Int64Array::from(vec![Some(1), None, Some(3)]))),
        ("price", Arc::new(prices.with_precision_and_scale(9, 2).unwrap())),
        ("city", Arc::new(StringArray::from(vec![None, Some("Köln"), Some("Bern")]))),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), Some(false), None]))),
        ("day", Arc::new(Date32Array::from(vec![1, 2, 3]))),
        ("moment", Arc::new(moments.with_timezone("Europe/Paris"))),
        ("label", Arc::new(Int8Array::from(vec![0, 1, 0]))),
    ])
}

const MIXED: &str = "\
count,price,city,flag,day,moment,label
1,19.99,,true,1970-01-02,2023-11-14 23:13:20.123+01:00,0
,,Köln,false,1970-01-03,1970-01-01 00:59:59.999999+01:00,1
3,-0.07,Bern,,1970-01-04,,0
";

#[test]
fn arrow_parquet_and_csv_give_the_same_table() {
    let expected = read(MIXED);
    assert_eq!(content(&read(parquet(&mixed()))), content(&expected));
    for compression in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        assert_eq!(content(&read(feather(&mixed(), compression))), content(&expected));
    }
    let in_pieces = table(vec![mixed().slice(0, 1), mixed().slice(1, 2)]).unwrap();
    assert_eq!(columns(&in_pieces)[..6], columns(expected.data.table()));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, parquet(&mixed())).unwrap();
    let Setup { options, roles, training, threads } = Setup::default();
    let from_disk =
        read_training(Input::open(&file).unwrap(), &options, &roles, &training, threads);
    assert_eq!(content(&from_disk.unwrap()), content(&expected));
}

#[test]
fn the_other_types() {
    let codes = Int8Array::from(vec![Some(1), None]);
    let numbered = DictionaryArray::new(codes, Arc::new(Int64Array::from(vec![0, i64::MAX])));
    let cases: [(ArrayRef, &str); 9] = [
        (Arc::new(UInt64Array::from(vec![Some(7), None])), "7 _"),
        (Arc::new(Float32Array::from(vec![Some(0.5), None])), "0.5 _"),
        (Arc::new(NullArray::new(2)), "_ _"),
        (Arc::new(StringViewArray::from(vec![Some("a"), None])), "'a' _"),
        (Arc::new(LargeStringArray::from(vec![Some("a"), None])), "'a' _"),
        (Arc::new(numbered), "'9223372036854775807' _"),
        (Arc::new(DictionaryArray::<Int8Type>::from_iter([None::<&str>, None])), "_ _"),
        (Arc::new(DurationMillisecondArray::from(vec![Some(1500), None])), "+1.5 _"),
        (Arc::new(Time32SecondArray::from(vec![Some(60), None])), "+60 _"),
    ];
    for (array, expected) in cases {
        assert_eq!(columns(&table(vec![batch(vec![("x", array)])]).unwrap()), [expected]);
    }
}

#[test]
fn each_batch_may_have_its_own_dictionary() {
    let piece = |names: [&str; 2]| {
        batch(vec![("x", Arc::new(DictionaryArray::<Int8Type>::from_iter(names)))])
    };
    assert_eq!(
        columns(&table(vec![piece(["a", "b"]), piece(["c", "a"])]).unwrap()),
        ["'a' 'b' 'c' 'a'"]
    );
}

#[test]
fn a_dictionary_entry_that_no_row_has_is_no_class() {
    let names = Arc::new(StringArray::from(vec!["unused", "a", "b"]));
    let labels = Arc::new(DictionaryArray::new(Int8Array::from(vec![2, 1]), names));
    let file =
        parquet(&batch(vec![("x", Arc::new(Int8Array::from(vec![1, 2]))), ("label", labels)]));
    let Target::Classes { labels, .. } = read(file).data.target().clone() else { panic!() };
    assert_eq!(labels.len(), 2);
}

#[test]
fn float32_is_borrowed_as_it_is() {
    let batches = [batch(vec![("x", Arc::new(Float32Array::from(vec![0.1, 0.2])))])];
    let table = table_from_batches(&batches[0].schema(), &batches, Threads::ONE).unwrap();
    assert!(matches!(&table.columns()[0], Column::F32(values) if values.is_view()));
}

#[test]
fn what_cannot_be_a_feature_is_refused_by_name_unless_it_is_dropped() {
    let lists =
        ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), Some([Some(2)])]);
    let unfit: [ArrayRef; 2] =
        [Arc::new(lists), Arc::new(arrow_array::BinaryArray::from_vec(vec![b"\xff", b"a"]))];
    for array in unfit {
        let numbers = || Arc::new(Int8Array::from(vec![0, 1]));
        let batch = batch(vec![("odd", array), ("x", numbers()), ("label", numbers())]);
        assert_mentions(&table(vec![batch.clone()]).unwrap_err().to_string(), &["column \"odd\""]);
        assert_mentions(&refusal(parquet(&batch)), &["data: column \"odd\""]);
        let dropping = Setup::with(|setup| setup.roles.drop = strings(&["odd"]));
        assert_eq!(columns(dropping.read(parquet(&batch)).unwrap().data.table()), ["0 1"]);
    }
}

#[test]
fn parquet_streams_with_ids_and_names_rows() {
    let setup = Setup::with(|setup| setup.roles.id = strings(&["day", "count"]));
    let model = schema(&[("price", Kind::Number), ("count", Kind::Categories(strings(&["1"])))]);
    let batch = setup.stream(parquet(&mixed()), &model).unwrap().remove(0);
    assert_eq!(columns(&batch.table), ["19.99 _ -0.07", "'1' _ '3'"]);
    assert_eq!(cells(&batch.ids[0], 1), ["'1970-01-02'"]);
    let unlabelled = Setup::with(|setup| setup.roles.target = Some("count".into()));
    assert_mentions(
        &unlabelled.refusal(parquet(&mixed())),
        &["row 2, column \"count\"", "missing"],
    );
}

#[test]
fn parquet_has_the_missing_values_that_are_named() {
    let setup = Setup::with(|setup| setup.options.missing = strings(&["3", "Bern"]));
    let found = columns(setup.read(parquet(&mixed())).unwrap().data.table());
    assert_eq!([&found[0], &found[2]], ["1 _ _", "_ 'Köln' _"]);
}

#[test]
fn ids_are_copied_exactly() {
    let decimals = Decimal64Array::from(vec![Some(100_000_000_000_000_001), None]);
    let cents = Decimal128Array::from(vec![Some(-123_456_789_012_345_678_900), None]);
    let uuids = [Some(*b"\x12\x3e\x45\x67\xe8\x9b\x12\xd3\xa4\x56\x42\x66\x14\x17\x40\x00"), None];
    let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16);
    let cases: [(ArrayRef, &str); 9] = [
        (Arc::new(decimals.with_precision_and_scale(18, 0).unwrap()), "100000000000000001"),
        (Arc::new(cents.with_precision_and_scale(30, 2).unwrap()), "-1234567890123456789.00"),
        (Arc::new(uuids.unwrap()), "123e4567-e89b-12d3-a456-426614174000"),
        (Arc::new(UInt64Array::from(vec![Some(u64::MAX), None])), "18446744073709551615"),
        (Arc::new(Float32Array::from(vec![Some(0.1), None])), "0.1"),
        (Arc::new(BinaryArray::from(vec![Some(&b"\xff\x00"[..]), None])), "ff00"),
        (Arc::new(DictionaryArray::<Int8Type>::from_iter([Some(" a"), None])), " a"),
        (
            Arc::new(TimestampNanosecondArray::from(vec![Some(1_700_000_000_000_000_001), None])),
            "2023-11-14 22:13:20.000000001",
        ),
        (
            Arc::new(DurationNanosecondArray::from(vec![Some(-1_700_000_000_000_000_001), None])),
            "-1700000000.000000001",
        ),
    ];
    let setup = Setup::with(|setup| setup.roles.id = strings(&["id"]));
    for (ids, expected) in cases {
        let batch = batch(vec![("id", ids), ("x", Arc::new(Int8Array::from(vec![1, 2])))]);
        for file in [parquet(&batch), feather(&batch, None)] {
            let batches = setup.stream(file, &schema(&[("x", Kind::Number)])).unwrap();
            let ids = batches.iter().flat_map(|batch| cells(&batch.ids[0], batch.table.rows()));
            assert_eq!(ids.collect::<Vec<_>>(), [&format!("'{expected}'"), "_"]);
        }
    }
}

#[test]
fn a_feather_file_that_unpacks_to_far_too_much_is_refused() {
    let zeros: ArrayRef = Arc::new(Float64Array::from(vec![0.0; 9 << 20]));
    let nulls: ArrayRef = Arc::new(NullArray::new(100 << 20));
    for array in [zeros, nulls] {
        let batch = batch(vec![("x", array.clone()), ("label", array)]);
        assert_mentions(
            &refusal(feather(&batch, Some(CompressionType::ZSTD))),
            &["unpacks", "limit"],
        );
    }
    let mut bytes = feather(&mixed(), None);
    let footer_length = bytes.len() - 10;
    bytes[footer_length..][..4].copy_from_slice(&i32::MAX.to_le_bytes());
    assert_mentions(&refusal(bytes), &["Feather", "past its own end"]);
}

#[test]
fn a_parquet_page_that_claims_gigabytes_is_refused() {
    let mut bytes = parquet(&mixed());
    // After the file's signature and the page's type comes the size that the page unpacks to.
    bytes[7..12].copy_from_slice(&[0xfe, 0xff, 0xff, 0xff, 0x0f]);
    assert_mentions(&refusal(bytes), &["Parquet", "page", "unpacks to more than the limit"]);
}

proptest! {
    #![proptest_config(properties::config(200))]

    #[test]
    fn damaged_feather_is_refused_or_read(at in any::<prop::sample::Index>(), byte: u8) {
        let mut bytes = feather(&mixed(), Some(CompressionType::LZ4_FRAME));
        let at = at.index(bytes.len() - 7) + 7;
        assert_mentions(&refusal(&bytes[..at]), &["Feather", "cut off"]);
        bytes[at] = byte;
        match Setup::default().read(bytes) {
            Ok(loaded) => prop_assert!(loaded.data.table().rows() <= 3),
            Err(error) => prop_assert_eq!(error.file, "data"),
        }
    }

    #[test]
    fn damaged_parquet_is_refused_or_read(at in any::<prop::sample::Index>(), byte: u8) {
        let mut bytes = parquet(&mixed());
        let at = at.index(bytes.len() - 5) + 5;
        assert_mentions(&refusal(&bytes[..at]), &["Parquet", "cut off"]);
        bytes[at] = byte;
        match Setup::default().read(bytes) {
            Ok(loaded) => prop_assert!(loaded.data.table().rows() <= 3),
            Err(error) => prop_assert_eq!(error.file, "data"),
        }
    }
}
