//! Reads one sheet of an Excel workbook (`.xlsx`), by writing it as CSV for the CSV reader.
//!
//! Titles, headers and missing values are then found as in any CSV file. Numbers are written with
//! all their digits and dates as ISO 8601, whatever the cell shows, and a formula gives its saved
//! value. A row of the CSV text is a row of the sheet, so messages have the sheet's row numbers.
//!
//! The sheet is streamed twice: once to find its [`UsedRange`], which the file may misstate, and
//! once to write it. Only the workbook's table of strings is held in memory.

use std::io::{self, BufRead, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use stumpwise::text::some_of;

use crate::archive::Archive;
use crate::blocks::BlockReader;
use crate::csv::quote_cell;
use crate::damage::{UnpackLimit, damaged, decode};
use crate::error::{Place, quoted};
use crate::header::Header;
use crate::input::{ReadSeek, Seekable};
use crate::{DecimalMark, Error, ReadOptions, Result, stream};

const KIND: &str = "workbook";

const ADVICE: &str = "delete any stray cells far from it, or save it as CSV";

/// About what the library keeps in memory for one tag of the styles, apart from its text.
const BYTES_PER_STYLE: u64 = 256;

/// The most memory that styles may need. Excel allows 65,490 cell styles, which need far less.
const MAX_STYLE_BYTES: u64 = 512 << 20;

type Workbook = Xlsx<Box<dyn ReadSeek>>;

/// A sheet, as CSV text that is still to be read.
pub(crate) struct Sheet {
    /// Which sheet it is, for messages.
    pub title: String,
    pub text: BlockReader,
}

/// The smallest rectangle that holds every cell with a value. Rows and columns count from 0.
#[derive(Clone, Copy)]
struct UsedRange {
    first_row: u32,
    last_row: u32,
    first_column: u32,
    last_column: u32,
}

/// A cell that has a value.
struct Cell<'a> {
    row: u32,
    column: u32,
    /// The value, as a cell of CSV.
    text: &'a str,
}

/// Reads the cells of a workbook's sheets.
struct SheetReader {
    workbook: Workbook,
    skipped_rows: usize,
    decimal_mark: Option<DecimalMark>,
}

pub(crate) fn is_workbook(archive: &Archive) -> bool {
    archive.has_member("xl/workbook.xml")
}

/// Opens the sheet that `--sheet` names, or else the first visible one that has any value.
pub(crate) fn open(bytes: &Seekable, archive: Archive, options: &ReadOptions) -> Result<Sheet> {
    let size = bytes.size()?;
    verify_members(archive, size)?;
    let file = bytes.reader()?;
    let mut reader = SheetReader {
        workbook: decode(KIND, || Xlsx::new(file))?,
        skipped_rows: options.skip_rows.unwrap_or(0),
        decimal_mark: options.decimal,
    };
    let sheet_count = reader.workbook.sheets_metadata().len();
    // One limit for all sheets, since a workbook may list the same one many times.
    let mut limit = UnpackLimit::new(size, ADVICE);
    for name in candidate_sheets(&reader.workbook, options.sheet.as_deref())? {
        let Some(range) = reader.used_range(&name, &mut limit)? else { continue };
        let title = match (sheet_count, &options.sheet) {
            (1, _) | (_, Some(_)) => format!("sheet {}", quoted(&name)),
            _ => format!("sheet {} of {sheet_count}, see --sheet", quoted(&name)),
        };
        let csv = stream::from_producer(move |out| reader.write_csv(&name, range, out))?;
        return Ok(Sheet { title, text: BlockReader::new(csv, u64::from(range.first_row) + 1) });
    }
    Err(Error::new(if options.sheet.is_some() {
        "the sheet is empty"
    } else {
        "the file is empty"
    }))
}

/// Unpacks every member once. The library would trust their sizes, and stops reading a sheet
/// before the point where its checksum is verified.
fn verify_members(mut archive: Archive, size: u64) -> Result<()> {
    let mut limit = UnpackLimit::new(size, ADVICE);
    archive.members.iter().try_for_each(|member| limit.add(member.size))?;
    for member in archive.members.clone() {
        if !member.name.to_ascii_lowercase().ends_with("styles.xml") {
            archive.read_member(&member, |bytes| io::copy(bytes, &mut io::sink()))?;
        } else if archive.read_member(&member, style_bytes)? > MAX_STYLE_BYTES {
            let problem = format!("its styles are past the limit of {MAX_STYLE_BYTES} bytes");
            return Err(Error::new(format!("{problem}: save it as CSV")));
        }
    }
    Ok(())
}

/// A bound on the memory that styles need. The library makes a struct of each, with its own copy
/// of a font's name and a number format, either of which may be the longest tag.
fn style_bytes(xml: &mut dyn BufRead) -> io::Result<u64> {
    let (mut tags, mut longest) = (0, 0);
    while let length @ 1.. = xml.skip_until(b'<')? {
        tags += 1;
        longest = longest.max(length as u64);
    }
    Ok((BYTES_PER_STYLE + longest).saturating_mul(tags))
}

/// The names of the sheets to try, in order.
fn candidate_sheets(workbook: &Workbook, wanted: Option<&str>) -> Result<Vec<String>> {
    let sheets = workbook.sheets_metadata();
    let Some(wanted) = wanted else {
        let visible = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
        let worksheets = visible.filter(|sheet| sheet.typ == SheetType::WorkSheet);
        return Ok(worksheets.map(|sheet| sheet.name.clone()).collect());
    };
    // A sheet is found as a column is: by name in any letter case, or else by position.
    let names = Header::new(workbook.sheet_names())?;
    let position = names.resolve("--sheet", wanted).map_err(|_| {
        let names = some_of(names.names.iter().map(|name| quoted(name)));
        Error::new(format!("--sheet names {}, but the sheets are {names}", quoted(wanted)))
    })?;
    Ok(vec![sheets[position].name.clone()])
}

impl SheetReader {
    /// The first pass. It also holds the CSV text to `limit`, before any of it is parsed.
    fn used_range(&mut self, sheet: &str, limit: &mut UnpackLimit) -> Result<Option<UsedRange>> {
        let mut range: Option<UsedRange> = None;
        self.for_each_cell(sheet, |Cell { row, column, text }| {
            let range = range.get_or_insert(UsedRange {
                first_row: row,
                last_row: row,
                first_column: column,
                last_column: column,
            });
            range.last_row = row;
            range.first_column = range.first_column.min(column);
            range.last_column = range.last_column.max(column);
            limit.add(text.len() as u64)
        })?;
        if let Some(range) = range {
            let rows = u64::from(range.last_row - range.first_row) + 1;
            let columns = u64::from(range.last_column - range.first_column) + 1;
            limit.add(rows.saturating_mul(columns))?;
        }
        Ok(range)
    }

    /// The second pass.
    fn write_csv(&mut self, sheet: &str, range: UsedRange, out: &mut dyn Write) -> Result<()> {
        let (mut row, mut column) = (range.first_row, range.first_column);
        let commas = |from: u32, to: u32| ",".repeat(to.saturating_sub(from) as usize);
        self.for_each_cell(sheet, |cell| {
            while row < cell.row {
                writeln!(out, "{}", commas(column, range.last_column))?;
                (row, column) = (row + 1, range.first_column);
            }
            write!(out, "{}{}", commas(column, cell.column), cell.text)?;
            column = cell.column;
            Ok(())
        })?;
        Ok(writeln!(out, "{}", commas(column, range.last_column))?)
    }

    /// Visits the cells that have a value, row by row and from left to right.
    fn for_each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut(Cell) -> Result<()>,
    ) -> Result<()> {
        let workbook = &mut self.workbook;
        let mut cells = decode(KIND, move || { workbook }.worksheet_cells_reader(sheet))?;
        let mut previous = None;
        let mut text = String::new();
        while let Some(cell) = decode(KIND, || cells.next_cell())? {
            let (row, column) = cell.get_position();
            if previous.replace((row, column)) >= Some((row, column)) {
                let error = damaged(KIND, "its cells are out of order");
                return Err(error.at(Place::Row(u64::from(row) + 1)));
            }
            text.clear();
            write_value(cell.get_value(), self.decimal_mark, &mut text);
            if !text.is_empty() && row as usize >= self.skipped_rows {
                visit(Cell { row, column, text: &text })?;
            }
        }
        Ok(())
    }
}

/// Writes a value as a cell of CSV, or nothing if it is empty.
fn write_value(value: &DataRef, decimal_mark: Option<DecimalMark>, out: &mut String) {
    match value {
        DataRef::Empty => {}
        DataRef::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
        DataRef::Int(value) => out.push_str(&value.to_string()),
        // `--decimal comma` is meant for numbers that were typed as text, but holds for all cells.
        DataRef::Float(value) if decimal_mark == Some(DecimalMark::Comma) => {
            quote_cell(&value.to_string().replace('.', ","), out);
        }
        DataRef::Float(value) => out.push_str(&value.to_string()),
        DataRef::DateTime(time) => out.push_str(&time_text(time)),
        DataRef::Error(error) => quote_cell(&error.to_string(), out),
        DataRef::SharedString(text) => write_text(text, out),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            write_text(text, out);
        }
    }
}

fn write_text(text: &str, out: &mut String) {
    if !text.trim().is_empty() {
        quote_cell(text, out);
    }
}

/// Excel holds a time as a number of days, to the millisecond. Less than one day is a time of day.
fn time_text(time: &ExcelDateTime) -> String {
    const MILLIS_PER_DAY: i64 = 86_400_000;
    // Excel's calendar ends with the year 9999. The library would give its last day for any later.
    const DAYS_UNTIL_YEAR_10000: f64 = 2_958_466.0;
    if time.as_f64() >= DAYS_UNTIL_YEAR_10000 {
        return time.as_f64().to_string();
    }
    if time.is_duration() || time.as_f64() < 1.0 {
        let millis = (time.as_f64() * MILLIS_PER_DAY as f64).round() as i64;
        let of_day = chrono::TimeDelta::milliseconds(millis.rem_euclid(MILLIS_PER_DAY));
        let clock = chrono::NaiveTime::MIN + of_day;
        return match millis.div_euclid(MILLIS_PER_DAY) {
            0 => clock.to_string(),
            days => format!("{days} days {clock}"),
        };
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        (.., 0) => format!("{date} {hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}
