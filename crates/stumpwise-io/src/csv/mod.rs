//! CSV and its kin, as people save them.
//!
//! The first rows give the [layout](layout) and a [plan](column) for each column. The rest is
//! then parsed in blocks, side by side.

mod column;
mod guess;
mod layout;
mod notation;
mod scan;

use encoding_rs::{Encoding, UTF_8};
use stumpwise::text::counted;
use stumpwise::{Column, Threads};

use crate::blocks::{BLOCK_BYTES, Blocks, Parsed};
use crate::error::quoted;
use crate::header::Header;
use crate::source::{Amount, Request, Rows, Source, Want};
use crate::{Decimal, Error, ReadOptions, Result};
use column::{Cells, Plan};
use guess::{Conventions, Counted};
use layout::Layout;
use scan::Scanner;
pub(crate) use scan::{Dialect, can_be_mark, count_lines, lines};

pub(crate) struct Csv {
    blocks: Blocks,
    parser: Parser,
    /// The first rows of data, until the plans are made.
    sample: Vec<Vec<String>>,
    remarks: Vec<String>,
    amount: Amount,
    threads: Threads,
}

/// Everything that parsing a block needs.
struct Parser {
    dialect: Dialect,
    header: Header,
    conventions: Conventions,
    /// In the order of the requests.
    plans: Vec<Plan>,
    /// For each column of the file, the plans that read it.
    plans_at: Vec<Vec<usize>>,
    /// Whether a row of empty cells is a row whose features are all missing, and not a gap.
    keeps_bare_rows: bool,
}

impl Csv {
    pub fn open(
        mut blocks: Blocks,
        encoding: &'static Encoding,
        options: &ReadOptions,
        expected: &[&str],
        amount: Amount,
        threads: Threads,
    ) -> Result<Self> {
        if options.delimiter.iter().chain(&options.quote).any(|&mark| !can_be_mark(mark)) {
            return Err(Error::usage(
                "a delimiter or quote must be ASCII, and no part of a number",
            ));
        }
        blocks.skip_lines(options.skip_rows.unwrap_or(0))?;
        let first_line = blocks.line();
        let text = blocks.sample()?;
        if text.bytes().take(64).filter(|&byte| byte == 0).count() > 8 {
            return Err(Error::new(
                "this is not text, unless it needs --encoding utf-16le or utf-16be",
            ));
        }
        let layout =
            Layout::find(text, options, expected).map_err(|error| error.below(first_line))?;
        let header_line = first_line + count_lines(&text.as_bytes()[..layout.table_start]);
        let header = header_of(&layout, options).map_err(|error| error.on_line(header_line))?;
        let Layout { dialect, width, data_start, rows, .. } = layout;
        let even = rows.into_iter().filter(|row| row.cells.len() == width);
        let sample = even.map(|row| row.cells.into_iter().map(String::from).collect()).collect();
        blocks.skip(data_start);
        // A block makes a vector for every column, which a few rows would not be worth.
        (blocks.dialect, blocks.block_bytes) = (dialect, BLOCK_BYTES.max(width.min(1 << 18) * 64));
        let remarks = [
            (dialect.delimiter != b',')
                .then(|| format!("{:?} between cells", dialect.delimiter as char)),
            (encoding != UTF_8).then(|| encoding.name().into()),
            (!header.is_given).then(|| "no header".into()),
            (header_line > first_line).then(|| format!("header on line {header_line}")),
        ];
        let parser = Parser {
            dialect,
            header,
            conventions: Conventions::new(options, dialect.delimiter),
            plans: Vec::new(),
            plans_at: vec![Vec::new(); width],
            keeps_bare_rows: false,
        };
        let remarks = remarks.into_iter().flatten().collect();
        Ok(Self { blocks, parser, sample, remarks, amount, threads })
    }

    /// A last line without a line end may be whole or cut short. Where it ends in a category
    /// that no other row has, and that is the start of one that they do, it is cut short.
    fn check_last_cell(&self, rows: &Rows) -> Result<()> {
        let last = self.parser.plans_at.last().and_then(|plans| plans.first());
        let Some(&plan) = last.filter(|_| self.blocks.ends_mid_line && self.amount == Amount::All)
        else {
            return Ok(());
        };
        if let Column::Categories { codes, names } = &rows.columns[plan]
            && let Some((code, earlier)) = codes.split_last()
            && let Some(cell) = names.get(*code as usize)
            && !earlier.contains(code)
            && 2 * names.len() <= codes.len()
            && cell.parse::<f64>().is_err()
            && let Some(whole) = names.iter().find(|name| *name != cell && name.starts_with(cell))
        {
            let (cell, whole) = (quoted(cell), quoted(whole));
            let problem = format!(
                "the file seems cut off, as it ends in {cell} and not {whole}; \
                 if it is whole, end the line"
            );
            let name = &self.parser.plans[plan].name;
            return Err(Error::new(problem).at(rows.places.of(earlier.len())).in_column(name));
        }
        Ok(())
    }
}

fn header_of(layout: &Layout, options: &ReadOptions) -> Result<Header> {
    match (&options.names[..], &layout.names) {
        ([], None) => Header::by_position(layout.width),
        ([], Some(names)) => Header::new(names.clone()),
        (given, _) if given.len() == layout.width => Header::new(given.to_vec()),
        (given, _) => Err(Error::new(format!(
            "--names gives {} names for {} columns",
            given.len(),
            layout.width
        ))),
    }
}

impl Source for Csv {
    fn header(&self) -> &Header {
        &self.parser.header
    }

    fn description(&self) -> String {
        let has_commas = self.parser.conventions.mark == Some(Decimal::Comma);
        let remarks = self.remarks.iter().map(String::as_str);
        let words =
            ["CSV"].into_iter().chain(remarks).chain(has_commas.then_some("decimal commas"));
        words.collect::<Vec<_>>().join(", ")
    }

    fn select(&mut self, requests: &[Request]) -> Result<()> {
        let (sample, parser) = (std::mem::take(&mut self.sample), &mut self.parser);
        let cells =
            |at: usize| -> Vec<Counted> { sample.iter().map(|row| (&*row[at], 1)).collect() };
        let others = requests.iter().filter(|request| !request.want.is_text());
        parser.conventions.learn_mark(others.map(|request| cells(request.position)));
        let plan = |&request: &Request| {
            let (at, conventions) = (request.position, &parser.conventions);
            Plan::new(request, &parser.header.names[at], &cells(at), conventions)
        };
        parser.plans = self.threads.for_work(sample.len() * requests.len()).map(requests, plan);
        for (plan, request) in requests.iter().enumerate() {
            parser.plans_at[request.position].push(plan);
        }
        let is_feature = |&plan: &usize| requests[plan].want != Want::Id;
        parser.keeps_bare_rows = self.amount == Amount::Batch
            && parser.plans_at.iter().all(|plans| plans.iter().any(is_feature));
        Ok(())
    }

    fn read(&mut self) -> Result<Rows> {
        let (parser, threads) = (&self.parser, self.threads);
        let mut columns: Vec<Cells> = parser.plans.iter().map(|_| Cells::default()).collect();
        let keep = |wave: Vec<Vec<Cells>>| {
            let append = |(at, column): (usize, &mut Cells)| {
                wave.iter().for_each(|block| column.append(&block[at]));
            };
            let threads = if wave.len() > 1 { threads } else { Threads::ONE };
            threads.map(columns.iter_mut().enumerate(), append);
        };
        let tally = self.blocks.parse(self.amount, threads, |text| parser.parse(text), keep)?;
        let (count, places) = (tally.rows, tally.into_places());
        let finish =
            |(plan, cells): (&Plan, Cells)| plan.finish(cells, &parser.conventions, &places);
        let finished = threads.for_work(count).map(parser.plans.iter().zip(columns), finish);
        let (columns, warnings): (Vec<_>, Vec<_>) = finished.into_iter().collect::<Result<_>>()?;
        let rows =
            Rows { count, columns, places, warnings: warnings.into_iter().flatten().collect() };
        self.check_last_cell(&rows)?;
        Ok(rows)
    }
}

impl Parser {
    fn parse(&self, text: &str) -> Result<Parsed<Vec<Cells>>> {
        let mut parsed = Parsed::<Vec<Cells>>::default();
        // The second bound keeps a block of blank lines from reserving much.
        let most_rows =
            (count_lines(text.as_bytes()) as usize).min(text.len() / self.plans_at.len()) + 1;
        for plan in &self.plans {
            let mut cells = Cells::default();
            cells.numbers.reserve(if plan.plain_mark.is_some() { most_rows } else { 0 });
            parsed.content.push(cells);
        }
        let mut scanner = Scanner::new(text, self.dialect);
        // With one column, a blank line is how Polars writes a missing value.
        let keeps_blank_lines = self.keeps_bare_rows && self.plans_at.len() == 1;
        while !scanner.is_done() {
            if keeps_blank_lines || !scanner.skip_empty_row(!self.keeps_bare_rows) {
                let (start, line) = (scanner.at, scanner.line);
                self.parse_row(&mut scanner, &mut parsed.content)
                    .map_err(|error| self.explain(error, &text[start..]).on_line(line))?;
                parsed.tally.add_row(line);
            }
        }
        parsed.tally.lines = scanner.line;
        Ok(parsed)
    }

    fn parse_row(&self, scanner: &mut Scanner, columns: &mut [Cells]) -> Result<()> {
        for (at, plans) in self.plans_at.iter().enumerate() {
            let is_read = match plans[..] {
                [only] => self.plans[only].add_plain_number(scanner, &mut columns[only]),
                _ => false,
            };
            if !is_read {
                let cell = scanner.cell();
                let cell =
                    cell.map_err(|problem| Error::new(problem).in_column(&self.header.names[at]))?;
                for &plan in plans {
                    self.plans[plan].add(&cell, &mut columns[plan], &self.conventions)?;
                }
            }
            if scanner.has_more_cells() != (at + 1 < self.plans_at.len()) {
                return Err(Error::new("the row does not have a cell for each column"));
            }
        }
        Ok(())
    }

    /// A row of the wrong length is the better explanation of any fault in its cells.
    fn explain(&self, error: Error, text: &str) -> Error {
        let names = &self.header.names;
        let found = Scanner::new(text, self.dialect).row().map_or(names.len(), |row| row.len());
        let counts = format!(
            "the row has {}, but the table has {}",
            counted(found, "cell", "cells"),
            counted(names.len(), "column", "columns")
        );
        match names.get(found) {
            _ if found == names.len() => error,
            Some(name) => Error::new(format!("{counts}: it is cut off or ragged before this one"))
                .in_column(name),
            None => Error::new(format!(
                "{counts}: it goes on past this last one. A cell that holds {:?} needs quotes; \
                 --delimiter and --skip-rows say how the table is laid out",
                self.dialect.delimiter as char
            ))
            .in_column(&names[names.len() - 1]),
        }
    }
}
