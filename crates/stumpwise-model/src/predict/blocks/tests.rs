use crate::samples::ModelGenerator;
use crate::support::{RoundScorer, leaf_totals};
use crate::{LeafValue, Model, Node, RunningScores, Scores, SparseRows, Table, Task, Threads};

/// Each row's weighted median, by sorting.
fn sorted_medians(model: &Model, encoded: &Table) -> Vec<f64> {
    let median = |row| {
        let weighted = |tree: &crate::Tree| {
            let leaf = tree.leaf(|feature| encoded.columns[feature].get(row));
            let LeafValue::Values(value) = &leaf.value else { unreachable!() };
            (value[0], (tree.vote * 10.0).round())
        };
        let mut values: Vec<_> = model.trees.iter().map(weighted).collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut short = values.iter().map(|weighted| weighted.1).sum::<f64>() / 2.0;
        let reaches_half = |weighted: &&(f64, f64)| {
            short -= weighted.1;
            short <= 0.0
        };
        values.iter().find(reaches_half).unwrap().0
    };
    (0..encoded.rows).map(median).collect()
}

fn walked(model: &Model, encoded: &Table) -> Scores {
    let mut running = RunningScores::new(model, encoded.rows);
    model.trees.iter().for_each(|tree| running.walk_tree(model, tree, encoded));
    running.scores().clone()
}

#[test]
fn every_way_to_predict_gives_the_bits_of_a_plain_walk() {
    for seed in 0..400 {
        let mut generator = ModelGenerator::new(seed);
        let shapes = [(3, 70, 1), (6, 12, 2), (6, 12, 3), (9, 4, 6), (9, 3, 11), (2500, 24, 8)];
        let (features, rounds, depth) = generator.pick(&shapes[..if seed < 60 { 6 } else { 5 }]);
        let model = generator.model(features, rounds, depth);
        let rows = generator.pick(&[0, 1, 3, 5, 30, 256, 257, 700, 1024]);
        let rows = if seed % 100 == 99 { 9_000 } else { rows };
        let table = generator.table(&model, rows);
        let encoded = model.encode(table.view()).unwrap();
        let expected = walked(&model, &encoded);

        for threads in [Threads::ONE, Threads::exactly(3)] {
            assert_eq!(model.scores(&table, threads).unwrap(), expected, "seed {seed}");
        }
        let mut staged = model.staged(table.view(), Threads::exactly(3)).unwrap();
        let mut running = RunningScores::new(&model, rows);
        for trees in model.rounds() {
            trees.iter().for_each(|tree| running.walk_tree(&model, tree, &encoded));
            assert_eq!(staged.advance(&model), Some(running.scores()), "seed {seed}");
        }
        assert_eq!(staged.advance(&model), None);

        if model.task() == Task::Regression {
            assert_eq!(expected.flat(), sorted_medians(&model, &encoded), "seed {seed}");
        } else {
            assert_eq!(model.predict_proba(&table).unwrap(), model.probabilities(&expected));
            let classes = model.predict_classes(&table, Threads::ONE).unwrap();
            assert_eq!(classes, model.classes(&expected));
        }
    }
}

#[test]
fn medians_of_many_leaves_and_uneven_votes_are_those_of_a_plain_walk() {
    let mut generator = ModelGenerator::new(5);
    let is_median = |model: &Model| model.task() == Task::Regression && model.has_only_numbers();
    let start = std::iter::repeat_with(|| generator.model(3, 0, 0)).find(is_median).unwrap();
    // The last has more leaves than 16 bits can rank.
    for (rounds, depth) in [(1, 2), (2, 3), (17, 3), (333, 2), (100, 12)] {
        let mut model = start.clone();
        for round in 0..rounds {
            let mut tree = generator.tree(&model, depth);
            let size = if round < 2 { 0.0 } else { generator.pick(&[1e-3, 1.0, 1.0, 30.0]) };
            tree.vote = size * (1 + generator.below(1000)) as f64;
            model.push_tree(tree);
        }
        let leaves = model.trees.iter().flat_map(crate::Tree::leaves).count();
        assert_eq!(leaves > 1 << 16, depth == 12);
        let encoded = model.encode(generator.table(&model, 530)).unwrap();
        let mut staged = model.staged(encoded.view(), Threads::ONE).unwrap();
        let mut running = RunningScores::new(&model, encoded.rows);
        for tree in &model.trees {
            running.walk_tree(&model, tree, &encoded);
            assert_eq!(staged.advance(&model), Some(running.scores()), "{rounds} rounds");
        }
        assert_eq!(&model.scores(&encoded, Threads::ONE).unwrap(), running.scores());
    }
}

#[test]
fn sparse_rows_predict_as_their_columns_do() {
    let mut compared = 0;
    for seed in 0..120 {
        let mut generator = ModelGenerator::new(seed);
        let (columns, depth) = generator.pick(&[(4, 2), (30, 7)]);
        let model = generator.model(columns, 6, depth);
        let rows = generator.pick(&[0, 1, 300, 600]);
        let table = generator.table(&model, rows);
        let (mut starts, mut features, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in 0..rows {
            // Out of order, and with each entry stored in two halves.
            for (feature, column) in table.columns.iter().enumerate().rev() {
                let count = if column.get(row) == 0.0 { 0 } else { 2 };
                features.extend(std::iter::repeat_n(feature as u32, count));
                values.extend(std::iter::repeat_n(column.get(row) / 2.0, count));
            }
            starts.push(values.len());
        }
        let matrix = SparseRows::from_f64(columns, &starts, &features, &values).unwrap();
        let scores = model.scores(&matrix, Threads::ONE);
        if model.has_only_numbers() {
            assert_eq!(scores.unwrap(), walked(&model, &table), "seed {seed}");
            compared += 1;
        } else {
            assert!(scores.is_err());
        }
    }
    assert!(compared > 40);
}

#[test]
fn probabilities_are_the_softmax_of_the_classes_that_had_weight() {
    for seed in 0..60 {
        let mut generator = ModelGenerator::new(seed);
        let mut model = generator.model(4, 9, 2);
        if model.task() == Task::Regression {
            continue;
        }
        if seed % 2 == 0 {
            let absent = generator.below(model.class_shares.len());
            model.class_shares[absent] = 0.0;
        }
        let scores = model.scores(&generator.table(&model, 300), Threads::ONE).unwrap();
        let (classes, probabilities) = (model.classes(&scores), model.probabilities(&scores));
        for (row, scores) in scores.values.rows().into_iter().enumerate() {
            let mut odds = vec![0.0; model.class_shares.len()];
            model.class_scores(scores).for_each(|(class, score)| odds[class] = (0.7 * score).exp());
            for (found, expected) in probabilities.row(row).iter().zip(&odds) {
                assert!((found - expected / odds.iter().sum::<f64>()).abs() < 1e-14);
            }
            let top = model.class_scores(scores).map(|pair| pair.1).fold(f64::MIN, f64::max);
            let first_best = model.class_scores(scores).find(|pair| pair.1 == top).unwrap().0;
            assert_eq!(classes[row] as usize, first_best);
        }
    }
}

#[test]
fn scores_by_round_and_totals_by_leaf_agree_with_a_plain_walk() {
    for seed in 0..60 {
        let mut generator = ModelGenerator::new(seed);
        let depth = generator.pick(&[1, 3, 8]);
        let model = generator.model(5, 4, depth);
        let rows = generator.pick(&[1, 2, 3, 4, 100]);
        let encoded = model.encode(generator.table(&model, rows)).unwrap();

        let (mut running, mut rounds) = (RunningScores::new(&model, rows), 0);
        RoundScorer::new(&model, &encoded).for_each_round(&encoded, 0..rows, |round, scores| {
            let trees = model.rounds().nth(round).unwrap();
            trees.iter().for_each(|tree| running.walk_tree(&model, tree, &encoded));
            assert_eq!(scores, &*running.scores().flat(), "seed {seed}");
            rounds += 1;
        });
        assert_eq!(rounds, 4);

        let weights: Vec<f64> = (0..rows).map(|row| (row % 3) as f64).collect();
        let tree = &model.trees[0];
        let leaf_of = |row| tree.leaf(|feature| encoded.columns[feature].get(row));
        let totals = leaf_totals(&model, std::slice::from_ref(tree), &encoded, &weights);
        assert_eq!(totals.len(), tree.leaves().count());
        for (leaf, total) in totals {
            let inside = (0..rows).filter(|&row| std::ptr::eq(leaf_of(row), leaf));
            let inside: Vec<f64> =
                inside.map(|row| weights[row]).filter(|&weight| weight > 0.0).collect();
            assert_eq!((total.rows, total.weight), (inside.len() as u64, inside.iter().sum()));
        }
    }
}

#[test]
fn changing_a_model_changes_its_next_prediction() {
    let mut generator = ModelGenerator::new(2);
    let mut model = generator.model(4, 6, 2);
    let encoded = model.encode(generator.table(&model, 50)).unwrap();
    let changes: [fn(&mut Model); 4] = [
        |_| {},
        |model| model.truncate(3),
        |model| model.push_tree(model.trees[0].clone()),
        |model| model.set_base_scores(vec![0.25; model.base_scores.len()]),
    ];
    for change in changes {
        change(&mut model);
        let scores = model.final_scores(&encoded, Threads::ONE.into()).unwrap();
        assert_eq!(scores, walked(&model, &encoded));
    }
}

#[test]
#[should_panic = "a tree is malformed"]
fn a_malformed_tree_from_a_trainer_never_reaches_the_unchecked_loads() {
    let mut generator = ModelGenerator::new(3);
    let mut model = generator.model(4, 3, 9);
    let mut tree = model.trees.iter().max_by_key(|tree| tree.nodes.len()).unwrap().clone();
    let Node::Split(root) = &mut tree.nodes[0] else { unreachable!() };
    root.right = 2;
    model.push_tree(tree);
    _ = model.scores(&generator.table(&model, 200), Threads::ONE);
}
