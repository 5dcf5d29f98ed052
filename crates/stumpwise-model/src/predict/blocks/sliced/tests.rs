use super::*;
use crate::samples::ModelGenerator;
use crate::{Column, Model, Node, Table};

/// A model of numeric features, of which the trees test all.
fn numeric_model(
    generator: &mut ModelGenerator,
    features: usize,
    rounds: usize,
    depth: usize,
) -> Model {
    let mut models = std::iter::repeat_with(|| generator.model(features, 0, 0));
    let mut model = models.find(Model::has_only_numbers).unwrap();
    while model.trees.len() < rounds || Tree::features_of(&model.trees).len() < features {
        model.push_tree(generator.tree(&model, depth));
    }
    model
}

/// Checks each row's leaf against a plain walk, with every kernel that the processor has. Gives the
/// number of columns of ranks.
fn check<K: Key>(model: &Model, table: &Table, parts: Parts) -> usize {
    let used = UsedFeatures::new(&model.schema, &model.trees);
    let layout = |tree| SlicedLayout::new(tree, parts);
    let layouts: Vec<_> = model.trees.iter().map(layout).collect();
    let sets = [InstructionSet::Baseline, InstructionSet::Avx2, InstructionSet::Avx512];
    let mut columns = 0;
    for set in sets.into_iter().filter(|&set| set <= InstructionSet::current()) {
        let sliced = SlicedTrees::<K>::new(&layouts, &used, set).unwrap();
        let (mut keys, mut block) = (KeyBlock::new(&used, ROWS, false), SlicedBlock::default());
        for first in (0..table.rows).step_by(ROWS) {
            let rows = first..table.rows.min(first + ROWS);
            keys.read(table.into(), &used, rows.clone());
            sliced.for_each_tree(&keys, &mut block, |tree, numbers| {
                for (row, &number) in rows.clone().zip(numbers) {
                    let expected = model.trees[tree].leaf(|at| table.columns[at].get(row));
                    let found = layouts[tree].leaves[number as usize].unwrap();
                    assert!(std::ptr::eq(found, expected), "{set:?}, tree {tree}, row {row}");
                }
            });
        }
        columns = sliced.columns.len();
    }
    columns
}

#[test]
fn every_layout_and_kernel_finds_the_leaves_of_a_plain_walk() {
    for (seed, features) in (0..).zip([1, 2, 16, 17, 32, 33, 48, 49, 64, 65, 256].repeat(3)) {
        let mut generator = ModelGenerator::new(seed);
        let depth = generator.pick(&[2, 6, 10]);
        let model = numeric_model(&mut generator, features, 4, depth);
        let mut table = generator.table(&model, ROWS + 40);
        if seed % 2 == 0 {
            let whole = |column: &Column| {
                (0..table.rows)
                    .map(|row| column.get(row).max(-3.0) as f32)
                    .collect::<Vec<_>>()
                    .into()
            };
            table.columns = table.columns.iter().map(whole).collect();
        }
        for parts in Parts::ALL {
            check::<u64>(&model, &table, parts);
            if table.columns.iter().all(|column| matches!(column, Column::F32(_))) {
                check::<u32>(&model, &table, parts);
            }
        }
    }
}

#[test]
fn a_feature_may_have_any_number_of_thresholds() {
    for (rounds, depth, columns) in [(3, 5, 1), (20, 9, 1), (160, 11, 2)] {
        let mut generator = ModelGenerator::new(1);
        let mut model = numeric_model(&mut generator, 1, rounds, depth);
        // Cubes crowd some buckets, and the rows lie on the thresholds as well as between them.
        let mut value = || (generator.below(400_000) as f32 - 100_000.0).powi(3);
        for node in model.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            if let Node::Split(split) = node {
                split.condition.rule = SplitRule::AtMost(value().into());
            }
        }
        let row = |row| if row % 50 == 0 { f32::NAN } else { value() };
        let table = Table::new(ROWS, vec![(0..ROWS).map(row).collect::<Vec<_>>().into()]).unwrap();
        assert_eq!(check::<u32>(&model, &table, Parts::ALL[3]), columns);
        assert_eq!(check::<u64>(&model, &table, Parts::ALL[0]), columns);
    }
}

#[test]
fn a_rank_counts_the_thresholds_below() {
    let mut generator = ModelGenerator::new(2);
    for count in [1, 2, 3, 100, 5_000, MAX_THRESHOLDS] {
        let step = generator.pick(&[1, 1_000]);
        let next = |key: &mut u32, _| {
            *key += 1 + generator.pick(&[0, 0, 0, 7, 40 * step]);
            Some(*key)
        };
        let sorted: Vec<u32> = (0..count).scan(5, next).collect();
        let near = |_| generator.pick(&sorted) + generator.below(3) as u32 - 1;
        let (mut keys, mut ranks): ([u32; ROWS], _) = (std::array::from_fn(near), [0; ROWS]);
        (keys[0], keys[1]) = (0, u32::MISSING);
        Thresholds::new(sorted.clone()).rank(&keys, &mut ranks);
        assert_eq!(ranks, keys.map(|key| sorted.partition_point(|&below| below < key) as u16));
    }
}
