//! Decodes text to UTF-8, and keeps a wrong guess at its encoding from passing in silence.
//!
//! A *legacy* encoding is one that is not Unicode, such as windows-1252. Nothing in a file says
//! which it has, and the same bytes are valid in many, so a library guesses. A wrong guess turns
//! `Tromsø` into `Tromsų`, which a model would take for an unknown category. So a model remembers
//! the legacy encoding of its training file, and an [`EncodingCheck`] refuses the unknown names
//! that a wrong guess would explain. `--encoding` settles the matter, and turns the check off.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::{HashMap, HashSet};
use stumpwise::{Column, Kind, Label, Schema};
use unicode_normalization::UnicodeNormalization;

use crate::detect::ReadContext;
use crate::error::{RowPlaces, quoted};
use crate::reader::ReadMode;
use crate::stream::Stream;
use crate::{Error, Input, Result};

/// How far into a file that is read whole we look for its first byte that is not ASCII.
const LOOKAHEAD_BYTES_WHOLE: usize = 16 << 20;

/// The same for a file that is streamed, whose first predictions should not wait long.
const LOOKAHEAD_BYTES_STREAMING: usize = 1 << 20;

/// How much text the detector sees, from the first byte that is not ASCII. The detector is far
/// slower than the parser, so it does not get the whole file.
const DETECTED_BYTES: usize = 16 << 10;

/// The encoding that a file is read in.
#[derive(Clone, Copy)]
pub(crate) struct TextEncoding {
    pub encoding: &'static Encoding,
    /// Whether it is a legacy encoding that the user did not give, and on which the detector and
    /// the model do not agree.
    pub is_doubtful: bool,
}

impl TextEncoding {
    /// That of a format which is always Unicode.
    pub fn unicode() -> Self {
        Self { encoding: UTF_8, is_doubtful: false }
    }

    /// The name for a model to remember.
    pub fn legacy_name(self) -> Option<&'static str> {
        (![UTF_8, UTF_16LE, UTF_16BE].contains(&self.encoding)).then(|| self.encoding.name())
    }

    /// The end of a message about a name that was not found.
    pub fn advice(self) -> String {
        let name = self.encoding.name();
        format!("the file was read as {name}, which is a guess: give its --encoding")
    }
}

/// The input as UTF-8. Text that is UTF-8 already is passed on unchecked.
pub(crate) fn decode(mut input: Input, context: ReadContext) -> Result<(Stream, TextEncoding)> {
    let head = input.peek(match context.purpose.mode() {
        ReadMode::Whole => LOOKAHEAD_BYTES_WHOLE,
        ReadMode::Streaming => LOOKAHEAD_BYTES_STREAMING,
    })?;
    let chosen = match Encoding::for_bom(head).map(|bom| bom.0).or(context.options.encoding) {
        Some(encoding) => TextEncoding { encoding, is_doubtful: false },
        None => guess(head, context.purpose.schema().and_then(remembered_encoding)),
    };
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(chosen.encoding).filter(|&encoding| encoding != UTF_8))
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input.into_stream());
    Ok((Box::new(text), chosen))
}

fn remembered_encoding(schema: &Schema) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(schema.reading.encoding.as_ref()?.as_bytes())
}

fn guess(head: &[u8], remembered: Option<&'static Encoding>) -> TextEncoding {
    let ascii_bytes = Encoding::ascii_valid_up_to(head);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&head[..head.len().min(ascii_bytes + DETECTED_BYTES)], false);
    let detected = detector.guess(None, Utf8Detection::Allow);
    // Valid UTF-8 that is not plain ASCII hardly occurs by chance. In every other case the model's
    // training file is better evidence than a few accented letters.
    let is_utf8 = detected == UTF_8 && ascii_bytes < head.len();
    let encoding = if is_utf8 { UTF_8 } else { remembered.unwrap_or(detected) };
    TextEncoding { encoding, is_doubtful: encoding != UTF_8 && remembered != Some(detected) }
}

/// Looks in a file for a model for names that may have been decoded wrongly, now or in training.
pub(crate) struct EncodingCheck {
    file: TextEncoding,
    /// The model's legacy encoding, if this file has another.
    other_training_encoding: Option<&'static str>,
    /// The model's categories, labels and missing-value markers that are not ASCII.
    known: HashSet<String>,
    known_by_outline: HashMap<String, String>,
}

impl EncodingCheck {
    /// The check, or `None` if there is no reason to doubt any name.
    pub fn new(file: TextEncoding, context: ReadContext) -> Option<Self> {
        let schema = context.purpose.schema().filter(|_| context.options.encoding.is_none())?;
        let other = remembered_encoding(schema).filter(|&training| training != file.encoding);
        if !file.is_doubtful && other.is_none() {
            return None;
        }
        let categories = schema.kinds.iter().flat_map(|kind| match kind {
            Kind::Categories(names) => &names[..],
            _ => &[],
        });
        let labels: Vec<String> = schema.labels().iter().map(Label::to_string).collect();
        let names = categories.chain(&labels).chain(&context.options.missing);
        let known: Vec<String> =
            names.filter(|name| !name.is_ascii()).map(|name| composed(name)).collect();
        let with_outline = |name: &String| Some((outline(name)?, name.clone()));
        Some(Self {
            file,
            other_training_encoding: other.map(Encoding::name),
            known_by_outline: known.iter().filter_map(with_outline).collect(),
            known: known.into_iter().collect(),
        })
    }

    /// Refuses the first suspect name in a column of features or labels.
    pub fn check(&self, column: &Column, places: &RowPlaces) -> Result<()> {
        let Column::Categories { codes, names } = column else { return Ok(()) };
        for (code, name) in (0..).zip(names.iter()).filter(|(_, name)| !name.is_ascii()) {
            if let Some(problem) = self.problem(&composed(name))
                && let Some(row) = codes.iter().position(|&found| found == code)
            {
                return Err(Error::new(problem).at(places.of(row)));
            }
        }
        Ok(())
    }

    fn problem(&self, name: &str) -> Option<String> {
        if self.known.contains(name) {
            return None;
        }
        let unknown = format!("the model does not know {}", quoted(name));
        if self.file.is_doubtful {
            return Some(format!("{unknown}, and {}", self.file.advice()));
        }
        let training = self.other_training_encoding?;
        let similar = quoted(self.known_by_outline.get(&outline(name)?)?);
        Some(format!(
            "{unknown}, but knows {similar} from a file that was read as {training}: if that was \
             wrong, train again with the right --encoding, and if not, give --encoding {} here",
            self.file.encoding.name()
        ))
    }
}

fn composed(name: &str) -> String {
    name.trim().nfc().collect()
}

/// A name with a placeholder for each character that is not ASCII, which is the same however its
/// bytes were decoded. A name that is not mostly ASCII has none, since it would match too many.
fn outline(name: &str) -> Option<String> {
    let ascii = name.chars().filter(char::is_ascii).count();
    let placeholder = |c: char| if c.is_ascii() { c } else { char::REPLACEMENT_CHARACTER };
    (2 * ascii > name.chars().count()).then(|| name.chars().map(placeholder).collect())
}
