//! Files that cannot be read, and what is said about them.

use std::io::Read;

use stumpwise::{Task, limits};
use stumpwise_io::MAX_LINE_BYTES;

use crate::*;

#[test]
fn ragged_rows() {
    let short = refusal("a,b,label\n1,2,x\n\n3,y\n4,5,x\n");
    assert_mentions(&short, &["data, line 4, column \"label\"", "2 cells", "3 columns"]);
    let long = refusal("a,b,label\n1,2,x\n3,4,5,y\n4,5,x\n");
    assert_mentions(&long, &["data, line 3, column \"label\"", "4 cells"]);
    assert_mentions(&refusal("a,b,label\n1,x\n3,4,y\n4,5,x\n"), &["line 2", "2 cells"]);
    assert_mentions(&refusal("a,label\n1,2,x\n3,4,y\n"), &["line 2", "3 cells"]);
}

#[test]
fn lines_are_counted_through_titles_quotes_and_blocks() {
    let rows = "\"two\r\nlines\",x\r\n\r\n".repeat(50_000);
    assert_mentions(&refusal(format!("Title\r\na,label\r\n{rows}1,2,3\r\n")), &["line 150003,"]);
    let unlabelled = format!("a,label\r\n{rows}b,\r\n{rows}");
    assert_mentions(&refusal(unlabelled), &["line 150002, column \"label\"", "missing"]);
}

#[test]
fn repeated_names() {
    let message = refusal("Title\na,b,a,label\n1,2,3,x\n");
    assert_mentions(&message, &["data, line 2, column \"a\"", "repeated", "0 and 2"]);
}

#[test]
fn empty_and_cut_off_files() {
    assert_eq!(refusal(""), "data: the file is empty");
    assert_eq!(refusal("\n \n"), "data: the file is empty");
    assert_eq!(refusal("a,label\n"), "data: the file has no rows of data");
    assert_mentions(&refusal("a,b,label\n1,2,x\n3,4"), &["line 3, column \"label\"", "cut off"]);
    assert_mentions(&refusal("a,label\n1,x\n2,\"y"), &["line 3, column \"label\"", "never closed"]);
    let in_a_label = "a,label\n1,yes\n2,no\n3,yes\n4,no\n5,no\n6,ye";
    assert_mentions(&refusal(in_a_label), &["line 7, column \"label\"", "cut off"]);
    assert_eq!(read(format!("{in_a_label}\n")).data.table().rows(), 6);
}

#[test]
fn a_stray_quote_never_swallows_rows() {
    let message = refusal("size,label\n\"5 nail,x\n6 nail,y\n\"7 nail,x\n8 nail,y\n");
    assert_mentions(&message, &["line 2, column \"size\"", "--no-quote"]);
    let inches = read("size,label\n5\" nail,x\n\"Big\" one,y\n'tis,x\n");
    assert_eq!(columns(inches.data.table()), ["'5\" nail' '\"Big\" one' ''tis'"]);
}

#[test]
fn bad_targets_and_weights() {
    assert_mentions(&refusal("a,label\n1,x\n2,NA\n"), &["line 3, column \"label\"", "missing"]);
    let regression = Setup::with(|setup| setup.training.task = Some(Task::Regression));
    assert_mentions(&regression.refusal("a,label\n1,2\n2,inf\n"), &["line 3", "infinite"]);
    assert_mentions(&regression.refusal("a,label\n1,x\n"), &["line 2", "\"x\" is not a number"]);
    let weighted = Setup::with(|setup| setup.roles.weight = Some("w".into()));
    for weight in ["-1", "", "heavy"] {
        let message = weighted.refusal(format!("a,w,label\n1,1,x\n2,{weight},y\n"));
        assert_mentions(&message, &["line 3, column \"w\""]);
    }
    let untargeted = Setup::with(|setup| setup.roles.target = None).read("a,b\n1,2\n").unwrap_err();
    assert!(untargeted.is_usage && untargeted.problem.contains("--target"));
    assert_mentions(&refusal("label\nx\n"), &["feature"]);
}

#[test]
fn a_row_of_totals_is_never_trained_on() {
    let rows: String = (1..=20).map(|row| format!("shop {row},{row}.5\n")).collect();
    assert_mentions(&refusal(format!("name,label\n{rows}Total,220\n")), &["line 22", "total"]);
    assert_eq!(read(format!("name,label\n{rows}big shop,250\n")).data.table().rows(), 21);
    assert_eq!(read("day,label\n1,0.5\n2,0.5\n3,1\n4,2\n5,4\n").data.table().rows(), 5);
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_mentions(&refusal(b"\xd0\xcf\x11\xe0\xa1\xb1"), &[".xls workbook", ".xlsx"]);
    assert_mentions(&refusal("{\"a\": 1, \"label\": 2}\n"), &["JSON"]);
}

#[test]
fn bytes_of_another_encoding_late_in_a_stream_name_the_flag() {
    let bytes = [&b"a\n"[..], &b"plain\n".repeat(400_000), b"Z\xfcrich\n"].concat();
    let model = schema(&[("a", Kind::Categories(strings(&["Zürich", "plain"])))]);
    let message = Setup::default().stream(&bytes, &model).unwrap_err().to_string();
    assert_mentions(&message, &["line 400002", "--encoding"]);
}

#[test]
fn limits_are_named() {
    let labels: String = (0..=limits::CLASSES).map(|class| format!("1,c{class}\n")).collect();
    assert_mentions(&refusal(format!("a,label\n{labels}")), &["classes", "limit of 10000"]);
    assert_mentions(&refusal("1 10000001:1\n"), &["line 1", "columns", "limit of 10000000"]);
    let Setup { options, roles, training, threads } = Setup::default();
    let endless = b"a,label\n1,x\n\""
        .chain(std::io::repeat(b'\n').take(1 << 20))
        .chain(std::io::repeat(b'a'));
    let error =
        read_training(Input::from_reader("data", endless), &options, &roles, &training, threads);
    assert_mentions(
        &error.unwrap_err().to_string(),
        &["line 3", &format!("limit of {MAX_LINE_BYTES}")],
    );
}

#[test]
fn rows_without_a_target_are_refused_or_left_out_on_request() {
    let file = "size,label,w\n1,a,1\n2,,1\n3,NA,1\n4,b,1\n";
    assert_mentions(&refusal(file), &["line 3", "--drop-unlabelled"]);
    let lenient = Setup::with(|setup| {
        (setup.roles.drop_unlabelled, setup.roles.weight) = (true, Some("w".into()));
    });
    let loaded = lenient.read(file).unwrap();
    assert_eq!(columns(loaded.data.table()), ["1 4"]);
    assert_eq!(loaded.position_in_file(1), 3);
    assert_eq!(loaded.warnings, ["left out 2 rows with no target"]);
    assert_mentions(&lenient.refusal(format!("{file}5,a,-1\n")), &["line 6"]);
    assert_mentions(&lenient.refusal("size,label,w\n1,,1\n2,,1\n"), &["no row has a target"]);
}
