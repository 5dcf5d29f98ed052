//! Weka's ARFF files.

use stumpwise::Task;

use crate::*;

const HEADER: &str = "\
% It's a comment
@RELATION 'pets: -C 1

@attribute 'body weight' REAL [0, 99]
@Attribute zone\t{NA, 'a, \\'b\\'', 7}  % a remark
@attribute label{no,yes}
@data
";

#[test]
fn dense_and_sparse_rows_give_the_same_table() {
    let dense = "1.5,NA,no\n% between\n\n? , 'a, \\'b\\'', yes % after\r\n0\t7\t\"no\"\n%\n";
    let sparse = "{0 1.5}\n{0 ?, 1 \"a, 'b'\", 2 yes}\n{1 7}";
    for rows in [dense, sparse] {
        let loaded = read(format!("{HEADER}{rows}"));
        assert_eq!(columns(loaded.data.table()), ["1.5 _ 0", "'NA' 'a, 'b'' '7'"]);
        assert_eq!(loaded.data.table().names().unwrap(), ["body weight", "zone"]);
        assert_eq!(targets(&loaded), r#"Text("no") Text("yes") Text("no")"#);
        let streamed = Setup::default().stream(format!("{HEADER}{rows}"), &schema_of(&loaded));
        assert_eq!(columns(&streamed.unwrap()[0].table), columns(loaded.data.table()));
    }
}

#[test]
fn declared_types_hold() {
    let classes: Vec<String> = (0..40).map(|class| class.to_string()).collect();
    let header = format!(
        "@relation r\n@attribute code {{1,2}}\n@attribute note string\n@attribute iso date\n\
         @attribute us date \"MM/dd/yyyy 'at' HH:mm\"\n@attribute label {{{}}}\n@data\n",
        classes.join(",")
    );
    let row = |class: &String| format!("2,5,1970-01-02T00:00:01,'01/02/1970 at 00:01',{class}\n");
    let loaded = read(header + &classes.iter().map(row).collect::<String>());
    let first_row = loaded.data.table().columns().iter().flat_map(|column| cells(column, 1));
    assert_eq!(first_row.collect::<Vec<_>>(), ["'2'", "'5'", "@86401", "@86460"]);
    assert_eq!(loaded.data.target().task(), Task::Classification);
}

#[test]
fn faults_name_the_line_however_far_down() {
    for (row, cause) in [
        ("1,NA", "2 values"),
        ("1,EU,no", "\"EU\" is not one of the categories"),
        ("heavy,NA,no", "\"heavy\" is not a number"),
        ("1,'NA,no", "never closed"),
        ("1,NA,?", "missing"),
        ("1,NA,no,{2}", "weight"),
        ("{1 7, 0 1}", "ascending"),
        ("{3 1}", "below 3"),
        ("{0 1", "brace"),
    ] {
        let message = refusal(format!("{HEADER}1,7,no\n%\n{row}\n"));
        assert_mentions(&message, &["data, line 10", cause]);
    }
    let rows = "1.234567890123456,NA,no\n".repeat(30_000);
    for row in ["1,NA", "heavy,NA,no"] {
        assert_mentions(&refusal(format!("{HEADER}{rows}{row}\n")), &["line 30008"]);
    }
    assert_mentions(&refusal("@relation r\n@attribute bag relational\n"), &["line 2", "\"bag\""]);
    assert_mentions(&refusal("@relation r\n@attribute a real\n"), &["no line @data"]);
    assert_mentions(&refusal(HEADER), &["no rows"]);
}

#[test]
fn sparse_rows_that_would_fill_memory_are_refused() {
    let default = "x".repeat(100_000);
    let header = format!("@relation r\n@attribute a {{{default}}}\n@attribute label real\n@data\n");
    assert_mentions(&refusal(header + &"{}\n".repeat(100_000)), &["limit", "LibSVM"]);
}
