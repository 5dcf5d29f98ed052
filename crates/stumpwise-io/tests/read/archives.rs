//! Tables in zip archives.

use std::io::Write;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::*;

const TABLE: &[u8] = b"a,label\n1,x\n2,y\n";

pub fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Overwrites a field of the last member's entry in the archive's directory.
pub fn with_field(mut archive: Vec<u8>, offset: usize, value: u32) -> Vec<u8> {
    let entry = archive.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    archive[entry + offset..][..4].copy_from_slice(&value.to_le_bytes());
    archive
}

pub const CHECKSUM: usize = 16;
pub const UNPACKED_SIZE: usize = 24;

#[test]
fn the_only_file_is_read_whatever_its_format() {
    let from_macos =
        zipped(&[("__MACOSX/._t.csv", b"\0\x05"), (".DS_Store", b"\0"), ("t.csv", TABLE)]);
    assert_eq!(content(&read(from_macos)), content(&read(TABLE)));
    let parquet = arrow::parquet(&arrow::mixed());
    assert_eq!(content(&read(zipped(&[("in/t", &parquet)]))), content(&read(&parquet)));
    let ragged = zipped(&[("t.csv", b"a,label\n1,x\n2\n3,y\n")]);
    assert_mentions(&refusal(ragged), &["data (file \"t.csv\"), line 3"]);
}

#[test]
fn which_file_is_meant_is_never_guessed() {
    let two = zipped(&[("train.csv", TABLE), ("test.csv", TABLE)]);
    assert_mentions(&refusal(two), &["several files", "\"train.csv\", \"test.csv\""]);
    assert_mentions(&refusal(zipped(&[])), &["no file"]);
    let inner = zipped(&[("t.csv", TABLE)]);
    assert_mentions(&refusal(zipped(&[("t.zip", &inner)])), &["inside another"]);
    assert_mentions(&refusal(zipped(&[("META-INF/manifest.xml", b"")])), &["OpenDocument"]);
}

#[test]
fn damage_and_false_sizes_are_refused() {
    let archive = || zipped(&[("t.csv", TABLE)]);
    for damaged in [
        archive()[..40].to_vec(),
        with_field(archive(), CHECKSUM, 1),
        with_field(archive(), UNPACKED_SIZE, 12),
        with_field(archive(), UNPACKED_SIZE, 100),
    ] {
        assert_mentions(&refusal(damaged), &["zip archive", "damaged"]);
    }
    let bomb = with_field(archive(), UNPACKED_SIZE, 1 << 30);
    assert_mentions(&refusal(bomb), &["unpacks to more than the limit", "unzip it first"]);
}
