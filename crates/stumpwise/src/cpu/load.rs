//! Works out every row's amounts from its scores.

use super::buffer::Buffer;
use super::shard::{Source, State};
use crate::math;
use crate::rows::formula::{huber, image, log_loss, newton, sigmoid};
use crate::rows::{Formula, NO_GROUP, ROOT, Reply};

/// Rows are loaded in blocks, so that each stage is a loop of its own that vectorises.
const BLOCK: usize = 256;

/// One figure of each row of a block.
type Lane<T = f64> = [T; BLOCK];

impl State {
    pub fn load(&mut self, source: Source, formula: &Formula, factors: &[f64]) -> Reply {
        let (outputs, width) = (self.outputs(), self.channels.width());
        if self.amounts.is_empty() {
            self.amounts = Buffer::zeroed(source.rows * width);
        }
        self.times.clear();
        self.replace_draw(Vec::new());
        self.nodes[ROOT as usize].forget_histogram(source);
        let is_weighted = !matches!(formula, Formula::Resampled { .. });
        let originals = source.data.weights().filter(|_| is_weighted);
        let (mut root, mut block) = (vec![0; width], Block::new(outputs, width));
        for start in (0..source.rows).step_by(BLOCK) {
            let rows = start..source.rows.min(start + BLOCK);
            block.begin(
                &self.groups[rows.clone()],
                factors,
                originals.map(|all| &all[source.offset + start..]),
            );
            let scores = &mut self.scores[rows.start * outputs..rows.end * outputs];
            match formula {
                &Formula::OneVsRest { low, high, top } => {
                    scores.iter_mut().for_each(|score| *score = score.min(high).max(low));
                    transpose(scores, &mut block.first);
                    one_vs_rest(&mut block, top, &mut self.weights[rows.clone()]);
                }
                Formula::Given { directions, hessians } => {
                    let from = (source.first_row as usize + start) * outputs;
                    transpose(&directions[from..][..scores.len()], &mut block.first);
                    transpose(&hessians[from..][..scores.len()], &mut block.second);
                    pack_newton(&mut block);
                }
                _ => {
                    transpose(scores, &mut block.first);
                    derivatives(
                        &mut block,
                        formula,
                        source.targets().get(rows.clone()).unwrap_or_default(),
                    );
                    pack_newton(&mut block);
                }
            }
            finish(&mut block, &mut self.amounts[rows.start * width..rows.end * width], &mut root);
        }
        vec![root].into()
    }
}

/// Some rows' figures, with a lane for each output or channel. Spare places belong to no group.
struct Block {
    groups: Lane<u16>,
    weights: Lane,
    /// The scores, and then the descent directions.
    first: Vec<Lane>,
    /// The Hessians.
    second: Vec<Lane>,
    amounts: Vec<Lane<u64>>,
}

impl Block {
    fn new(outputs: usize, width: usize) -> Self {
        let lanes = vec![[0.0; BLOCK]; outputs];
        Self {
            groups: [NO_GROUP; BLOCK],
            weights: [0.0; BLOCK],
            first: lanes.clone(),
            second: lanes,
            amounts: vec![[0; BLOCK]; width],
        }
    }

    fn begin(&mut self, groups: &[u16], factors: &[f64], originals: Option<&[f64]>) {
        self.groups[..groups.len()].copy_from_slice(groups);
        self.groups[groups.len()..].fill(NO_GROUP);
        spread_by_group(factors, groups, &mut self.weights);
        for (weight, original) in self.weights.iter_mut().zip(originals.unwrap_or_default()) {
            *weight *= original;
        }
    }
}

fn transpose(by_row: &[f64], lanes: &mut [Lane]) {
    if let [lane] = lanes {
        return lane[..by_row.len()].copy_from_slice(by_row);
    }
    let outputs = lanes.len();
    for (output, lane) in lanes.iter_mut().enumerate() {
        lane.iter_mut().zip(by_row.chunks_exact(outputs)).for_each(|(own, row)| *own = row[output]);
    }
}

vectorized! {
    /// Writes the figure of each row's group, or 0 if it has none.
    pub fn spread_by_group(figures: &[f64], groups: &[u16], out: &mut [f64]) {
        let out = &mut out[..groups.len()];
        if let &[first] | &[first, _] = figures {
            let second = figures.get(1).copied().unwrap_or(0.0);
            for at in 0..groups.len() {
                out[at] = if groups[at] == 0 { first } else if groups[at] == 1 { second } else { 0.0 };
            }
        } else {
            for at in 0..groups.len() {
                out[at] = figures.get(usize::from(groups[at])).copied().unwrap_or(0.0);
            }
        }
    }
}

vectorized! {
    /// Turns scores into the descent directions and Hessians of the built-in losses.
    fn derivatives(block: &mut Block, formula: &Formula, targets: &[f64]) {
        let Block { groups, first, second, .. } = block;
        match *formula {
            Formula::Logistic => {
                let (first, second) = (&mut first[0], &mut second[0]);
                for at in 0..BLOCK {
                    (first[at], second[at]) = log_loss(sigmoid(first[at]), groups[at] == 1);
                }
            }
            Formula::Residual { delta, scale } | Formula::Resampled { scale: scale @ delta } => {
                let (first, second) = (&mut first[0], &mut second[0]);
                for at in 0..targets.len().min(BLOCK) {
                    (first[at], second[at]) = huber(targets[at] - first[at], delta, scale);
                }
            }
            Formula::Softmax => {
                let (mut top, mut total) = ([f64::MIN; BLOCK], [0.0; BLOCK]);
                for scores in first.iter() {
                    for at in 0..BLOCK {
                        top[at] = top[at].max(scores[at]);
                    }
                }
                for scores in first.iter_mut() {
                    for at in 0..BLOCK {
                        scores[at] = math::exp(scores[at] - top[at]);
                        total[at] += scores[at];
                    }
                }
                for output in 0..first.len() {
                    let (first, second) = (&mut first[output], &mut second[output]);
                    for at in 0..BLOCK {
                        (first[at], second[at]) = log_loss(first[at] / total[at], groups[at] == output as u16);
                    }
                }
            }
            Formula::OneVsRest { .. } | Formula::Given { .. } => {}
        }
    }
}

vectorized! {
    fn pack_newton(block: &mut Block) {
        for (output, [curvature, up, down]) in block.amounts.as_chunks_mut().0.iter_mut().enumerate() {
            let (directions, hessians) = (&block.first[output], &block.second[output]);
            for at in 0..BLOCK {
                [curvature[at], up[at], down[at]] = newton(block.weights[at], directions[at], hessians[at]);
            }
        }
    }
}

vectorized! {
    /// Turns scores into weights for and against each group, and leaves their mean in `means`.
    fn one_vs_rest(block: &mut Block, top: f64, means: &mut [f64]) {
        let mut total = [0.0; BLOCK];
        for (output, [against, in_favour]) in block.amounts.as_chunks_mut().0.iter_mut().take(block.first.len()).enumerate() {
            let scores = &block.first[output];
            for at in 0..BLOCK {
                let factor = math::exp(scores[at] - top);
                let (amount, is_own) = (image(block.weights[at] * factor), block.groups[at] == output as u16);
                (against[at], in_favour[at]) = if is_own { (0, amount) } else { (amount, 0) };
                total[at] += factor;
            }
        }
        for at in 0..means.len().min(BLOCK) {
            means[at] = block.weights[at] * total[at] / block.first.len() as f64;
        }
    }
}

vectorized! {
    /// Counts the rows, adds those that take part to the root, and writes all out row by row.
    fn finish(block: &mut Block, out: &mut [u64], root: &mut [u64]) {
        let width = block.amounts.len();
        block.amounts[width - 1] = [1; BLOCK];
        for (lane, root) in block.amounts.iter().zip(root) {
            let mut sum = 0u64;
            for (&amount, &group) in lane.iter().zip(&block.groups) {
                sum = sum.wrapping_add(if group == NO_GROUP { 0 } else { amount });
            }
            *root += sum;
        }
        if let [curvature, up, down, _] = &block.amounts[..] {
            let out = out.as_chunks_mut::<4>().0;
            for at in 0..out.len().min(BLOCK) {
                out[at] = [curvature[at], up[at], down[at], 1];
            }
            return;
        }
        for (at, row) in out.chunks_exact_mut(width).take(BLOCK).enumerate() {
            row.iter_mut().zip(&block.amounts).for_each(|(amount, lane)| *amount = lane[at % BLOCK]);
        }
    }
}
