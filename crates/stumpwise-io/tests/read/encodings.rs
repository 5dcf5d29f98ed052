//! Legacy encodings, which can only be guessed.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, WINDOWS_1257};
use stumpwise_io::read_labelled;

use crate::*;

/// In windows-1252, these few letters are taken for windows-1257, in which ø is ų.
const TOWNS: &str = "town,label\nOslo,0\nTromsø,1\nBodø,1\n";

fn given(encoding: &'static Encoding) -> Setup {
    Setup::with(|setup| setup.options.encoding = Some(encoding))
}

fn legacy(text: &str) -> Vec<u8> {
    WINDOWS_1252.encode(text).0.into_owned()
}

fn streamed(setup: &Setup, bytes: impl AsRef<[u8]>, model: &Schema) -> String {
    match setup.stream(bytes, model) {
        Ok(batches) => columns(&batches[0].table).remove(0),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_guess_that_gives_unknown_names_is_refused() {
    assert_eq!(read(legacy(TOWNS)).reading.encoding.as_deref(), Some(WINDOWS_1257.name()));
    let model = schema_of(&read(TOWNS));
    assert_eq!(model.reading.encoding, None);
    let message = streamed(&Setup::default(), legacy(TOWNS), &model);
    assert_mentions(&message, &["line 3, column \"town\"", "Tromsų", "windows-1257", "--encoding"]);
    assert_eq!(streamed(&given(WINDOWS_1252), legacy(TOWNS), &model), "'Oslo' 'Tromsø' 'Bodø'");
    assert_eq!(streamed(&Setup::default(), "town\nÅlesund\n", &model), "'Ålesund'");

    let by_name = schema(&[("Tromsø", Kind::Number)]);
    assert_mentions(
        &streamed(&Setup::default(), legacy("Tromsø,Bodø\n1,2\n"), &by_name),
        &["--encoding"],
    );
    let classes = Some(vec!["Bodø".into(), "Tromsø".into()]);
    let by_label = Schema { classes, ..schema(&[("a", Kind::Number)]) };
    let Setup { options, roles, threads, .. } = Setup::default();
    let file = input(legacy("a,label\n1,Tromsø\n2,Bodø\n"));
    let error = read_labelled(file, &options, &roles, &by_label, threads).unwrap_err();
    assert_mentions(&error.to_string(), &["line 2, column \"label\"", "--encoding"]);
}

#[test]
fn a_model_remembers_its_encoding_and_still_reads_unicode() {
    let model = schema_of(&given(WINDOWS_1252).read(legacy(TOWNS)).unwrap());
    for file in [legacy(TOWNS), TOWNS.into()] {
        assert_eq!(streamed(&Setup::default(), file, &model), "'Oslo' 'Tromsø' 'Bodø'");
    }
    let late = legacy(&format!("town\n{}Bodø\n", "Trondheim and around\n".repeat(60_000)));
    let batches = Setup::default().stream(late, &model).unwrap();
    assert!(columns(&batches.last().unwrap().table)[0].ends_with("'Bodø'"));
}

#[test]
fn a_wrong_guess_in_training_shows_up_later() {
    let model = schema_of(&read(legacy(TOWNS)));
    let message = streamed(&Setup::default(), TOWNS, &model);
    assert_mentions(&message, &["\"Tromsø\"", "\"Tromsų\"", "train again", "--encoding"]);
    assert_eq!(streamed(&given(UTF_8), TOWNS, &model), "'Oslo' 'Tromsø' 'Bodø'");
    // The same guess twice is consistent, so a new category is only that.
    let later = legacy("town\nTromsø\nBodø\nVadsø\n");
    assert_eq!(streamed(&Setup::default(), later, &model), "'Tromsų' 'Bodų' 'Vadsų'");
}
