use crate::*;

#[test]
fn it_shows_parameters_features_and_rounds() {
    let folder = Folder::with_model();
    let text = folder.succeed("inspect model.json --top 3").out;
    assert_mentions(
        &text,
        &["classification of \"pet\"", "cat, dog", "max_depth=2", "3 categories", "47 more"],
    );
    let all = folder.json("inspect model.json");
    let features = all["features"].as_array().unwrap();
    let total: f64 = features.iter().map(|feature| feature["importance"].as_f64().unwrap()).sum();
    assert!(features.len() == 3 && (total - 1.0).abs() < 1e-9);
    assert_eq!(all["history"].as_array().unwrap().len(), 50);
}

#[test]
fn the_rules_of_large_trees_wait_to_be_asked_for() {
    let folder = Folder::new();
    folder.succeed("train pets.csv --target kilos --id tag --max-depth 8 -o model.json");
    let text = folder.succeed("inspect model.json").out;
    assert!(text.lines().count() < 20 && text.contains("--top 1"), "{text}");
    assert!(folder.succeed("inspect model.json --top 1").out.lines().count() > 40);
}

#[test]
fn names_cannot_drive_the_terminal() {
    let folder = Folder::new();
    folder.write("odd.csv", "\x1b[2Jx,\x1b[2Jempty,y\n1,,\x1b[31ma\n2,,b\n");
    let runs = [
        "train odd.csv --target y -o model.json",
        "inspect model.json",
        "evaluate model.json odd.csv",
    ];
    for run in runs.map(|line| folder.succeed(line)) {
        let text = run.out + &run.err;
        assert!(text.contains("\\u{1b}") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_damaged_or_newer_model_is_refused() {
    let folder = Folder::with_model();
    let model = folder.read("model.json");
    folder.write("cut.json", &model[..model.len() / 2]);
    folder.fail("inspect cut.json", 1, &["cut.json: not a valid stumpwise model"]);
    folder.write("new.json", &model.replace("\"format_version\":2", "\"format_version\":3"));
    folder.fail("inspect new.json", 1, &["new.json", "format_version is 3"]);
}

#[test]
fn a_model_with_the_parameters_of_a_later_release_is_shown_and_predicts() {
    let folder = Folder::with_model();
    let later = r#""algorithm":"forest","leaf_shape":"round""#;
    folder.write("later.json", &folder.read("model.json").replace(r#""algorithm":null"#, later));
    assert_mentions(&folder.succeed("inspect later.json").out, &["of forest", "leaf_shape"]);
    assert_eq!(folder.json("inspect later.json")["params"]["leaf_shape"], "round");
    let predictions = |model| folder.succeed(&format!("predict {model} pets.csv")).out;
    assert_eq!(predictions("later.json"), predictions("model.json"));
}
