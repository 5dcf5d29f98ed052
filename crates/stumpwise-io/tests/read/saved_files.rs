//! One table, saved in the ways that people save it.

use std::io::Write;

use encoding_rs::{GBK, WINDOWS_1252};
use flate2::write::GzEncoder;

use crate::*;

const CLEAN: &str = "\
income,share,city,label
1250.5,0.125,Zürich,yes
980,0.5,São Paulo,no
,0.07,Köln,no
1200000.25,1,Zürich,yes
";

#[track_caller]
fn assert_as_clean(bytes: impl AsRef<[u8]>) {
    assert_eq!(content(&read(bytes)), content(&read(CLEAN)));
}

fn each_line(change: impl Fn(usize, &str) -> String) -> String {
    CLEAN.lines().enumerate().map(|(at, line)| change(at, line) + "\n").collect()
}

#[test]
fn the_clean_file() {
    let loaded = read(CLEAN);
    let cities = "'Zürich' 'São Paulo' 'Köln' 'Zürich'";
    assert_eq!(
        columns(loaded.data.table()),
        ["1250.5 980 _ 1200000.25", "0.125 0.5 0.07 1", cities]
    );
    assert_eq!(targets(&loaded), r#"Text("yes") Text("no") Text("no") Text("yes")"#);
    assert_eq!(loaded.data.table().names().unwrap(), ["income", "share", "city"]);
}

#[test]
fn delimiters_quotes_spaces_and_line_ends() {
    for delimiter in [",", ";", "\t", "|", ", ", " ; "] {
        for line_end in ["\n", "\r\n", "\r", "\r\r\n"] {
            let quoted = each_line(|_, line| format!("\"{}\"", line.replace(',', "\",\"")));
            for text in [CLEAN, &quoted, CLEAN.trim_end()] {
                assert_as_clean(text.replace(',', delimiter).replace('\n', line_end));
            }
        }
    }
}

#[test]
fn single_quotes() {
    assert_as_clean(each_line(|_, line| format!("'{}'", line.replace(',', "','"))));
    assert_as_clean(CLEAN.replace("São Paulo", "'São Paulo'").replace("Zürich", "'Zürich'"));
}

#[test]
fn encodings_and_gzip() {
    let marked = format!("\u{feff}{CLEAN}");
    assert_as_clean(&marked);
    assert_as_clean(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_as_clean(marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    assert_as_clean(WINDOWS_1252.encode(CLEAN).0);
    let chinese = "城市,人口,label\n北京市,1,是\n上海市,2,否\n广州市,3,是\n深圳市,4,否\n";
    assert_eq!(content(&read(GBK.encode(chinese).0)), content(&read(chinese)));

    let gzip = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    assert_as_clean([gzip(&CLEAN[..30]), gzip(&CLEAN[30..])].concat());
    let whole = gzip(CLEAN);
    assert_mentions(&refusal(&whole[..whole.len() - 20]), &["data", "cut off"]);
}

#[test]
fn utf16_without_a_mark_needs_the_flag() {
    let bytes: Vec<u8> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_mentions(&refusal(&bytes), &["--encoding utf-16le"]);
    let setup = Setup::with(|setup| setup.options.encoding = Some(encoding_rs::UTF_16LE));
    assert_eq!(content(&setup.read(&bytes).unwrap()), content(&read(CLEAN)));
}

#[test]
fn decimal_commas_thousands_percentages_and_currencies() {
    let with = |delimiter: &str, numbers: [&str; 4]| {
        let rest = ["city,label", "Zürich,yes", "São Paulo,no", "Köln,no", "Zürich,yes"];
        let numbers = ["income~share"].into_iter().chain(numbers);
        let line =
            |(numbers, rest): (&str, &str)| format!("{numbers}~{}\n", rest.replace(',', "~"));
        numbers.zip(rest).map(line).collect::<String>().replace('~', delimiter)
    };
    for delimiter in [";", "\t"] {
        for numbers in [
            ["1250,5~0,125", "980~0,5", "~0,07", "1200000,25~1"],
            ["1.250,5~12,5%", "980~50 %", "~7%", "1.200.000,25~100%"],
            ["1\u{a0}250,50 €~0,125", "980 €~0,5", "~,07", "1 200 000,25 €~1"],
            ["$1,250.5~12.5%", "$980~50%", "~7%", "$1,200,000.25~100%"],
            ["1'250.5~1.25e-1", "+980~.5", "~7E-2", "12,00,000.25~1."],
        ] {
            assert_as_clean(with(delimiter, numbers));
        }
    }
    assert_as_clean(with(",", ["\"1,250.5\"~0.125", "980~0.5", "~0.07", "\"1,200,000.25\"~1"]));
    assert_as_clean(with(
        ",",
        ["\"1250,5\"~\"0,125\"", "980~\"0,5\"", "~\"0,07\"", "\"1200000,25\"~1"],
    ));
}

#[test]
fn titles_and_empty_rows_and_columns() {
    for above in
        ["Sales in 2024\n\n", "Sales,,,\n,,,\n", "# note\nby,Ann\nlabel,yes or no\n", "a,b,c,d\n"]
    {
        assert_as_clean(format!("{above}{CLEAN}"));
    }
    assert_as_clean(format!("sep=;\n{}", CLEAN.replace(',', ";")));
    assert_as_clean(each_line(|_, line| format!("{line}\n\n  \n,,,\n\"\",\"\"")));
    assert_as_clean(each_line(|_, line| format!("{line},")));
    assert_as_clean(each_line(|at, line| format!("{line}{}", if at == 0 { "," } else { "" })));
    assert_as_clean(each_line(|at, line| format!("{line}{}", if at == 0 { "" } else { "," })));
    let noted = each_line(|at, line| format!("{line},{}", if at == 0 { "note" } else { "" }));
    assert_as_clean(&noted);
    assert_eq!(read(noted).left_out, ["note"]);
}

#[test]
fn the_index_of_pandas_is_never_a_feature() {
    for name in ["", "\"\"", "Unnamed: 0"] {
        let index = |at: usize| if at == 0 { name.into() } else { (at - 1).to_string() };
        assert_as_clean(each_line(|at, line| format!("{},{line}", index(at))));
    }
}

#[test]
fn names_are_found_in_any_case_unless_that_is_ambiguous() {
    assert_as_clean(CLEAN.replace("label", " LABEL "));
    assert_eq!(read("Label,label\n1,a\n2,b\n").data.table().names().unwrap(), ["Label"]);
    assert_mentions(&refusal("Label,LABEL\n1,a\n2,b\n"), &["--target", "\"Label\", \"LABEL\""]);
}

#[test]
fn no_header() {
    let body = CLEAN.split_once('\n').unwrap().1;
    assert_mentions(&refusal(body), &["no header", "x0 to x3", "--names"]);
    for target in ["3", "-1", "x3"] {
        let loaded =
            Setup::with(|setup| setup.roles.target = Some(target.into())).read(body).unwrap();
        assert_eq!(columns(loaded.data.table()), columns(read(CLEAN).data.table()));
    }
    let named =
        Setup::with(|setup| setup.options.names = strings(&["income", "share", "city", "label"]));
    assert_eq!(content(&named.read(body).unwrap()), content(&read(CLEAN)));
}

#[test]
fn a_header_is_told_from_data_when_the_target_is_a_position() {
    let last = Setup::with(|setup| setup.roles.target = Some("-1".into()));
    let rows = |text| last.read(text).unwrap().data.table().rows();
    assert_eq!(rows(CLEAN), 4);
    assert_eq!(rows("y,n,left\nn,n,right\ny,y,left\n"), 3);
    assert_eq!(rows("v1,v2,party\nn,n,right\ny,y,left\n"), 2);
    assert_eq!(rows("0,1,2\n0.5,7,1\n0.1,8,0\n"), 2);
    assert_eq!(rows("?,1,2\n0.5,7,1\n0.1,8,0\n"), 3);
}

#[test]
fn flags_override_the_layout() {
    let setup = Setup::with(|setup| {
        (setup.options.delimiter, setup.options.quote) = (Some(b':'), Some(b'\''));
        (setup.options.skip_rows, setup.options.header) = (Some(2), true);
        setup.roles.target = Some("1".into());
    });
    let loaded = setup.read("\"\nlabel\n2019:2020\n'a:b':1\nc:0\n").unwrap();
    assert_eq!(
        content(&loaded),
        (Some(&strings(&["2019"])[..]), strings(&["'a:b' 'c'"]), "Int(1) Int(0)".into())
    );
    let unquoted =
        Setup::with(|setup| setup.options.no_quote = true).read("x,label\n\"a,1\nb\",0\n");
    assert_eq!(columns(unquoted.unwrap().data.table()), ["'\"a' 'b\"'"]);
}

#[test]
fn columns_have_roles() {
    let text = "id,a,b,w,label\n1,2,3,0.5,x\n4,5,6,2,y\n";
    let dropping = Setup::with(|setup| {
        (setup.roles.id, setup.roles.drop) = (strings(&["id"]), strings(&["A"]));
        setup.roles.weight = Some("w".into());
    });
    let loaded = dropping.read(text).unwrap();
    assert_eq!(columns(loaded.data.table()), ["3 6"]);
    assert_eq!(loaded.data.weights(), Some(&[0.5, 2.0][..]));
    assert_eq!(loaded.left_out, ["id", "a"]);
    let keeping = Setup::with(|setup| setup.roles.keep = strings(&["b", "0", "label"]));
    assert_eq!(columns(keeping.read(text).unwrap().data.table()), ["1 4", "3 6"]);
    let mistyped = Setup::with(|setup| setup.roles.drop = strings(&["idd"]));
    assert_mentions(&mistyped.refusal(text), &["--drop", "\"idd\"", "\"id\", \"a\""]);
}

#[test]
fn groups_are_exact_and_no_feature() {
    let grouped = Setup::with(|setup| {
        (setup.roles.group, setup.roles.drop_unlabelled) = (Some("g".into()), true);
    });
    let file = |groups: [&str; 3]| {
        format!("g,a,label\n{},1,x\nz,2,\n{},3,y\n{},4,x\n", groups[0], groups[1], groups[2])
    };
    let long = ["9007199254740993", "9007199254740992", "9007199254740993"];
    for (groups, expected) in [
        (["b", "a", "b"], [0, 1, 0]),
        (["007", "7", "7"], [0, 1, 1]),
        (long, [(1 << 53) + 1, 1 << 53, (1 << 53) + 1]),
    ] {
        let loaded = grouped.read(file(groups)).unwrap();
        assert_eq!(loaded.groups.unwrap(), expected);
        assert_eq!(columns(loaded.data.table()), ["1 3 4"]);
    }
    assert_mentions(&grouped.refusal(file(["a", "NA", "b"])), &["line 4, column \"g\"", "missing"]);
}
