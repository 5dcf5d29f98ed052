//! Any bytes, read for training. What is accepted must stream to the same number of rows.
//!
//! An input that starts with `<` is taken as the cells of a sheet, and is packed into a workbook,
//! since a fuzzer cannot make the checksums of a zip archive.

#![no_main]

use std::io::{Cursor, Write};

use libfuzzer_sys::fuzz_target;
use stumpwise::{Column, Kind, Schema, Threads};
use stumpwise_io::{Batches, Input, ReadOptions, Roles, Training, read_training};

fn kind_of(column: &Column) -> Kind {
    match column {
        Column::Categories { names, .. } => Kind::Categories(names.to_vec()),
        other => Kind::of(other),
    }
}

fn workbook(cells: &[u8]) -> Vec<u8> {
    let relation = |kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(
            r#"<Relationships><Relationship Id="r" Type="{kinds}/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let sheets = r#"<workbook><sheets><sheet name="s" r:id="r"/></sheets></workbook>"#;
    let styles = r#"<styleSheet><cellXfs><xf/><xf numFmtId="22"/><xf numFmtId="46"/></cellXfs></styleSheet>"#;
    let members: [(&str, Vec<u8>); 5] = [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml").into()),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/s.xml").into()),
        ("xl/workbook.xml", sheets.into()),
        ("xl/styles.xml", styles.into()),
        ("xl/worksheets/s.xml", [b"<sheetData>", cells, b"</sheetData>"].concat()),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = zip::write::SimpleFileOptions::default();
        zip.start_file(name, options.compression_method(zip::CompressionMethod::Stored)).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fuzz_target!(|bytes: &[u8]| {
    let file = if bytes.starts_with(b"<") { workbook(bytes) } else { bytes.to_vec() };
    let input = || Input::from_reader("fuzz", Cursor::new(file.clone()));
    let options = ReadOptions::default();
    let target = if bytes.len().is_multiple_of(2) { "label" } else { "-1" };
    let roles = Roles { target: Some(target.into()), ..Roles::default() };
    let Ok(loaded) = read_training(input(), &options, &roles, &Training::default(), Threads::ONE)
    else {
        return;
    };
    let table = loaded.data.table();
    let schema = Schema {
        names: table.names().map(<[_]>::to_vec),
        kinds: table.columns().iter().map(kind_of).collect(),
        reading: loaded.reading.clone(),
        ..Schema::default()
    };
    let format = loaded.description.split(',').next().unwrap_or_default();
    // Every column can be copied as an id, whatever its type.
    let roles = Roles { id: loaded.left_out.clone(), ..roles };
    let rows: Result<usize, _> = Batches::open(input(), &options, &roles, &schema, Threads::ONE)
        .and_then(|batches| batches.map(|batch| Ok(batch?.table.rows())).sum());
    // In other files the header is found by the names expected, which differ between the two.
    if ["LibSVM", "Parquet", "Feather", "ARFF"].contains(&format) {
        assert!(rows.is_err() || rows.is_ok_and(|rows| rows == table.rows()));
    }
});
