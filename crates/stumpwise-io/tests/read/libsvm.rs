//! LibSVM files.

use crate::*;

fn model(features: usize, first_index: Option<u32>) -> Schema {
    let reading = stumpwise::Reading { first_index, ..Default::default() };
    Schema { kinds: vec![Kind::Number; features], reading, ..Schema::default() }
}

#[test]
fn rows_stay_sparse() {
    let loaded = read("# made by hand\n-1\n+1 qid:3 3:2.5 1:1 # why\r\n\n-1\t2:nan\n");
    assert_eq!(columns(loaded.data.table()), ["0 1 0", "0 0 _", "0 2.5 0"]);
    assert_eq!(targets(&loaded), "Int(-1) Int(1) Int(-1)");
    let stored = Column::Sparse { rows: vec![1].into(), values: vec![1.0].into() };
    assert_eq!(loaded.data.table().columns()[0], stored);
}

#[test]
fn the_first_index_is_found_in_training_and_then_remembered() {
    assert_eq!(read("1 2:1\n").reading.first_index, Some(1));
    let from_zero = read("1 1:5\n0 0:7\n");
    assert_eq!(
        (from_zero.reading.first_index, columns(from_zero.data.table())),
        (Some(0), strings(&["0 7", "5 0"]))
    );
    let stream =
        |text, first| Setup::default().stream(text, &model(2, first)).map(|mut all| all.remove(0));
    assert_eq!(columns(&stream("1:5 9:1\n", Some(0)).unwrap().table), ["0", "5"]);
    assert_eq!(columns(&stream("1 1:5\n", Some(1)).unwrap().table), ["5", "0"]);
    assert_mentions(
        &stream("1 0:5\n", Some(1)).unwrap_err().to_string(),
        &["line 1", "--first-index 0"],
    );
    assert_eq!(columns(&stream("1 0:5\n", None).unwrap().table), ["5", "0"]);
    assert_mentions(&stream("1 1:5\n", None).unwrap().warnings[0], &["--first-index 0"]);
}

#[test]
fn faults_name_the_line() {
    for (line, cause) in [
        ("1 2:x", "\"2:x\" is not index:value"),
        ("1 2:1 2:3", "repeated"),
        ("1 2:", "index:value"),
        ("2:1", "missing"),
        ("1,2 2:1", "several labels"),
    ] {
        assert_mentions(&refusal(format!("0 1:1\n\n{line}\n")), &["data, line 3", cause]);
    }
}

#[test]
fn times_of_day_do_not_make_a_table_libsvm() {
    let setup = Setup::with(|setup| setup.roles.target = Some("0".into()));
    let loaded = setup.read("1,1970-01-01 00:01\n0,1970-01-01 00:02\n").unwrap();
    assert_eq!(columns(loaded.data.table()), ["@60 @120"]);
}

#[test]
fn a_weight_after_the_label_is_never_a_feature() {
    let classifier = Schema { classes: Some(vec![1.into(), 2.into()]), ..model(3, Some(1)) };
    let stream =
        |setup: &Setup, text| setup.stream(text, &classifier).map(|all| columns(&all[0].table));
    for weighted in [
        "1:0.5 1:7 3:8\n2:2 3:9\n",
        "-1:0.5 1:7 3:8\n1:2 3:9\n",
        "0:0.5 1:7 3:8\n2:2 qid:1 3:9\n",
        "2:0.5 1:7 3:8\n1:2 3:9\n",
    ] {
        assert_eq!(stream(&Setup::default(), weighted).unwrap(), ["7 0", "0 0", "8 9"]);
        let loaded = read(weighted);
        assert_eq!(loaded.data.weights(), Some(&[0.5, 2.0][..]));
        assert_eq!(columns(loaded.data.table())[0], "7 0");
    }
    assert_eq!(stream(&Setup::default(), "1:5 3:8\n3:9\n").unwrap(), ["5 0", "0 0", "8 9"]);

    let given = |answer| Setup::with(|setup| setup.options.label_weights = Some(answer));
    for ambiguous in ["1:5 3:8\n2:6 3:9\n", "1:5 3:8\n2 3:9\n", "0:5 3:8\n0:6 3:9\n"] {
        let message = stream(&Setup::default(), ambiguous).unwrap_err().to_string();
        assert_mentions(&message, &["line 1", "--label-weights"]);
        assert_mentions(&refusal(ambiguous), &["line 1", "--label-weights"]);
        assert_eq!(stream(&given(true), ambiguous).unwrap(), ["0 0", "0 0", "8 9"]);
    }
    assert_eq!(stream(&given(false), "1:5 3:8\n2:6 3:9\n").unwrap(), ["5 0", "0 6", "8 9"]);
    assert_mentions(&refusal("1:1 1:7\n2:-1 1:7\n"), &["line 2", "weight"]);
}
