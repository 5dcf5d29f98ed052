//! The back end for rows in this process's memory.

mod band;
mod batch;
mod binned;
mod buffer;
mod coder;
mod dense;
mod division;
mod draw;
mod find;
mod gather;
mod histogram;
mod inspect;
mod load;
mod part;
mod route;
mod row_set;
mod scores;
mod shard;
mod sum;
mod weights;

use std::sync::Arc;

use crate::rows::{Band, Entries, Inquiry, Reply, Rows, Step, Store};
use crate::{Dataset, Params, Result, Threads};
use band::CpuBand;
use division::Division;
use shard::Shard;

/// Up to this many rows are routed in less time than it takes to hand a step to another core.
const ROUTED_ALONE: usize = 16_000;

/// Rows in this process's memory. A clone shares the table and its bins, and is ready for a fit
/// of its own.
#[derive(Clone)]
pub struct CpuRows<'a> {
    store: Arc<Store<'a>>,
    bands: Vec<CpuBand<'a>>,
    division: Division,
    threads: Threads,
}

impl<'a> CpuRows<'a> {
    /// Holds a whole data set.
    pub fn new(data: Dataset<'a>, threads: Threads) -> Self {
        Self::part(data, 0, threads)
    }

    /// Holds one part of a data set, after parts with `first_row` rows of positive weight.
    pub fn part(data: Dataset<'a>, first_row: u64, threads: Threads) -> Self {
        let store = Arc::new(Store::new(data, first_row));
        let division = Division::new(store.data(), &Params::default(), threads);
        Self { store, bands: Vec::new(), division, threads }
    }

    /// Bins every shard once, and gives each band a copy that shares those bins.
    fn bin(&mut self, grid: &crate::rows::Grid) -> Result<Reply> {
        let table = self.store.data().table();
        let (rows, shards, bands) =
            (table.rows(), self.division.shards, self.division.bands(table));
        let bin = |at| {
            Shard::new(
                self.store.clone(),
                rows * at / shards..rows * (at + 1) / shards,
                grid,
                &bands,
                self.threads,
            )
        };
        let shards = self.threads.map(0..shards, bin);
        self.bands = bands
            .into_iter()
            .map(|features| CpuBand::new(features, &shards, self.threads))
            .collect();
        Reply::merge_all(shards.iter().map(|shard| Ok(shard.occupancy())))
    }

    /// Whether the first band should route alone, and the others later.
    fn can_postpone(&self) -> bool {
        let is_due = |band: &CpuBand| band.postponed.is_some();
        self.bands.len() > 1
            && self.store.data().table().rows() <= ROUTED_ALONE
            && !self.bands.iter().any(is_due)
    }

    /// Asks each band about its own features, and joins the replies end to end.
    fn ask_bands(&mut self, step: &Step) -> Result<Reply> {
        let ask = |band: &mut CpuBand| match step {
            Step::Inspect(inquiries) => {
                let own = |inquiry: &Inquiry| {
                    let probes = inquiry
                        .probes
                        .iter()
                        .filter(|probe| band.features.contains(&(probe.feature as usize)));
                    Inquiry { node: inquiry.node, probes: probes.copied().collect() }
                };
                let step = Step::Inspect(inquiries.iter().map(own).collect());
                band.execute(&step)
            }
            _ => band.execute(step),
        };
        let mut replies = self.threads.map(&mut self.bands, ask).into_iter();
        let mut all = replies.next().unwrap_or_else(|| Err(shard::out_of_order()))?;
        for reply in replies {
            let reply = reply?;
            if let Step::Sum { .. } | Step::Inspect(_) = step {
                all.sums.iter_mut().zip(reply.sums).for_each(|(sums, more)| sums.extend(more));
                all.entries
                    .iter_mut()
                    .flatten()
                    .zip(reply.entries.into_iter().flatten())
                    .for_each(|(entries, more)| append(entries, more));
            }
        }
        Ok(all)
    }
}

fn append(entries: &mut Entries, more: Entries) {
    entries.ends.extend(more.ends.iter().map(|end| end + entries.values.len()));
    entries.values.extend(more.values);
    entries.groups.extend(more.groups);
    entries.amounts.extend(more.amounts);
}

impl Rows for CpuRows<'_> {
    fn execute(&mut self, step: &Step) -> Result<Reply> {
        match step {
            Step::Describe { categorical, rows } => {
                let mut summary = self.store.describe(categorical, rows.as_deref())?;
                summary.parts = self.division.shards;
                Ok(Reply { summary: Some(summary.into()), ..Reply::default() })
            }
            Step::Adopt { schema, heaviest } => {
                Arc::make_mut(&mut self.store).adopt(schema, *heaviest).map(|()| Reply::default())
            }
            Step::Fetch { rows, features } => Ok(self.store.fetch(rows, *features)),
            Step::Bin(grid) => self.bin(grid),
            Step::Route(_) if self.can_postpone() => {
                self.bands[1..].iter_mut().for_each(|band| band.postponed = Some(step.clone()));
                self.bands[0].execute(step)
            }
            _ => self.ask_bands(step),
        }
    }

    fn foresee(&mut self, params: &Params) {
        self.division = Division::new(self.store.data(), params, self.threads);
    }

    fn bands(&mut self) -> Vec<Band<'_>> {
        self.bands.iter_mut().map(|rows| Band { features: rows.features.clone(), rows }).collect()
    }

    fn fork(&self, threads: Threads) -> Option<Box<dyn Rows + '_>> {
        if threads.count() > 1 {
            return Some(Box::new(self.clone()));
        }
        // On one thread, bands would only repeat each other's work on the rows.
        let all = CpuBand::new(
            0..self.bands.last()?.features.end,
            self.bands[0].shards.shards(),
            threads,
        );
        Some(Box::new(Self { store: self.store.clone(), bands: vec![all], threads, ..*self }))
    }

    fn kept_rows(&self) -> Option<&[u32]> {
        self.store.kept_rows()
    }
}
