use serde_json::json;

use crate::*;

#[test]
fn it_counts_what_predict_gets_right() {
    let folder = Folder::with_model();
    folder.write(
        "test.csv",
        "kilos,age,sound,pet\n30.5,3,bark,dog\n2.5,3,purr,cat\n2.5,3,purr,dog\n3.5,3,hiss,cat\n",
    );
    let result = folder.json("evaluate model.json test.csv");
    assert_eq!((&result["accuracy"], &result["rows"]), (&json!(0.75), &json!(4)));
    assert_eq!(result["classes"], json!(["cat", "dog"]));
    assert_eq!(result["confusion"], json!([[2.0, 0.0], [1.0, 1.0]]));
    assert!(result["log_loss"].as_f64() > Some(2f64.ln() / 4.0));
    // One dog is ranked first, and the other ties with a cat.
    let ranked = "kilos,age,sound,pet\n30.5,3,bark,dog\n2.5,3,purr,cat\n2.5,3,purr,dog\n";
    let ranked: Value = folder.pipe("evaluate model.json - --json", ranked).out.parse().unwrap();
    assert_eq!((&ranked["roc_auc"], &ranked["ks"]), (&json!(0.75), &json!(0.5)));
    assert!((ranked["average_precision"].as_f64().unwrap() - 5.0 / 6.0).abs() < 1e-12);
    let text = folder.succeed("evaluate model.json test.csv").out;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(&words, &["rows 4 accuracy 0.7500", "roc_auc", "cat dog cat 2 0 dog 1 1"]);
}

#[test]
fn a_label_that_the_model_never_saw_counts_as_wrong() {
    let folder = Folder::with_model();
    let run = folder.pipe(
        "evaluate model.json - --json",
        "kilos,age,sound,pet\n2.5,3,purr,cat\n2.5,3,purr,fish\n",
    );
    assert_eq!(run.out.parse::<Value>().unwrap()["accuracy"], 0.5);
    assert_mentions(&run.err, &["warning", "fish"]);
    folder.write("other.csv", "kilos,age,sound,kind\n2.5,3,purr,fish\n");
    folder.fail("evaluate model.json other.csv", 1, &["\"pet\"", "--target"]);
    folder.fail("evaluate model.json other.csv --target kind", 1, &["fish", "cat, dog"]);
}
