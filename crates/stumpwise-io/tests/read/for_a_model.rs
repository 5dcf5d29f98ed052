//! Files that are read as a model's schema says.

use stumpwise::Label;
use stumpwise_io::read_labelled;

use crate::*;

fn categories(names: &[&str]) -> Kind {
    Kind::Categories(strings(names))
}

fn streamed(text: &str, schema: &Schema) -> Vec<String> {
    let table = Setup::default().stream(text, schema).unwrap().remove(0).table;
    let encoded = schema.encode(table).unwrap();
    let named = |(column, kind): (&Column, &Kind)| {
        let Kind::Categories(names) = kind else { return cells(column, encoded.rows()).join(" ") };
        let positions =
            (0..encoded.rows()).map(|row| Some(column.get(row)).filter(|at| !at.is_nan()));
        let found = Column::from_names(positions.map(|at| Some(&names[at? as usize])));
        cells(&found, encoded.rows()).join(" ")
    };
    encoded.columns().iter().zip(&schema.kinds).map(named).collect()
}

#[test]
fn kinds_come_from_the_model() {
    let model = schema(&[("code", categories(&["007", "7", "A1"])), ("size", Kind::Number)]);
    assert_eq!(streamed("code,size\n007,007\n7,\n07,2\n", &model), ["'007' '7' _", "7 _ 2"]);
    let message = Setup::default().stream("code,size\n1,big\n", &model).unwrap_err().to_string();
    assert_mentions(&message, &["line 2, column \"size\"", "\"big\" is not a number"]);
    let dated = schema(&[("day", Kind::Date)]);
    let message = Setup::default().stream("day\n45000\n", &dated).unwrap_err().to_string();
    assert_mentions(&message, &["line 2", "not a date", "--date-format"]);
}

#[test]
fn categories_are_found_in_other_spellings() {
    let model = schema(&[
        ("flag", categories(&["false", "true"])),
        ("code", categories(&["2.5", "7"])),
        ("city", categories(&[" Köln", "Zürich"])),
    ]);
    let text = "flag,code,city\nTRUE,7.0,Zu\u{308}rich\n0,007,Köln\nno,2.50,zürich\n";
    let expected = ["'true' 'false' _", "'7' _ '2.5'", "'Zürich' ' Köln' _"];
    assert_eq!(streamed(text, &model), expected);
    let foreign = Setup::default().stream("flag,code,city\n1,7,a\n1,7,b\n", &model).unwrap();
    assert_mentions(&foreign[0].warnings[0], &["\"city\"", "none of the model's categories"]);
}

#[test]
fn columns_are_matched_by_name() {
    let model = schema(&[("a", Kind::Number), ("b", Kind::Number)]);
    assert_eq!(streamed("Report\nB ,note,a\n1,any text,2\n", &model), ["2", "1"]);
    let message = Setup::default().stream("a,c\n1,2\n", &model).unwrap_err().to_string();
    assert_mentions(&message, &["column \"b\"", "the model needs"]);
    let numbered = schema(&[("0", Kind::Number), ("1", Kind::Number)]);
    assert_eq!(streamed("1,0\n5,6\n", &numbered), ["6", "5"]);
}

#[test]
fn columns_are_matched_by_position_only_if_their_number_fits() {
    let named = schema(&[("a", Kind::Number), ("b", Kind::Number)]);
    assert_eq!(streamed("1,2\n3,4\n", &named), ["1 3", "2 4"]);
    assert_mentions(
        &Setup::default().stream("1,2,3\n", &named).unwrap_err().to_string(),
        &["no header"],
    );
    let nameless = Schema { names: None, ..named };
    assert_eq!(streamed(",p,q\n0,1,2\n", &nameless), ["1", "2"]);
    assert_mentions(
        &Setup::default().stream("p,q,r\n1,2,3\n", &nameless).unwrap_err().to_string(),
        &["--drop"],
    );
    let features = schema(&[("x1", Kind::Number), ("x2", Kind::Number)]);
    let target_first = Schema { target: Some("x0".into()), ..features };
    assert_eq!(streamed("9,1,2\n", &target_first), ["1", "2"]);
    assert_eq!(streamed("1,2\n", &target_first), ["1", "2"]);
}

#[test]
fn a_row_with_every_feature_missing_is_still_a_row() {
    let model = schema(&[("a", Kind::Number), ("b", Kind::Number)]);
    assert_eq!(streamed("a,b\n1,2\n,\n\n3,4\n", &model), ["1 _ 3", "2 _ 4"]);
    assert_eq!(streamed("a,b,id\n1,2,x\n,,\n,,y\n", &model), ["1 _", "2 _"]);
    assert_eq!(streamed("a\n1\n\n\"\"\n3\n", &schema(&[("a", Kind::Number)])), ["1 _ _ 3"]);
}

#[test]
fn ids_stay_as_written_even_if_they_are_features() {
    let setup = Setup::with(|setup| setup.roles.id = strings(&["id", "a"]));
    let batch =
        setup.stream("id,a\nNA,007\n1.50,2\n", &schema(&[("a", Kind::Number)])).unwrap().remove(0);
    assert_eq!(columns(&batch.table), ["7 2"]);
    assert_eq!(
        [cells(&batch.ids[0], 2), cells(&batch.ids[1], 2)],
        [["'NA'", "'1.50'"], ["'007'", "'2'"]]
    );
}

#[test]
fn batches_do_not_grow_with_the_file() {
    let setup = Setup::with(|setup| setup.threads = Threads::ONE);
    let sizes = |rows: usize| {
        let text = format!("a\n{}", "0.12345678901234\n".repeat(rows));
        let batches = setup.stream(text, &schema(&[("a", Kind::Number)])).unwrap();
        let sizes = batches.iter().map(|batch| batch.table.rows());
        assert_eq!(sizes.clone().sum::<usize>(), rows);
        sizes.max()
    };
    assert_eq!(sizes(40_000), sizes(200_000));
}

#[test]
fn labels_are_spelled_as_the_model_has_them() {
    let labels = |classes: [Label; 2], text: &str| {
        let model = Schema { classes: Some(classes.into()), ..schema(&[("a", Kind::Number)]) };
        let (options, roles) = Default::default();
        targets(&read_labelled(input(text), &options, &roles, &model, Threads::ONE).unwrap())
    };
    assert_eq!(labels([0.into(), 1.into()], "a,y\n1,1.0\n1,2\n"), r#"Int(1) Text("2")"#);
    assert_eq!(labels([false.into(), true.into()], "a,y\n1,True\n1,0\n"), "Bool(true) Bool(false)");
    assert_eq!(labels(["1".into(), "x".into()], "y,a\n1,1\n"), r#"Text("1")"#);
}

#[test]
fn a_model_remembers_what_was_missing_and_what_was_not() {
    let setup = Setup::with(|setup| setup.options.missing = strings(&["-999"]));
    let reading = setup.read("a,label\n1,x\n").unwrap().reading;
    let features = schema(&[("a", Kind::Number), ("country", categories(&["NA", "ZA"]))]);
    let model = Schema { reading, ..features };
    assert_eq!(streamed("a,country\n-999,NA\n1,ZA\n", &model), ["_ 1", "'NA' 'ZA'"]);
    assert_eq!(columns(setup.read("1 1:-999\n0 1:2\n").unwrap().data.table()), ["_ 2"]);
}
