//! Grows a tree: many nodes at a time, or best split first if its leaves are limited.

use std::collections::BinaryHeap;

use super::cost::Scorer;
use super::cuts::{Judge, LeastLeaf};
use super::search::Subject;
use super::split::{Batch, Choice, choose};
use super::{Objective, Plan};
use crate::params::CheckedParams;
use crate::random::mix;
use crate::rows::{Grid, NodeId, ROOT, Route, Rows, Step, SumJob, Wanted};
use crate::{Node, Result, Split, Threads, Tree};

/// Past this many sums in the histograms that wait for subtraction, more are not kept.
const KEPT_SUMS: usize = 1 << 25;

/// What is known of a node's rows.
#[derive(Clone, Debug, Default)]
pub struct Twig {
    pub node: NodeId,
    /// The channels' sums over the rows that were drawn.
    pub sums: Vec<u64>,
    /// The count of all its rows by group, then their cover.
    pub tally: Vec<u64>,
}

impl Twig {
    pub fn cover(&self) -> u64 {
        self.tally.last().copied().unwrap_or(0)
    }

    pub fn all_rows(&self) -> u64 {
        self.tally.iter().rev().skip(1).sum()
    }

    /// The rows that the tree is fitted to.
    pub fn drawn_rows(&self, objective: &Objective) -> u64 {
        objective.channels.count().map_or_else(|| self.all_rows(), |count| self.sums[count])
    }

    /// The children, given the left one's figures.
    fn children(&self, left: Twig) -> [Twig; 2] {
        let rest = |whole: &[u64], part: &[u64]| {
            whole.iter().zip(part).map(|(whole, part)| whole.saturating_sub(*part)).collect()
        };
        let right = Twig {
            node: left.node + 1,
            sums: rest(&self.sums, &left.sums),
            tally: rest(&self.tally, &left.tally),
        };
        [left, right]
    }
}

/// A grown tree, before its leaves have outputs.
pub struct Shape {
    /// Depth first, with `None` for each leaf.
    pub splits: Vec<Option<Split>>,
    /// From left to right.
    pub leaves: Vec<Twig>,
}

/// A node of the growing tree.
struct Bud {
    twig: Twig,
    depth: usize,
    /// The key of its random draws, which follows from its path and not from the order of growth.
    key: u64,
    histogram: Option<Wanted>,
    choice: Option<Choice>,
    left: Option<NodeId>,
}

/// Grows the tree of one round.
pub struct Grower<'a> {
    pub params: &'a CheckedParams,
    pub grid: &'a Grid,
    pub plan: Plan,
    pub objective: &'a Objective,
    pub threads: Threads,
}

struct Growth<'a> {
    of: &'a Grower<'a>,
    least_leaf: LeastLeaf,
    least_split: u64,
    root_weight: f64,
    buds: Vec<Bud>,
    /// Nodes with a split waiting, by gain if the best goes first and otherwise latest first.
    ready: BinaryHeap<(u64, std::cmp::Reverse<NodeId>)>,
    release: Vec<NodeId>,
    kept_sums: usize,
}

impl Grower<'_> {
    pub fn grow(&self, rows: &mut dyn Rows, root: Twig, key: u64) -> Result<Shape> {
        let (params, all_rows, root_weight) =
            (self.params, root.all_rows(), self.objective.weight(&root.sums));
        let least_leaf = LeastLeaf {
            rows: params.min_samples_leaf.of(all_rows),
            weight: params.min_weight_fraction_leaf * root_weight,
        };
        let mut growth = Growth {
            of: self,
            least_leaf,
            least_split: params
                .min_samples_split
                .of(all_rows)
                .max(least_leaf.rows.saturating_mul(2)),
            root_weight,
            buds: vec![Bud {
                twig: root,
                depth: 0,
                key,
                histogram: None,
                choice: None,
                left: None,
            }],
            ready: BinaryHeap::new(),
            release: Vec::new(),
            kept_sums: 0,
        };
        if let Some(judge) = growth.judge_if_splittable(ROOT) {
            // The root's size ignores the draw, so that its histogram can be carried.
            let wanted = self.plan.histogram(ROOT, all_rows, self.objective.channels);
            growth.search(rows, vec![SumJob::Direct(wanted)], vec![(wanted, judge)])?;
        }
        let most_nodes =
            params.max_leaf_nodes.map_or(usize::MAX, |leaves| leaves.saturating_mul(2) - 1);
        while !growth.ready.is_empty() && growth.buds.len() < most_nodes {
            let parents = growth.next_batch();
            growth.route(rows, &parents)?;
            if growth.buds.len() < most_nodes {
                growth.search_children(rows, &parents)?;
            }
        }
        Ok(growth.into_shape())
    }
}

impl<'a> Growth<'a> {
    fn bud(&self, node: NodeId) -> &Bud {
        &self.buds[node as usize]
    }

    fn sums_in(&self, histogram: Option<Wanted>) -> usize {
        histogram.map_or(0, |wanted| {
            self.of.grid.layout(wanted.resolution).cells() * self.of.objective.channels.width()
        })
    }

    fn gain(&self, choice: &Choice) -> f64 {
        let unit = self.of.objective.step_unit;
        (choice.saving / self.root_weight * unit * unit).min(1e300)
    }

    fn judge_if_splittable(&self, node: NodeId) -> Option<Judge<'a>> {
        let (bud, objective) = (self.bud(node), self.of.objective);
        if bud.depth >= self.of.params.max_depth
            || bud.twig.drawn_rows(objective) < self.least_split
        {
            return None;
        }
        let (scorer, weight) =
            (Scorer::new(objective, &bud.twig.sums), objective.weight(&bud.twig.sums));
        (weight >= 2.0 * self.least_leaf.weight && !scorer.is_pure()).then_some(Judge {
            objective,
            scorer,
            least: self.least_leaf,
            is_stump: self.of.params.max_depth == 1 && objective.channels.amounts() == 1,
        })
    }

    fn next_batch(&mut self) -> Vec<NodeId> {
        let (mut batch, mut sums) = (Vec::new(), 0);
        while let Some((_, std::cmp::Reverse(node))) = self.ready.pop() {
            batch.push(node);
            let bud = self.bud(node);
            sums += self.sums_in(Some(self.of.plan.histogram(
                node,
                bud.twig.all_rows(),
                self.of.objective.channels,
            )));
            self.kept_sums -= self.sums_in(bud.histogram);
            if self.of.params.max_leaf_nodes.is_some()
                || sums > self.of.plan.batch_sums(self.of.threads)
            {
                break;
            }
        }
        batch
    }

    /// Carries out these nodes' splits.
    fn route(&mut self, rows: &mut dyn Rows, parents: &[NodeId]) -> Result<()> {
        let count = self.of.objective.channels.count();
        let mut routes = Vec::with_capacity(parents.len());
        for (&node, left) in parents.iter().zip((self.buds.len() as NodeId..).step_by(2)) {
            let Bud { twig, choice: Some(choice), .. } = &mut self.buds[node as usize] else {
                continue;
            };
            // Missing values that the node never saw go to its larger child. Rows that were not
            // drawn may have them, so with counts at hand that is settled before routing.
            if let Some(count) = count.filter(|_| choice.missing_is_open) {
                (choice.test.missing_left, choice.missing_is_open) =
                    (2 * choice.left[count] > twig.sums[count], false);
            }
            routes.push(Route { node, left, test: choice.test.clone() });
        }
        let tallies = rows.execute(&Step::Route(routes))?.sums;
        for (&node, tally) in parents.iter().zip(tallies) {
            let left = self.buds.len() as NodeId;
            let Bud { twig, choice: Some(choice), depth, key, left: link, .. } =
                &mut self.buds[node as usize]
            else {
                continue;
            };
            let children =
                twig.children(Twig { node: left, sums: std::mem::take(&mut choice.left), tally });
            choice.test.missing_left |=
                choice.missing_is_open && children[0].cover() > children[1].cover();
            *link = Some(left);
            let (depth, key) = (*depth + 1, *key);
            let bud = |(twig, side)| Bud {
                twig,
                depth,
                key: mix(!key, side),
                histogram: None,
                choice: None,
                left: None,
            };
            self.buds.extend(children.into_iter().zip(0..).map(bud));
        }
        Ok(())
    }

    fn search_children(&mut self, rows: &mut dyn Rows, parents: &[NodeId]) -> Result<()> {
        let (mut jobs, mut judged) = (Vec::new(), Vec::new());
        for &parent in parents {
            let (held, left) = (self.bud(parent).histogram, self.bud(parent).left.unwrap_or(ROOT));
            let size = |node| self.bud(node).twig.drawn_rows(self.of.objective);
            let [smaller, larger] =
                if size(left) <= size(left + 1) { [left, left + 1] } else { [left + 1, left] };
            let [for_larger, mut for_smaller] = [larger, smaller].map(|node| {
                let judge = self.judge_if_splittable(node)?;
                Some((self.of.plan.histogram(node, size(node), self.of.objective.channels), judge))
            });
            let wanted = |child: &Option<(Wanted, Judge)>| child.as_ref().map(|child| child.0);
            match (held, wanted(&for_larger)) {
                (Some(held), Some(larger)) if larger.resolution <= held.resolution => {
                    if let Some((own, _)) = &mut for_smaller
                        && self.of.plan.subtracts_cells(size(smaller), larger.resolution)
                    {
                        own.resolution = larger.resolution;
                    }
                    jobs.push(SumJob::Subtract {
                        parent,
                        larger,
                        smaller,
                        keep: wanted(&for_smaller),
                    });
                }
                _ => {
                    jobs.extend(
                        [&for_larger, &for_smaller]
                            .into_iter()
                            .filter_map(wanted)
                            .map(SumJob::Direct),
                    );
                    self.release.extend(held.map(|_| parent));
                }
            }
            judged.extend([for_larger, for_smaller].into_iter().flatten());
        }
        if jobs.is_empty() { Ok(()) } else { self.search(rows, jobs, judged) }
    }

    /// Sums these nodes, finds their splits, and queues those that are worth making.
    fn search(
        &mut self,
        rows: &mut dyn Rows,
        jobs: Vec<SumJob>,
        nodes: Vec<(Wanted, Judge)>,
    ) -> Result<()> {
        let Grower { params, grid, plan, objective, threads } = *self.of;
        let subject = |(histogram, judge): (Wanted, _)| {
            let Bud { twig, key, .. } = self.bud(histogram.node);
            Subject {
                judge,
                grid,
                plan,
                histogram,
                rows: twig.drawn_rows(objective),
                weight: objective.weight(&twig.sums),
                key: *key,
                lowest_cost: Default::default(),
            }
        };
        let subjects: Vec<_> = nodes.into_iter().map(subject).collect();
        let features = grid.features.len();
        let sum = Step::Sum { jobs, release: std::mem::take(&mut self.release) };
        let batch = Batch {
            subjects: &subjects,
            sum,
            max_features: params.max_features.map_or(features, |most| most.of(features)),
        };
        for (subject, choice) in subjects.iter().zip(choose(rows, &batch, threads)?) {
            let (histogram, node) = (subject.histogram, subject.histogram.node);
            let choice = choice
                .filter(|choice| self.gain(choice) + f64::EPSILON >= params.min_impurity_decrease);
            let is_kept = choice.is_some()
                && self.kept_sums < KEPT_SUMS
                && self.bud(node).depth + 1 < params.max_depth;
            if let Some(choice) = &choice {
                let priority = if params.max_leaf_nodes.is_some() {
                    choice.saving.to_bits()
                } else {
                    node.into()
                };
                self.ready.push((priority, std::cmp::Reverse(node)));
            }
            self.release.extend((!is_kept).then_some(node));
            self.kept_sums += self.sums_in(is_kept.then_some(histogram));
            let bud = &mut self.buds[node as usize];
            (bud.choice, bud.histogram) = (choice, is_kept.then_some(histogram));
        }
        Ok(())
    }

    fn into_shape(mut self) -> Shape {
        let mut shape = Shape { splits: Vec::with_capacity(self.buds.len()), leaves: Vec::new() };
        let mut pending = vec![(ROOT, None)];
        while let Some((node, parent)) = pending.pop() {
            let position = shape.splits.len();
            if let Some(Some(Split { right, .. })) =
                parent.map(|parent: usize| &mut shape.splits[parent])
            {
                *right = position as u32;
            }
            let bud = &mut self.buds[node as usize];
            match bud.left.zip(bud.choice.take()) {
                Some((left, choice)) => {
                    let gain = self.gain(&choice);
                    shape.splits.push(Some(Split {
                        test: choice.test,
                        right: 0,
                        gain,
                        needs_f64: choice.needs_f64,
                    }));
                    pending.extend([(left + 1, Some(position)), (left, None)]);
                }
                None => {
                    shape.splits.push(None);
                    shape.leaves.push(std::mem::take(&mut bud.twig));
                }
            }
        }
        shape
    }
}

/// Sends the rows through a finished tree, and returns its leaves, without their sums.
pub fn replay(rows: &mut dyn Rows, tree: &Tree, root: Twig) -> Result<Vec<Twig>> {
    let (mut level, mut leaves, mut next_node) = (vec![(0, root)], Vec::new(), ROOT + 1);
    while !level.is_empty() {
        let (mut routes, mut parents) = (Vec::new(), Vec::new());
        for (position, twig) in level.drain(..) {
            if let Node::Split(split) = &tree.nodes[position] {
                routes.push(Route { node: twig.node, left: next_node, test: split.test.clone() });
                parents.push((twig, next_node, [position + 1, split.right as usize]));
                next_node += 2;
            } else {
                leaves.push((position, twig));
            }
        }
        if !routes.is_empty() {
            for ((twig, node, positions), tally) in
                parents.into_iter().zip(rows.execute(&Step::Route(routes))?.sums)
            {
                level.extend(positions.into_iter().zip(twig.children(Twig {
                    node,
                    sums: Vec::new(),
                    tally,
                })));
            }
        }
    }
    leaves.sort_by_key(|leaf| leaf.0);
    Ok(leaves.into_iter().map(|leaf| leaf.1).collect())
}
