use crate::{Folder, assert_mentions, pets};

#[test]
fn train_and_report_write_the_same_page() {
    let folder = Folder::new();
    folder.succeed("train pets.csv --target pet --id tag -o model.json --report first.html");
    folder.succeed("report model.json pets.csv -o second.html");
    let page = folder.read("first.html");
    assert_mentions(&page, &["Predicting pet", "Measured on 300 training rows", "<svg"]);
    assert_eq!(page, folder.read("second.html"));
    assert_eq!(page, folder.succeed("report model.json pets.csv -o -").out);
}

#[test]
fn other_rows_are_held_out_and_numbered_from_one() {
    let folder = Folder::with_model();
    folder.write("new.csv", &pets(100).replace("002,14.5,6,hiss,cat", "002,14.5,6,hiss,dog"));
    let page = folder.succeed("report model.json new.csv -o -").out;
    assert_mentions(
        &page,
        &["on 100 held-out rows", "Predicted</th></tr>\n<tr><th scope=\"row\">3<"],
    );
    let page = folder.succeed("report model.json pets.csv --validation new.csv -o -").out;
    assert_mentions(&page, &["on 100 held-out rows", "100% on training rows"]);
}

#[test]
fn advice_is_in_flags_that_train_takes() {
    let folder = Folder::new();
    // The label is the exclusive or of two features, which stumps cannot learn.
    let row = |row: usize| format!("{},{},{}\n", row % 2, row / 2 % 2, (row + row / 2) % 2);
    folder.write("xor.csv", &format!("a,b,y\n{}", (0..200).map(row).collect::<String>()));
    let train = "train xor.csv --target y -o model.json";
    let said = folder
        .succeed(&format!("{train} --max-depth 1 --weight-bounds 0,4 --report page.html"))
        .err;
    let (_, advice) = said.lines().find_map(|line| line.split_once("Fit again with: ")).unwrap();
    let flags = advice.strip_suffix(" (and no --weight-bounds)").unwrap();
    assert_mentions(&folder.read("page.html"), &["--max-depth 5"]);
    folder.succeed(&format!("{train} {flags}"));
    assert_eq!(folder.json("evaluate model.json xor.csv")["accuracy"], 1.0);
}

#[test]
fn advice_after_a_search_keeps_the_settings_that_it_chose() {
    let folder = Folder::new();
    let row = |row: usize| format!("{},{},{}\n", row % 2, row / 2 % 2, (row + row / 2) % 2);
    folder.write("xor.csv", &format!("a,b,y\n{}", (0..200).map(row).collect::<String>()));
    let grid = "--grid algorithm=gradient --grid max_depth=1";
    let said = folder.succeed(&format!("tune xor.csv --target y {grid} --report page.html")).err;
    let (_, advice) = said.lines().find_map(|line| line.split_once("Fit again with: ")).unwrap();
    assert_mentions(advice, &["--algorithm gradient", "--max-depth 5"]);
}

#[test]
fn advice_keeps_the_groups_and_ends_a_warm_start() {
    let folder = Folder::new();
    let row =
        |row: usize| format!("{},{},{},{}\n", row % 2, row / 2 % 2, row / 4, (row + row / 2) % 2);
    folder.write("xor.csv", &format!("a,b,$shop,y\n{}", (0..200).map(row).collect::<String>()));
    let train = "train xor.csv --target y --group $shop -o model.json";
    folder.succeed(&format!("{train} --algorithm SAMME"));
    let warm = format!("{train} --warm-start model.json --n-estimators 60 --report page.html");
    let said = folder.succeed(&warm).err;
    let (_, advice) = said.lines().find_map(|line| line.split_once("Fit again with: ")).unwrap();
    let flags = advice.strip_suffix(" --group '$shop' (and no --warm-start)").unwrap();
    folder.succeed(&format!("{train} {flags}"));
    assert_eq!(folder.json("evaluate model.json xor.csv")["accuracy"], 1.0);
}

#[test]
fn a_report_never_replaces_the_model_or_the_table() {
    let folder = Folder::with_model();
    let model = folder.read("model.json");
    folder.fail("report model.json pets.csv -o model.json", 2, &["is an input"]);
    folder.fail("train pets.csv --target pet -o new.json --report ./new.json", 2, &["of its own"]);
    folder.fail("train pets.csv --target pet -o new.json --report pets.csv", 2, &["is an input"]);
    assert_eq!([folder.read("model.json"), folder.read("pets.csv")], [model, pets(300)]);
}
