//! Tests of the model file and its validation.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::samples::Sampler;
use crate::*;

fn leaf(class: u32) -> Value {
    json!({"leaf": {"output": {"class": class}, "rows": 2, "cover": 0.25, "weight": 0.25}})
}

fn split(feature: u32, left: Value, right: usize) -> Value {
    let test = json!({"feature": feature, "left": left, "missing_left": true});
    json!({"split": {"test": test, "right": right, "gain": 0.1}})
}

/// A file of version 1, which every later release has to read.
fn file() -> Value {
    let (by_size, by_colour) = (json!({"at_most": "inf"}), json!({"one_of": [1]}));
    let nodes = [split(0, by_size, 4), split(1, by_colour, 3), leaf(0), leaf(1), leaf(0)];
    json!({
        "format_version": 1,
        "params": {"max_depth": 2},
        "schema": {
            "names": ["size", "colour"],
            "kinds": ["number", {"categories": ["blue", "red"]}],
            "classes": ["no", "yes"],
            "target": "label",
            "label_type": null,
        },
        "class_shares": [0.5, 0.5],
        "base_scores": [0.0],
        "probability_factor": 1.0,
        "stop_reason": "n_estimators",
        "validation_loss": [],
        "trees": [{"vote": 1.5, "rate": 1.0, "error": 0.2, "log_normalizer": -0.2, "nodes": nodes}],
    })
}

fn load(file: &Value) -> Result<Model> {
    Model::from_json(file.to_string().as_bytes())
}

fn changed(pointer: &str, value: Value) -> Value {
    let mut file = file();
    *file.pointer_mut(pointer).unwrap() = value;
    file
}

#[test]
fn a_file_of_version_1_predicts() {
    let colours = Column::from_names([Some("red"), Some("blue")]);
    let table = Table::new(2, vec![vec![1.0, 2.0].into(), colours]).unwrap();
    assert_eq!(load(&file()).unwrap().predict(&table).unwrap(), [&"no".into(), &"yes".into()]);
}

#[test]
fn each_kind_of_damage_is_named() {
    let node = |at: usize, field: &str| format!("/trees/0/nodes/{at}/{field}");
    let cases = [
        ("/format_version".into(), json!(2), "newer stumpwise"),
        ("/format_version".into(), json!(0), "format_version 0"),
        ("/schema/names".into(), json!(["size"]), "names and kinds"),
        ("/schema/names/1".into(), json!("size"), "repeated"),
        ("/schema/kinds/1/categories/1".into(), json!("blue"), "categories must be sorted"),
        ("/schema/classes/0".into(), json!("zebra"), "classes must be sorted"),
        ("/schema/classes".into(), json!(null), "class_shares"),
        ("/class_shares".into(), json!([0, 0]), "no class has any share"),
        ("/class_shares/0".into(), json!(-1), "class_shares"),
        ("/base_scores".into(), json!([]), "base_scores"),
        ("/probability_factor".into(), json!(0), "probability_factor"),
        ("/trees".into(), json!([]), "no trees"),
        ("/trees/0/vote".into(), json!(0), "no vote"),
        ("/trees/0/vote".into(), json!(1e308), "too large"),
        ("/trees/0/rate".into(), json!(-1), "negative"),
        ("/trees/0/error".into(), json!(2), "error"),
        (node(0, "split/right"), json!(0), "tree 0: node 4 is out of place"),
        (node(1, "split/right"), json!(4), "node 3 is out of place"),
        ("/trees/0/nodes/0".into(), leaf(0), "node 1 is out of place"),
        ("/trees/0/nodes/4".into(), split(0, json!({"at_most": 1}), 6), "lacks a child"),
        (node(0, "split/test/feature"), json!(2), "node 0: its feature"),
        (node(0, "split/test/feature"), json!(1), "kind"),
        (node(1, "split/test/feature"), json!(0), "kind"),
        (node(0, "split/test/left/at_most"), json!("nan"), "not a number"),
        (node(1, "split/test/left/one_of"), json!([2]), "one_of"),
        (node(1, "split/test/left/one_of"), json!([1, 0]), "one_of"),
        (node(2, "leaf/output/class"), json!(2), "node 2: its class"),
        (node(2, "leaf/output"), json!({"values": [1, 2]}), "number of values"),
        (node(2, "leaf/cover"), json!(-1), "cover"),
        (node(2, "leaf/rows"), json!(u64::MAX), "too many rows"),
    ];
    for (pointer, value, cause) in cases {
        let file = changed(&pointer, value);
        let by_serde = serde_json::from_value::<Model>(file.clone()).unwrap_err().to_string();
        for message in [load(&file).unwrap_err().to_string(), by_serde] {
            assert!(message.contains(cause), "{pointer}: {message}");
        }
    }
}

#[test]
fn a_newer_version_is_named_whatever_it_holds() {
    let message = load(&json!({"forest": [], "format_version": 7})).unwrap_err().to_string();
    assert!(message.contains("format_version is 7"), "{message}");
}

#[test]
fn depth_nesting_and_size_have_limits() {
    let chain = |depth: usize| {
        let level = |at: usize| [split(0, json!({"at_most": at}), 2 * at + 2), leaf(0)];
        changed("/trees/0/nodes", (0..depth).flat_map(level).chain([leaf(1)]).collect())
    };
    assert!(load(&chain(limits::DEPTH)).is_ok());
    assert!(load(&chain(limits::DEPTH + 1)).unwrap_err().to_string().contains("limit of 1000"));

    let nested = format!(r#"{{"schema": {{"classes": {}"#, "[".repeat(100_000));
    let message = Model::from_json(nested.as_bytes()).unwrap_err().to_string();
    assert!(message.contains("recursion limit"), "{message}");

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(limits::MODEL_BYTES as u64 + 1).unwrap();
    assert!(matches!(Model::load(&huge), Err(Error::Limit { .. })));
}

#[test]
fn an_outside_learner_round_trips_but_is_never_a_file() {
    let model = load(&changed("/trees/0/nodes", json!([]))).unwrap();
    let bytes = model.to_json().unwrap();
    assert_eq!(Model::from_json(&bytes).unwrap(), model);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();
    assert!(model.save(&file).unwrap_err().to_string().contains("pickle"));
    assert_eq!(std::fs::read(&file).unwrap(), bytes);
    assert!(Model::load(&file).is_err());
}

/// The JSON pointer of everything in `value`.
fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, inner)| (key.clone(), inner));
    let items =
        value.as_array().into_iter().flatten().zip(0..).map(|(inner, at)| (format!("{at}"), inner));
    fields.chain(items).for_each(|(key, inner)| pointers(inner, format!("{here}/{key}"), all));
    all.push(here);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn models_round_trip_exactly(seed: u64) {
        let model = Sampler::new(seed).model(3, 3, 3);
        prop_assert_eq!(Model::from_json(&model.to_json().unwrap()).unwrap(), model);
    }

    #[test]
    fn a_damaged_model_is_refused_or_predicts(seed: u64, place: Index, donor: Index) {
        let mut sampler = Sampler::new(seed);
        let mut file = serde_json::to_value(sampler.model(2, 2, 2)).unwrap();
        let mut all = Vec::new();
        pointers(&file, String::new(), &mut all);
        let transplant = file.pointer(&all[donor.index(all.len())]).unwrap().clone();
        let values = [json!(0), json!(1), json!(-1), json!(1e308), json!(u32::MAX), json!([]), transplant];
        *file.pointer_mut(&all[place.index(all.len())]).unwrap() = sampler.pick(&values);
        if let Some(model) = load(&file).ok().filter(|model| !model.has_custom_learner()) {
            let scores = model.scores(&sampler.table(&model, 20), Threads::ONE).unwrap();
            prop_assert!(scores.values.iter().all(|score| score.is_finite()));
            if model.task() == Task::Classification {
                prop_assert!(model.probabilities(&scores).iter().all(|share| share.is_finite()));
            }
        }
    }
}
