//! Answers probes: from a node's histogram where it is fine enough, and otherwise from its rows.

use stumpwise::Result;
use stumpwise::rows::{Entries, Inquiry, NodeId, Probe, Reply, cell_of};

use crate::driver::Address;
use crate::histograms::merge;
use crate::queue::{Queue, Shape, THREADS};
use crate::state::{Fixed, NONE, State, node_table};

/// Room is first made for at most this many words of listed rows. If they need more, the probes
/// are run again.
const FIRST_ROOM: usize = 1 << 22;

/// Up to this many words of listed rows come back with the cells, before their number is known.
const EAGER: usize = 1 << 15;

/// The kernels' `Probe`.
type Asked = [u64; 7];

impl State {
    pub fn inspect(
        &self,
        queue: &mut Queue,
        fixed: &Fixed,
        inquiries: &[Inquiry],
    ) -> Result<Reply> {
        let (width, record) = (self.channels.width(), 2 + self.channels.amounts());
        let mut lengths: Vec<usize> = inquiries
            .iter()
            .map(|inquiry| width * inquiry.probes.iter().map(Probe::cells).sum::<usize>())
            .collect();
        let listing = inquiries
            .iter()
            .flat_map(|inquiry| inquiry.probes.iter().map(|probe| (inquiry.node, probe)));
        let most_rows = |(node, probe): (NodeId, &Probe)| {
            let [first, end] = fixed.table.indexed(probe.feature as usize, probe.first, probe.last);
            (end - first).min(self.sizes[&node]) as usize
        };
        let most: usize = listing.filter(|(_, probe)| probe.shift.is_none()).map(most_rows).sum();
        let (cell_words, mut room) = (lengths.iter().sum::<usize>(), most.min(FIRST_ROOM / record));
        lengths.extend([1, room.min(EAGER / record) * record]);
        loop {
            // The cells, the number of listed rows, and those rows lie one after the other.
            let out = queue.temporary(cell_words + 1 + room * record)?;
            let count = out + 8 * cell_words as u64;
            queue.fill_zero(out, cell_words + 1)?;
            let (merges, asked) = self.sort_probes(fixed, inquiries, out);
            self.run_merges(queue, &merges)?;
            self.probe_rows(queue, asked, [count, count + 8, room as u64])?;
            let mut sums = queue.download_lists(out, &lengths)?;
            let (mut records, listed) =
                (sums.pop().unwrap_or_default(), sums.pop().map_or(0, |count| count[0] as usize));
            if listed > room {
                room = listed;
                continue;
            }
            records.truncate(listed * record);
            let (rest, missing) =
                (count + 8 + 8 * records.len() as u64, listed * record - records.len());
            queue.read(rest, missing, |piece| records.extend_from_slice(piece))?;
            return Ok(Reply {
                sums,
                entries: entries_of(inquiries, &records, record),
                ..Reply::default()
            });
        }
    }

    /// The merges that answer some probes, and the other probes, which need rows.
    fn sort_probes(
        &self,
        fixed: &Fixed,
        inquiries: &[Inquiry],
        mut out: Address,
    ) -> (Vec<[u64; 6]>, Vec<Asked>) {
        let (mut merges, mut asked, mut lists) = (Vec::new(), Vec::new(), 0..);
        let cell_bytes = 8 * self.channels.width() as u64;
        for Inquiry { node, probes } in inquiries {
            let histogram = self.histograms[node];
            let layout = fixed.grid.layout(histogram.resolution);
            for probe in probes {
                let (feature, Probe { first, last, .. }) = (probe.feature as usize, *probe);
                let held = layout.shifts[feature];
                if let Some(shift) = probe.shift.filter(|&shift| shift >= held) {
                    let cells = cell_of(first, held)..cell_of(last, held) + 1;
                    let skipped =
                        (cells.start - fixed.grid.features[feature].cells(held).start) as u64;
                    merges.push(merge(
                        self.cells_of(histogram.address, layout, feature) + skipped * cell_bytes,
                        cells,
                        shift - held,
                        0,
                        out,
                    ));
                } else {
                    let (shift, out) = probe.shift.map_or_else(
                        || (NONE, lists.next().unwrap_or(0)),
                        |shift| (shift.into(), out),
                    );
                    let [from, to] = fixed.table.indexed(feature, first, last);
                    asked.push([
                        (*node).into(),
                        (feature as u64) << 32 | u64::from(first),
                        last.into(),
                        shift,
                        out,
                        from,
                        to,
                    ]);
                }
                out += probe.cells() as u64 * cell_bytes;
            }
        }
        (merges, asked)
    }

    fn probe_rows(
        &self,
        queue: &mut Queue,
        mut asked: Vec<Asked>,
        records: [u64; 3],
    ) -> Result<()> {
        let indexed = asked.iter().map(|probe| (probe[6] - probe[5]) as usize);
        if indexed.clone().sum::<usize>() <= 4 * self.rows {
            let longest = indexed.max().unwrap_or(0).div_ceil(THREADS);
            let down = longest.min(64 * queue.gpu.processors / asked.len().max(1)).max(1);
            let posted = queue.post(&asked)?;
            return queue.launch(
                "probe_by_index",
                Shape::blocks(asked.len(), down),
                &[&self.shard, &[posted], &records],
            );
        }
        asked.sort_unstable();
        let mut end = 0;
        let of_node = |probes: &[Asked]| {
            end += probes.len() as u64;
            (probes[0][0] as NodeId, (end - probes.len() as u64) << 32 | end)
        };
        let nodes: Vec<_> = asked.chunk_by(|a, b| a[0] == b[0]).map(of_node).collect();
        let (table, posted) = (node_table(queue, nodes.iter().copied())?, queue.post(&asked)?);
        queue.launch(
            "probe_by_rows",
            queue.covering(self.rows),
            &[&self.shard, &table, &[posted], &records],
        )
    }
}

/// Sorts records, each of which names its probe, into the entries of each inquiry.
fn entries_of(inquiries: &[Inquiry], records: &[u64], record: usize) -> Vec<Vec<Entries>> {
    let lists =
        |inquiry: &Inquiry| inquiry.probes.iter().filter(|probe| probe.shift.is_none()).count();
    let list_of = |record: &[u64]| (record[0] >> 16) as usize;
    let mut starts = vec![0; inquiries.iter().map(lists).sum::<usize>() + 1];
    records.chunks_exact(record).for_each(|record| starts[list_of(record) + 1] += 1);
    (1..starts.len()).for_each(|list| starts[list] += starts[list - 1]);
    let (mut sorted, mut cursors) = (vec![&[][..]; records.len() / record], starts.clone());
    for record in records.chunks_exact(record) {
        sorted[cursors[list_of(record)]] = record;
        cursors[list_of(record)] += 1;
    }
    let mut next = 0;
    let entries = |inquiry: &Inquiry| {
        let starts = &starts[next..=next + lists(inquiry)];
        next += starts.len() - 1;
        let own = &sorted[starts[0]..starts[starts.len() - 1]];
        vec![Entries {
            ends: starts[1..].iter().map(|end| end - starts[0]).collect(),
            values: own.iter().map(|record| f64::from_bits(record[1])).collect(),
            groups: own.iter().map(|record| record[0] as u16).collect(),
            amounts: own.iter().flat_map(|record| &record[2..]).copied().collect(),
        }]
    };
    inquiries.iter().map(entries).collect()
}
