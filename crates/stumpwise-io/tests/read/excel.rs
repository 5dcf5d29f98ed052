//! Excel workbooks, written here tag by tag. Python's tests have those of real writers.

use stumpwise_io::DecimalMark;

use crate::archives::{CHECKSUM, UNPACKED_SIZE, with_field, zipped};
use crate::*;

/// Style 1 shows a date and time, 2 a time of day, and 3 a duration.
const STYLES: &str = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/>
    <xf numFmtId="21"/><xf numFmtId="46"/></cellXfs></styleSheet>"#;

/// A workbook whose sheets have these names and cells.
fn workbook_with(styles: &str, sheets: &[(&str, &str)]) -> Vec<u8> {
    let relation = |id: &str, kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationship Id="{id}" Type="{kinds}/{kind}" Target="{target}"/>"#)
    };
    let (mut listed, mut relations, mut members) = (String::new(), String::new(), Vec::new());
    for (number, (name, cells)) in sheets.iter().enumerate() {
        let state = if *name == "hidden" { "hidden" } else { "visible" };
        listed += &format!(r#"<sheet name="{name}" state="{state}" r:id="s{number}"/>"#);
        let path = format!("worksheets/{number}.xml");
        relations += &relation(&format!("s{number}"), "worksheet", &path);
        let xml = format!("<worksheet><sheetData><row>{cells}</row></sheetData></worksheet>");
        members.push((format!("xl/{path}"), xml));
    }
    let root = relation("w", "officeDocument", "xl/workbook.xml");
    let fixed = [
        ("_rels/.rels", format!("<Relationships>{root}</Relationships>")),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{relations}</Relationships>")),
        ("xl/workbook.xml", format!("<workbook><sheets>{listed}</sheets></workbook>")),
        ("xl/styles.xml", styles.into()),
    ];
    let fixed = fixed.iter().map(|(name, xml)| (*name, xml.as_bytes()));
    let sheets = members.iter().map(|(name, xml)| (name.as_str(), xml.as_bytes()));
    zipped(&fixed.chain(sheets).collect::<Vec<_>>())
}

fn workbook(cells: &str) -> Vec<u8> {
    workbook_with(STYLES, &[("Data", cells)])
}

/// The cells of rows such as `1|'text|2@1`: a number, a text, and a number with style 1.
fn sheet(rows: &[&str]) -> String {
    let mut xml = String::new();
    for (number, row) in (1..).zip(rows) {
        for (letter, cell) in ('A'..).zip(row.split('|')).filter(|(_, cell)| !cell.is_empty()) {
            let (value, style) = cell.split_once('@').unwrap_or((cell, "0"));
            xml += &match value.strip_prefix('\'') {
                Some(text) => {
                    format!(r#"<c r="{letter}{number}" t="inlineStr"><is><t>{text}</t></is></c>"#)
                }
                None => format!(r#"<c r="{letter}{number}" s="{style}"><v>{value}</v></c>"#),
            };
        }
    }
    xml
}

#[test]
fn a_sheet_gives_the_table_of_its_csv() {
    let cells = sheet(&[
        "",
        "|'Sales, 2024",
        "|'size|'city|'when|'clock|'wait|'label",
        "|1.234|'a \"b\", c|45322.5625@1|0.5625@2|1.5@3|1",
        "",
        "|1E-7|'NA|61@1||-0.25@3|0",
    ]);
    let csv = "size,city,when,clock,wait,label\n\
        1.234,\"a \"\"b\"\", c\",2024-01-31 13:30,13:30,1 days 12:00:00,1\n\
        1e-7,,1900-03-01,,-1 days +18:00:00,0\n";
    let loaded = read(workbook(&cells));
    assert_eq!(content(&loaded), content(&read(csv)));
    assert_eq!(loaded.description, "Excel, sheet \"Data\", header on row 3");
    assert_eq!(content(&read(zipped(&[("t.xlsx", &workbook(&cells))]))), content(&loaded));
}

#[test]
fn numbers_typed_as_text_do_not_change_real_numbers() {
    let file = workbook(&sheet(&["'a|'b|'label", "1.234|'0,5|1", "2.345|'1,25|0"]));
    let comma = Setup::with(|setup| setup.options.decimal = Some(DecimalMark::Comma));
    for setup in [Setup::default(), comma] {
        assert_eq!(columns(setup.read(&file).unwrap().data.table()), ["1.234 2.345", "0.5 1.25"]);
    }
}

#[test]
fn a_number_that_is_too_large_for_its_date_style_stays_a_number() {
    let file = workbook(&sheet(&["'a|'label", "20240131@1|1", "20240201@1|0"]));
    assert_eq!(columns(read(file).data.table()), ["20240131 20240201"]);
}

#[test]
fn the_first_visible_sheet_with_data_is_read_unless_another_is_named() {
    let [one, two, three] = ["1|0", "2|0", "3|0"].map(|row| sheet(&["'a|'label", row]));
    let file =
        workbook_with(STYLES, &[("hidden", &one), ("Empty", ""), ("B", &two), ("C", &three)]);
    assert_eq!(columns(read(&file).data.table()), ["2"]);
    assert_mentions(&read(&file).description, &["\"B\" of 4", "--sheet"]);
    let named = |sheet: &str| Setup::with(|setup| setup.options.sheet = Some(sheet.into()));
    for (sheet, expected) in [("c", "3"), ("-1", "3"), ("0", "1")] {
        assert_eq!(columns(named(sheet).read(&file).unwrap().data.table()), [expected]);
    }
    assert_mentions(&named("D").refusal(&file), &["--sheet", "\"Empty\", \"B\""]);
    assert_mentions(&named("Empty").refusal(&file), &["empty"]);
}

#[test]
fn faults_name_the_row_of_the_sheet() {
    let rows = ["", "'a|'two\nlines|'label", "1|'x\ny|0", "", "2|'z|1", "'oops|'z|1"];
    assert_mentions(&refusal(workbook(&sheet(&rows))), &["(sheet \"Data\"), row 6, column \"a\""]);
    let unlabelled = sheet(&[rows[1], rows[2], "2|'z"]);
    assert_mentions(&refusal(workbook(&unlabelled)), &["row 3, column \"label\"", "missing"]);
    let skipping = Setup::with(|setup| setup.options.skip_rows = Some(2));
    let titled = sheet(&["'a\nb|'label", "", "'c|'label", "1|0"]);
    assert_eq!(skipping.read(workbook(&titled)).unwrap().data.table().names().unwrap(), ["c"]);
}

#[test]
fn an_empty_row_among_rows_to_predict_is_a_row() {
    let file = workbook(&sheet(&["", "'a|'b", "1|2", "", "3"]));
    let model = schema(&[("a", Kind::Number), ("b", Kind::Number)]);
    assert_eq!(
        columns(&Setup::default().stream(file, &model).unwrap()[0].table),
        ["1 _ 3", "2 _ _"]
    );
}

#[test]
fn damage_and_bombs_are_refused() {
    let cells = sheet(&["'a|'label", "1|0"]);
    assert_mentions(&refusal(with_field(workbook(&cells), CHECKSUM, 1)), &["damaged"]);
    assert_mentions(&refusal(with_field(workbook(&cells), UNPACKED_SIZE, 9)), &["damaged"]);
    assert_mentions(&refusal(with_field(workbook(&cells), UNPACKED_SIZE, 1 << 30)), &["limit"]);
    assert_mentions(&refusal(workbook(&cells.repeat(2))), &["row 1", "out of order"]);
    let far_cell = format!(r#"{cells}<c r="XFD1048576"><v>1</v></c>"#);
    assert_mentions(&refusal(workbook(&far_cell)), &["limit", "stray cells"]);
    let copied_format = format!(
        r#"<styleSheet><numFmts><numFmt numFmtId="9" formatCode="{}"/></numFmts><cellXfs>{}</cellXfs></styleSheet>"#,
        "0".repeat(100_000),
        r#"<xf numFmtId="9"/>"#.repeat(10_000)
    );
    assert_mentions(
        &refusal(workbook_with(&copied_format, &[("Data", &cells)])),
        &["styles", "limit"],
    );
}
