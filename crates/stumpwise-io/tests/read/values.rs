//! What cells are taken to mean.

use stumpwise::{CategoricalFeatures, ColumnRef, Task};
use stumpwise_io::DecimalMark;

use crate::*;

fn table_of(cells: &[&str]) -> String {
    cells.iter().fold("x;label\n".into(), |text, cell| format!("{text}{cell};a\n"))
}

fn column_with(setup: &Setup, cells: &[&str]) -> String {
    columns(setup.read(table_of(cells)).unwrap().data.table()).remove(0)
}

fn column(cells: &[&str]) -> String {
    column_with(&Setup::default(), cells)
}

fn labelled(task: Option<Task>, labels: &[&str]) -> Result<Loaded> {
    let text =
        labels.iter().fold("x;label\n".to_owned(), |text, label| format!("{text}1;{label}\n"));
    Setup::with(|setup| setup.training.task = task).read(text)
}

#[test]
fn missing_cells() {
    for word in ["", "NA", "N/A", "NaN", "null", "?", "#N/A"] {
        assert_eq!(column(&["1", word, "2"]), "1 _ 2");
        assert_eq!(column(&["a", word, "b"]), "'a' _ 'b'");
        assert_eq!(column(&["1970-01-02", word]), "@86400 _");
    }
    assert_eq!(column(&["1", "None", "2"]), "1 _ 2");
    assert_eq!(column(&["Gravel", "None", "Na"]), "'Gravel' 'None' 'Na'");
    let more = Setup::with(|setup| setup.options.missing = strings(&["-999", "unknown"]));
    assert_eq!(column_with(&more, &["1", "-999.0", "unknown", "NA"]), "1 _ _ _");
    let fewer = Setup::with(|setup| setup.options.no_default_missing = true);
    assert_eq!(column_with(&fewer, &["NA", "", "ZA"]), "'NA' _ 'ZA'");
}

#[test]
fn extremes_signs_and_versions() {
    assert_eq!(column(&["inf", "-Infinity", "(5)", "−2", "-$3"]), "inf -inf -5 -2 -3");
    assert_eq!(column(&["1.2.3", "2.0.1", "10.4.12"]), "'1.2.3' '2.0.1' '10.4.12'");
}

#[test]
fn an_unclear_decimal_mark_is_settled_by_the_file_or_the_flag() {
    for cell in ["1,234", "1.234"] {
        let parts = ["line 3", "column \"x\"", cell, "--decimal"];
        assert_mentions(&refusal(table_of(&["7", cell])), &parts);
    }
    let comma = Setup::with(|setup| setup.options.decimal = Some(DecimalMark::Comma));
    assert_eq!(column_with(&comma, &["1,234", "1.234"]), "1.234 1234");
    assert_eq!(columns(read("x;y;label\n1.234;0,5;a\n").data.table()), ["1234", "0.5"]);
    assert_eq!(columns(read("x;y;label\n1.234;0.5;a\n").data.table()), ["1.234", "0.5"]);
    assert_eq!(columns(read("x,y,label\n\"1,234\",1.234,a\n").data.table()), ["1234", "1.234"]);
}

#[test]
fn dates_and_durations() {
    let days = ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31 Jan 2024"];
    for day in days.into_iter().chain(["January 31, 2024", "31-Jan-24", "1/31/24"]) {
        assert_eq!(column(&[day]), "@1706659200", "{day}");
    }
    let moments = [
        "T13:30:00Z",
        " 13:30",
        " 1:30 PM",
        "T15:30:00.000+02:00",
        " 08:30:00-05",
        " 13:30:00 UTC",
    ];
    for time in moments {
        assert_eq!(column(&[&format!("1970-01-01{time}")]), "@48600", "{time}");
    }
    assert_eq!(column(&["0001-01-01", "9999-12-31"]), "@-62135596800 @253402214400");
    assert_eq!(
        column(&["13:30", "2 days 00:00:01.5", "-1 days +23:59:59", "1 days"]),
        "+48600 +172801.5 +-1 +86400"
    );
}

#[test]
fn day_first_or_month_first_is_never_guessed() {
    let parts = ["line 2", "01/02/1970", "--date-format %d/%m/%Y or %m/%d/%Y"];
    assert_mentions(&refusal(table_of(&["01/02/1970"])), &parts);
    assert_eq!(column(&["02/01/1970", "13/01/1970"]), "@86400 @1036800");
    let given = Setup::with(|setup| setup.options.date_format = Some("%m/%d/%Y".into()));
    assert_eq!(column_with(&given, &["01/02/1970"]), "@86400");
    let compact = Setup::with(|setup| setup.options.date_format = Some("%Y%m%d".into()));
    assert_eq!(column_with(&compact, &["19700102"]), "@86400");
}

#[test]
fn values_that_would_merge_are_refused_by_name() {
    let large = ["9007199254740992", "9007199254740993"];
    assert_mentions(&refusal(table_of(&large)), &["\"x\"", large[1]]);
    let close = ["2024-01-01 00:00:00.000000001", "2024-01-01 00:00:00"];
    assert_mentions(&refusal(table_of(&close)), &["\"x\"", "too close"]);
    assert_eq!(
        targets(&labelled(None, &large).unwrap()),
        "Int(9007199254740992) Int(9007199254740993)"
    );
}

#[test]
fn a_stray_word_is_named_wherever_it_is() {
    for (rows, at) in [(4, 2), (50, 0), (80_000, 30), (80_000, 79_990)] {
        let mut cells: Vec<String> = (0..rows).map(|row| format!("{row}.5")).collect();
        cells[at] = "oops".into();
        let text = table_of(&cells.iter().map(String::as_str).collect::<Vec<_>>());
        let line = format!("data, line {}, column \"x\"", at + 2);
        assert_mentions(
            &refusal(&text),
            &[&line, "\"oops\"", "--missing", "--categorical-features"],
        );
        let lenient = Setup::with(|setup| setup.options.numeric_features = strings(&["x"]));
        let loaded = lenient.read(&text).unwrap();
        assert!(loaded.data.table().columns()[0].get(at).is_nan());
        assert_mentions(&loaded.warnings[0], &["\"x\"", "missing"]);
    }
}

#[test]
fn a_common_word_among_measurements_is_named_too() {
    let cells: Vec<_> =
        (0..200).map(|row| if row % 3 > 0 { "unknown".into() } else { row.to_string() }).collect();
    let text = table_of(&cells.iter().map(String::as_str).collect::<Vec<_>>());
    assert_mentions(&refusal(text), &["line 3", "\"unknown\""]);
}

#[test]
fn codes_that_mix_numbers_and_words_are_categories_with_a_warning() {
    let loaded = read(table_of(&["0", "1", "3+", "2", "0", "3+"]));
    assert_eq!(columns(loaded.data.table()), ["'0' '1' '3+' '2' '0' '3+'"]);
    assert_mentions(&loaded.warnings[0], &["\"x\"", "categories", "\"3+\" on line 4"]);
}

#[test]
fn a_column_that_starts_empty_is_judged_on_all_its_rows() {
    for (last, expected) in [("word", "'word'"), ("2,5", "2.5"), ("1970-01-02", "@86400")] {
        let mut all = vec![""; 100_000];
        all.push(last);
        assert_eq!(column(&all).rsplit(' ').next(), Some(expected));
    }
}

#[test]
fn numbers_named_as_categories_keep_their_leading_zeros() {
    let categorical = CategoricalFeatures::Also(vec![ColumnRef::Name("X".into())]);
    let setup = Setup::with(|setup| setup.training.categorical = categorical);
    assert_eq!(column_with(&setup, &["007", "7", "07"]), "'007' '7' '07'");
    assert_eq!(column_with(&setup, &["1.1", "1.10"]), "'1.1' '1.10'");
    let expected = CategoricalFeatures::Also(vec![ColumnRef::Name("x".into())]);
    assert_eq!(setup.read(table_of(&["1"])).unwrap().categorical, expected);
}

#[test]
fn labels_keep_their_type_and_case() {
    let labels = |cells: &[&str]| targets(&labelled(None, cells).unwrap());
    assert_eq!(labels(&["hid", "hId", "None"]), r#"Text("hid") Text("hId") Text("None")"#);
    assert_eq!(labels(&["-1", "+1"]), "Int(-1) Int(1)");
    assert_eq!(labels(&["0.0", "1.0"]), "Float(0.0) Float(1.0)");
    assert_eq!(labels(&["true", "false"]), "Bool(true) Bool(false)");
    assert_eq!(labels(&["01", "1"]), r#"Text("01") Text("1")"#);
}

#[test]
fn the_task_goes_by_the_target_unless_given() {
    let task = |given, cells: Vec<String>| {
        let cells: Vec<&str> = cells.iter().map(String::as_str).collect();
        labelled(given, &cells).unwrap().data.target().task()
    };
    let cycle =
        |count: usize, end: &str| (0..600).map(|row| format!("{}{end}", row % count)).collect();
    assert_eq!(task(None, cycle(26, "")), Task::Classification);
    assert_eq!(task(None, cycle(179, "")), Task::Regression);
    assert_eq!(task(None, cycle(600, "")), Task::Regression);
    assert_eq!(task(None, cycle(5, ".5")), Task::Regression);
    assert_eq!(task(None, cycle(5, ",5")), Task::Regression);
    assert_eq!(task(Some(Task::Classification), cycle(179, "")), Task::Classification);
    assert_eq!(task(Some(Task::Regression), cycle(2, "")), Task::Regression);
    let stray = labelled(None, &["0", "1", "0", "1o", "1"]).unwrap_err().to_string();
    assert_mentions(&stray, &["line 5", "\"1o\"", "--task classification"]);
}

#[test]
fn a_two_digit_year_is_refused_where_conventions_differ_on_its_century() {
    let in_full = |days: &[&str]| column(days);
    assert_eq!(column(&["15-Jun-29", "15-Jun-70"]), in_full(&["2029-06-15", "1970-06-15"]));
    for day in ["15-Jun-30", "6/15/69", "15.06.45", "15/06/45 13:30"] {
        assert_mentions(&refusal(table_of(&[day])), &["line 2", day, "--earliest-year"]);
    }
    let from = |year| Setup::with(|setup| setup.options.earliest_year = Some(year));
    let days = ["15-Jun-29", "15-Jun-30"];
    assert_eq!(column_with(&from(1930), &days), in_full(&["2029-06-15", "1930-06-15"]));
    assert_eq!(column_with(&from(1900), &days), in_full(&["1929-06-15", "1930-06-15"]));
    let model = schema_of(&from(1900).read(table_of(&days)).unwrap());
    let later = Setup::default().stream("x\n15-Jun-45\n", &model).unwrap();
    assert_eq!(columns(&later[0].table), [in_full(&["1945-06-15"])]);
    let given = Setup::with(|setup| setup.options.date_format = Some("%d/%m/%Y %H:%M".into()));
    assert_mentions(
        &given.refusal("x,label\n1/6/2024 1:00,a\n2/6/2024 1:00,a\n3/6/24 1:00,a\n"),
        &["line 4"],
    );
}
