//! Tables with spaces between their cells, and the habits of R and NumPy.

use proptest::prelude::*;

use crate::*;

const CLEAN: &str = "size,count,city,label\n-1.5,10,New York,1\n20.25,,Bern,0\n3,300,Bern,1\n";
const NUMBERS: &str = "a,b,label\n1.5,2,1\n-3,4,0\n";

#[track_caller]
fn assert_reads_as(text: &str, clean: &str) {
    let expected = read(clean);
    assert_eq!(content(&read(text)), content(&expected), "{text}");
    let last = Setup::with(|setup| setup.roles.target = Some("-1".into()));
    assert_eq!(content(&last.read(text).unwrap()), content(&expected), "{text}");
    let streamed = Setup::default().stream(text, &schema_of(&expected)).unwrap();
    assert_eq!(columns(&streamed[0].table), columns(expected.data.table()), "{text}");
}

fn without_header(text: &str) -> Vec<String> {
    let last = Setup::with(|setup| setup.roles.target = Some("-1".into()));
    columns(last.read(text).unwrap().data.table())
}

#[test]
fn columns_lined_up_with_spaces_or_tabs() {
    for text in [
        "  size count       city label\n  -1.5    10 \"New York\"     1\n 20.25    NA       Bern     0\n     3   300       Bern     1\n",
        "size\t\tcount\tcity\t\tlabel\r\n-1.5\t\t10\t\"New York\"\t1\r\n20.25\t\t?\tBern\t\t0\r\n\r\n3\t\t300\tBern\t\t1  ",
        // As pandas and R print a frame.
        "    size count       city label\n7   -1.5    10 \"New York\"     1\n2  20.25   NaN       Bern     0\n5      3   300       Bern     1\n",
    ] {
        assert_reads_as(text, CLEAN);
    }
    assert_eq!(without_header(" 1.0  2.0  1\n 3.0  4.0  0\n"), ["1 3", "2 4"]);
    assert_eq!(without_header("18.0   8\t\"a b\"\n15.0   6\t\"c\"\n"), ["18 15", "8 6"]);
    let ragged = "a   b  label\n1   2  x\n3      y\n4   5  x\n";
    assert_mentions(&refusal(ragged), &["line 3", "2 cells"]);
}

#[test]
fn a_single_space_still_shows_an_empty_cell() {
    let text = "size count city label\n-1.5 10 \"New York\" 1\n20.25  Bern 0\n3 300 Bern 1\n";
    let spaced = Setup::with(|setup| setup.options.delimiter = Some(b' '));
    assert_eq!(content(&spaced.read(text).unwrap()), content(&read(CLEAN)));
    assert_reads_as(text, CLEAN);
    let runs = Setup::with(|setup| setup.options.whitespace = true);
    assert_mentions(&runs.refusal(text), &["line 3", "3 cells"]);
}

#[test]
fn spaces_inside_cells_do_not_split_them() {
    let model = schema(&[("when", Kind::Date)]);
    for text in
        ["1970-01-01 00:01\n1970-01-01 00:02\n", "when\n1970-01-01 00:01\n1970-01-01 00:02\n"]
    {
        assert_eq!(columns(&Setup::default().stream(text, &model).unwrap()[0].table), ["@60 @120"]);
    }
    let unquoted = "a  when  label\n1  1970-01-01 00:01  x\n2  1970-01-01 00:02  y\n";
    assert_mentions(&refusal(unquoted), &["line 2", "4 cells"]);
    assert_mentions(&refusal("a, b, label\n1, 2, x\n3 4, y\n5, 6, x\n"), &["line 3", "2 cells"]);
}

#[test]
fn the_row_names_of_r_are_no_feature() {
    let table = "\"size\" \"count\" \"city\" \"label\"\n\"1\" -1.5 10 \"New~York\" 1\n\
                 \"2\" 20.25 NA \"Bern\" 0\n\"5\" 3 300 \"Bern\" 1\n";
    for delimiter in [" ", "\t", ",", ";"] {
        assert_reads_as(&table.replace(' ', delimiter).replace('~', " "), CLEAN);
    }
    assert_reads_as("a\tb\tlabel\nBRCA1\t1.5\t2\t1\nTP53\t-3\t4\t0\n", NUMBERS);
    let escaped = "\"a\" \"label\"\n\"1\" \"say \\\"hi\\\" now\" 1\n\"2\" \"x\" 0\n";
    for text in [
        escaped.into(),
        escaped.replace("\" \"", "\"\t\"").replace("\" 1", "\"\t1").replace("\" 0", "\"\t0"),
    ] {
        assert_eq!(columns(read(text).data.table()), ["'say \"hi\" now' 'x'"]);
    }
    for too_long in ["a b label\n1 2 3 x\n1 4 5 y\n", "a b label\n1.5 2 3 x\n2.5 4 5 y\n"] {
        assert_mentions(&refusal(too_long), &["line 2", "4 cells"]);
    }
}

#[test]
fn the_header_and_footer_of_numpy_are_comments() {
    let rows = "1.5e+00 2.0e+00 1\n-3.0e+00 4.0e+00 0\n";
    for (above, below) in
        [("# a b label\n", ""), ("# Run 7, by Ann\n#\n# a b label\n", "# the end\n")]
    {
        let text = format!("{above}{rows}{below}");
        assert_reads_as(&text, NUMBERS);
        assert_reads_as(&text.replace("0 ", "0   "), NUMBERS);
        for delimiter in [",", "\t"] {
            assert_reads_as(
                &text.replace(' ', delimiter).replace(&format!("#{delimiter}"), "# "),
                NUMBERS,
            );
        }
    }
    for above in ["", "# four words of title\n", "# 9 9 9\n"] {
        assert_eq!(without_header(&format!("{above}{rows}# end\n")), ["1.5 -3", "2 4"]);
    }
}

#[test]
fn a_number_sign_in_a_name_or_a_cell_is_no_comment() {
    for name in ["#", "# of rooms"] {
        let loaded = read(format!("{name},label\n1,0\n2,1\n"));
        assert_eq!(loaded.data.table().names().unwrap(), [name]);
    }
    assert_eq!(columns(read("a,label\n# 1,x\n# 2,y\nb,x\n").data.table()), ["'# 1' '# 2' 'b'"]);
    assert_eq!(columns(read("a,label\nb,x\n# 1,y\n").data.table()), ["'b' '# 1'"]);
    assert_eq!(columns(read("a,label\n1,0\n#N/A,1\n").data.table()), ["1 _"]);
    let stored = schema(&[("# a", Kind::Number)]);
    assert_eq!(columns(&Setup::default().stream("# a,b\n1,2\n", &stored).unwrap()[0].table), ["1"]);
}

proptest! {
    #![proptest_config(properties::config(100))]

    #[test]
    fn any_padding_gives_the_table_of_the_csv(
        rows in prop::collection::vec((-999..999, "[a-c]{1,4}", 0..2), 2..20),
        gaps in prop::collection::vec(" {2,4}|\t{1,2}| \t", 1..7),
        indent in " {0,3}",
    ) {
        let rows = rows.iter().map(|(number, word, label)| format!("{number},{word},{label}\n"));
        let clean = rows.fold("n,word,label\n".to_owned(), |text, row| text + &row);
        let mut gaps = gaps.iter().cycle();
        let pad = |c: char| match c {
            ',' => gaps.next().unwrap().clone(),
            '\n' => format!("\n{indent}"),
            other => other.into(),
        };
        let padded = indent.clone() + &clean.chars().map(pad).collect::<String>();
        let (padded, clean) = (read(padded), read(clean));
        prop_assert_eq!(content(&padded), content(&clean));
    }
}
