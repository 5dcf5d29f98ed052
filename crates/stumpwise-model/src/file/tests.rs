//! Tests of the model file and its validation.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::samples::ModelGenerator;
use crate::*;

const ENCODINGS: [ModelEncoding; 2] = [ModelEncoding::Json, ModelEncoding::Binary];

fn schema() -> Value {
    json!({
        "names": ["size", "colour"],
        "kinds": ["number", {"categories": ["blue", "red"]}],
        "classes": ["no", "yes"],
        "target": "label",
        "label_type": null,
    })
}

fn leaf(class: u32) -> Value {
    json!({"leaf": {"output": {"class": class}, "rows": 2, "cover": 0.25, "weight": 0.25}})
}

fn split(feature: u32, left: Value, right: usize) -> Value {
    let test = json!({"feature": feature, "left": left, "missing_left": true});
    json!({"split": {"test": test, "right": right, "gain": 0.1}})
}

fn format_1() -> Value {
    let (by_size, by_colour) = (json!({"at_most": "inf"}), json!({"one_of": [1]}));
    let nodes = [split(0, by_size, 4), split(1, by_colour, 3), leaf(0), leaf(1), leaf(0)];
    json!({
        "format_version": 1,
        "params": {"max_depth": 2},
        "schema": schema(),
        "class_shares": [0.5, 0.5],
        "base_scores": [0.0],
        "probability_factor": 0.5,
        "stop_reason": "n_estimators",
        "validation_loss": [],
        "trees": [{"vote": 1.5, "rate": 1.0, "error": 0.2, "log_normalizer": -0.2, "nodes": nodes}],
    })
}

/// The same model as [`format_1`].
fn format_2() -> Value {
    json!({
        "format_version": 2,
        "schema": schema(),
        "link": {"softmax": {"inverse_temperature": 0.5}},
        "combination": "weighted_vote",
        "importance_rule": "mean_over_trees",
        "class_shares": [0.5, 0.5],
        "base_scores": [0.0],
        "metadata": {"params": {"max_depth": 2}, "stop_reason": "n_estimators"},
        "trees": {
            "node_count": [5], "vote": [1.5], "rate": [1.0], "error": [0.2], "log_normalizer": [-0.2],
        },
        "nodes": {"kind": [2, 3, 1, 1, 1]},
        "splits": {
            "feature": [0, 1], "missing_left": [1, 1], "gain": [0.1, 0.1],
            "threshold": ["inf"], "category_count": [1], "categories": [1],
        },
        "leaves": {
            "class": [0, 1, 0], "rows": [2, 2, 2],
            "cover": [0.25, 0.25, 0.25], "weight": [0.25, 0.25, 0.25],
        },
    })
}

/// The file as JSON and as MessagePack, where its columns stay plain lists.
fn encoded(file: &Value) -> [Vec<u8>; 2] {
    [file.to_string().into_bytes(), rmp_serde::to_vec(file).unwrap()]
}

fn load(file: &Value) -> Result<Model> {
    Model::from_bytes(file.to_string().as_bytes())
}

/// Sets an entry, which need not exist yet.
fn changed(mut file: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match file.pointer_mut(parent).unwrap() {
        Value::Array(items) => items[key.parse::<usize>().unwrap()] = value,
        object => object[key] = value,
    }
    file
}

fn assert_refused(file: &Value, cause: &str) {
    let by_bytes = encoded(file).map(|bytes| Model::from_bytes(&bytes).unwrap_err().to_string());
    let by_serde = serde_json::from_value::<Model>(file.clone()).unwrap_err().to_string();
    for message in by_bytes.into_iter().chain([by_serde]) {
        assert!(message.contains(cause), "expected {cause:?} in {message:?}");
    }
}

/// `==` takes -0.0 for 0.0, but they print differently.
fn assert_same_bits(found: &Model, expected: &Model) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}

#[test]
fn both_formats_predict_and_format_1_is_saved_as_format_2() {
    let colours = Column::from_names([Some("red"), Some("blue")]);
    let table = Table::new(2, vec![vec![1.0, 2.0].into(), colours]).unwrap();
    for file in [format_1(), format_2()] {
        let model = load(&file).unwrap();
        assert_eq!(model.predict(&table).unwrap(), [&"no".into(), &"yes".into()]);
        let expected = 1.0 / (1.0 + (-0.5 * 1.5_f64).exp());
        assert!((model.predict_proba(&table).unwrap()[[1, 1]] - expected).abs() < 1e-15);
        assert_eq!(serde_json::from_slice::<Value>(&model.to_json().unwrap()).unwrap(), format_2());
        assert_eq!(serde_json::from_value::<Model>(file).unwrap(), model);
    }
}

#[test]
fn damage_to_format_2_is_named() {
    let cases = [
        ("/format_version", json!(3), "newer stumpwise"),
        ("/format_version", json!(0), "format_version 0"),
        ("/schema/names", json!(["size"]), "names and kinds"),
        ("/schema/names/1", json!("size"), "repeated"),
        ("/schema/kinds/1/categories/1", json!("blue"), "categories must be sorted"),
        ("/schema/classes/0", json!("zebra"), "classes must be sorted"),
        ("/schema/classes", json!(null), "class_shares"),
        ("/class_shares", json!([0, 0]), "no class has any share"),
        ("/class_shares/0", json!(-1), "class_shares"),
        ("/base_scores", json!([]), "base_scores"),
        ("/link/softmax/inverse_temperature", json!(0), "inverse_temperature"),
        ("/link", json!("identity"), "link is for the other task"),
        ("/combination", json!("weighted_median"), "combination is for the other task"),
        ("/combination", json!("sum"), "only weighted_vote"),
        ("/trees/vote/0", json!(0), "no vote"),
        ("/trees/vote/0", json!(1e308), "too large"),
        ("/trees/rate/0", json!(null), "vote and rate"),
        ("/trees/rate/0", json!(-1), "negative"),
        ("/trees/error/0", json!(2), "error"),
        ("/trees/error", json!([]), "trees.error has 0 values"),
        ("/trees/vote", json!({"ulps": [0]}), "trees.vote cannot be given as ulps"),
        ("/trees/node_count/0", json!(u64::MAX), "nodes.kind has 5 values"),
        ("/nodes/kind/4", json!(5), "nodes.kind holds 5"),
        ("/nodes/kind", json!([1, 2, 3, 1, 1]), "tree 0: node 1 is out of place"),
        ("/nodes/kind", json!([2, 1, 1, 1, 3]), "node 3 is out of place"),
        ("/nodes/kind/2", json!(0), "leaves.values has 0 values"),
        ("/splits/feature/0", json!(2), "node 0: its feature"),
        ("/splits/feature/0", json!(1_u64 << 32), "node 0: its feature"),
        ("/splits/feature/0", json!(1), "kind"),
        ("/splits/feature/1", json!(0), "kind"),
        ("/splits/missing_left/0", json!(2), "splits.missing_left holds 2"),
        ("/splits/needs_f64", json!([1]), "splits.needs_f64 has 1 values"),
        ("/splits/threshold/0", json!(null), "not a number"),
        ("/splits/threshold/0", json!("nan"), "\"nan\""),
        ("/splits/category_count/0", json!(u64::MAX), "splits.categories has 1 values"),
        ("/splits/categories/0", json!(2), "node 1: its categories"),
        ("/splits/gain", json!({"dictionary": [0.1], "codes": [0, 1]}), "end of its dictionary"),
        ("/splits/gain", json!({"codes": [0, 0]}), "a dictionary and codes"),
        ("/splits/gain", json!({"base64": "?"}), "not base64"),
        ("/splits/gain", json!({"base64": "AAAA"}), "ends within a number"),
        ("/leaves/class/0", json!(2), "node 2: its class"),
        ("/leaves/cover/0", json!(-1), "cover"),
        ("/leaves/cover", json!({"ulps": [0, 0, u64::MAX]}), "node 4: cover"),
        ("/leaves/rows/0", json!(u64::MAX), "too many rows"),
        ("/leaves/class_weight_count", json!([u32::MAX, 0, 0]), "leaves.class_weight_classes"),
        ("/leaves/squared_error", json!([-1, null, null]), "squared_error"),
    ];
    for (pointer, value, cause) in cases {
        assert_refused(&changed(format_2(), pointer, value), cause);
    }
}

#[test]
fn damage_to_format_1_is_named() {
    let cases = [
        ("/params/algorithm", json!("forest"), "no algorithm \"forest\""),
        ("/params/calibration", json!(1), "no calibration 1"),
        ("/probability_factor", json!(0), "inverse_temperature"),
        ("/trees", json!([]), "no trees"),
        ("/trees/0/nodes/0/split/right", json!(0), "tree 0: node 4 is out of place"),
        ("/trees/0/nodes/1/split/right", json!(4), "node 3 is out of place"),
        ("/trees/0/nodes/4", split(0, json!({"at_most": 1}), 6), "lacks a child"),
        ("/trees/0/nodes/1/split/test/left/one_of", json!([1, 0]), "its categories"),
        ("/trees/0/nodes/2/leaf/output", json!({"values": [1, 2]}), "number of values"),
        ("/trees/0/nodes/2/leaf/colour", json!(1), "unknown field `colour`"),
    ];
    for (pointer, value, cause) in cases {
        assert_refused(&changed(format_1(), pointer, value), cause);
    }
}

#[test]
fn what_a_later_release_adds_to_predictions_is_refused_by_name() {
    let cases = [
        ("/link", json!("probit"), "`probit`"),
        ("/combination", json!("product"), "`product`"),
        ("/class_offsets", json!([[0, 1], [5, 0]]), "`class_offsets`"),
        ("/leaves/slope", json!([1, 2, 3]), "`slope`"),
        ("/schema/reading", json!({"a_later_option": 1}), "`a_later_option`"),
    ];
    for (pointer, value, name) in cases {
        let file = changed(format_2(), pointer, value);
        assert_refused(&file, name);
        assert_refused(&file, "newer stumpwise");
    }
    assert_refused(&json!({"forest": [], "format_version": 7}), "format_version is 7");
}

#[test]
fn what_a_later_release_adds_to_metadata_is_kept() {
    let metadata = json!({
        "params": {"algorithm": "forest", "leaf_shape": [1, {"a": null}]},
        "stop_reason": "out_of_time",
        "validation_loss": {"by_fold": [0.5]},
        "notes": ["kept", -1, 2.5],
    });
    let file = changed(format_2(), "/metadata", metadata);
    let model = load(&file).unwrap();
    assert_eq!(model.stop_reason(), StopReason::Unknown);
    assert_eq!(model.trees(), load(&format_2()).unwrap().trees());
    for encoding in ENCODINGS {
        let again = Model::from_bytes(&model.to_bytes(encoding).unwrap()).unwrap();
        assert_eq!(serde_json::to_value(again).unwrap(), file);
    }
}

#[test]
fn depth_and_nesting_have_limits() {
    let chain = |depth: usize| {
        let level = |at: usize| [split(0, json!({"at_most": at}), 2 * at + 2), leaf(0)];
        changed(format_1(), "/trees/0/nodes", (0..depth).flat_map(level).chain([leaf(1)]).collect())
    };
    let deepest = load(&chain(limits::DEPTH)).unwrap();
    assert_eq!(Model::from_json(&deepest.to_json().unwrap()).unwrap(), deepest);
    assert_refused(&chain(limits::DEPTH + 1), "limit of 1000");

    let nested = (0..200).fold(json!(0), |inner, _| json!([inner]));
    for bytes in encoded(&changed(format_2(), "/metadata/notes", nested)) {
        let message = Model::from_bytes(&bytes).unwrap_err().to_string();
        assert!(message.contains("limit"), "{message}");
    }
}

#[test]
fn a_binary_file_of_the_wrong_length_is_refused() {
    let bytes = load(&format_2()).unwrap().to_bytes(ModelEncoding::Binary).unwrap();
    let message = |bytes: &[u8]| Model::from_bytes(bytes).unwrap_err().to_string();
    for end in 1..bytes.len() {
        assert!(message(&bytes[..end]).contains("cut short"), "{end}");
    }
    assert!(message(&bytes.repeat(2)).contains("after the end"));

    // A byte string, a list and a map that each claim over four billion items.
    let column = bytes.windows(5).position(|key| key == b"\xa4vote").unwrap() + 5;
    for marker in [0xc6, 0xdd, 0xdf] {
        let lying = [&bytes[..column], &[marker, 0xff, 0xff, 0xff, 0xff]].concat();
        assert!(message(&lying).contains("cut short"));
    }
}

#[test]
fn repeated_and_estimated_values_are_compressed_exactly() {
    let mut generator = ModelGenerator::new(1);
    let mut model = generator.model(1_000, 60, 5);
    generator.fill_in_statistics(&mut model);
    let file = serde_json::to_value(&model).unwrap();
    assert!(file["splits"]["threshold"]["dictionary"].is_array());
    assert!(file["splits"]["gain"]["base64"].is_string());
    assert!(file["leaves"]["cover"]["ulps"].is_array());
    for encoding in ENCODINGS {
        assert_same_bits(&Model::from_bytes(&model.to_bytes(encoding).unwrap()).unwrap(), &model);
    }
}

#[cfg(feature = "files")]
#[test]
fn the_path_chooses_the_encoding_and_loading_goes_by_content() {
    let (folder, model) = (tempfile::tempdir().unwrap(), load(&format_2()).unwrap());
    let [json, binary] = ENCODINGS;
    for (name, encoding) in [("a.bin", binary), ("A.BIN", binary), ("a.json", json), ("bin", json)]
    {
        let (path, renamed) = (folder.path().join(name), folder.path().join("renamed.json"));
        model.save(&path).unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), model.to_bytes(encoding).unwrap());
        std::fs::rename(path, &renamed).unwrap();
        assert_eq!(Model::load(renamed).unwrap(), model);
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(limits::MODEL_BYTES as u64 + 1).unwrap();
    assert!(matches!(Model::load(&huge), Err(Error::Limit { .. })));
}

#[cfg(feature = "files")]
#[test]
fn a_custom_learner_round_trips_but_is_never_a_file() {
    let model = load(&changed(format_1(), "/trees/0/nodes", json!([]))).unwrap();
    for encoding in ENCODINGS {
        let bytes = model.to_bytes(encoding).unwrap();
        assert_eq!(Model::from_bytes(&bytes).unwrap(), model);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        assert!(model.save(&file).unwrap_err().to_string().contains("pickle"));
        assert_eq!(std::fs::read(&file).unwrap(), bytes);
        assert!(Model::load(&file).is_err());
    }
}

/// The JSON pointer of everything in `value`.
fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, inner)| (key.clone(), inner));
    let items =
        value.as_array().into_iter().flatten().zip(0..).map(|(inner, at)| (format!("{at}"), inner));
    fields.chain(items).for_each(|(key, inner)| pointers(inner, format!("{here}/{key}"), all));
    all.push(here);
}

fn assert_refused_or_predicts(bytes: &[u8], generator: &mut ModelGenerator) {
    let Some(model) = Model::from_bytes(bytes).ok().filter(|model| !model.has_custom_learner())
    else {
        return;
    };
    let scores = model.scores(&generator.table(&model, 20), Threads::ONE).unwrap();
    assert!(scores.values.iter().all(|score| score.is_finite()));
    if model.task() == Task::Classification {
        assert!(model.probabilities(&scores).iter().all(|share| share.is_finite()));
    }
}

proptest! {
    #![proptest_config(crate::samples::seeded_cases(1_000))]

    #[test]
    fn models_round_trip_exactly(seed: u64, has_statistics: bool) {
        let mut generator = ModelGenerator::new(seed);
        let mut model = generator.model(3, 3, 3);
        if has_statistics {
            generator.fill_in_statistics(&mut model);
        }
        for encoding in ENCODINGS {
            assert_same_bits(&Model::from_bytes(&model.to_bytes(encoding).unwrap()).unwrap(), &model);
        }
        let by_serde: Model = rmp_serde::from_slice(&rmp_serde::to_vec_named(&model).unwrap()).unwrap();
        prop_assert_eq!(by_serde, model);
    }

    #[test]
    fn a_damaged_value_is_refused_or_predicts(seed: u64, place: Index, donor: Index) {
        let mut generator = ModelGenerator::new(seed);
        let mut model = generator.model(2, 2, 2);
        generator.fill_in_statistics(&mut model);
        let mut file = serde_json::to_value(model).unwrap();
        let mut all = Vec::new();
        pointers(&file, String::new(), &mut all);
        let transplant = file.pointer(&all[donor.index(all.len())]).unwrap().clone();
        let values = [json!(0), json!(1), json!(-1), json!(1e308), json!(u64::MAX), json!([]), json!(null), transplant];
        *file.pointer_mut(&all[place.index(all.len())]).unwrap() = generator.pick(&values);
        assert_refused_or_predicts(file.to_string().as_bytes(), &mut generator);
    }

    #[test]
    fn a_damaged_byte_is_refused_or_predicts(seed: u64, place: Index, byte: u8) {
        let mut generator = ModelGenerator::new(seed);
        let mut model = generator.model(2, 4, 3);
        generator.fill_in_statistics(&mut model);
        let mut bytes = model.to_bytes(ModelEncoding::Binary).unwrap();
        *place.get_mut(&mut bytes) = byte;
        assert_refused_or_predicts(&bytes, &mut generator);
    }
}
