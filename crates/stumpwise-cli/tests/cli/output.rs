//! Where output goes, and what may be in it.

use std::fs::File;
use std::process::{Command, Stdio};

use crate::*;

/// Runs a command line with its streams redirected, as a shell would, and gives its exit status.
fn redirected(folder: &Folder, line: &str, stdin: Option<&str>, stdout: Option<&str>) -> i32 {
    let path = |name| folder.0.path().join(name);
    let appended = |name| File::options().append(true).create(true).open(path(name)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stumpwise"));
    command.current_dir(&folder.0).args(line.split_whitespace()).stderr(Stdio::null());
    command.stdin(stdin.map_or(Stdio::null(), |name| File::open(path(name)).unwrap().into()));
    command.stdout(stdout.map_or(Stdio::null(), |name| appended(name).into()));
    command.status().unwrap().code().unwrap()
}

#[test]
fn no_name_of_a_table_lets_it_be_overwritten() {
    let folder = Folder::with_model();
    let table = Some("pets.csv");
    for (line, stdin, stdout) in [
        ("train - --target pet -o pets.csv", table, None),
        ("tune - --target pet -o pets.csv", table, None),
        ("train - --target pet -o new.json --report pets.csv", table, None),
        ("predict model.json - -o pets.csv", table, None),
        ("predict model.json -", table, table),
        ("predict model.json pets.csv", None, table),
    ] {
        assert_eq!(redirected(&folder, line, stdin, stdout), 2, "{line}");
        assert!(folder.read("pets.csv") == pets(300), "{line}");
    }
    assert_eq!(redirected(&folder, "predict model.json -", table, Some("out.csv")), 0);
    assert_eq!(folder.read("out.csv").lines().count(), 301);
    folder.fail("predict model.json . -o out.csv", 2, &["inside the input"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_on_standard_output_is_alone_there_under_any_name() {
    let folder = Folder::with_model();
    let train = "train pets.csv --target pet --id tag --max-depth 2 -o";
    for name in ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"] {
        let run = folder.succeed(&format!("{train} {name}"));
        assert!(run.out == folder.read("model.json"), "{name}");
        assert_mentions(&run.err, &["Saved"]);
        folder.fail(&format!("{train} {name} --json"), 2, &["standard output"]);
    }
    assert_eq!(redirected(&folder, &format!("{train} /dev/stdout"), None, Some("copy.json")), 0);
    assert!(folder.read("copy.json") == folder.read("model.json"));
    assert_eq!(redirected(&folder, &format!("{train} /dev/null --json"), None, None), 0);
    folder.fail(&format!("{train} new.json --report /dev/stdout"), 2, &["--report"]);

    folder.succeed(&format!("{train} /proc/self/cwd/copy.json"));
    assert!(folder.read("copy.json") == folder.read("model.json"));
}

#[test]
fn nothing_that_is_printed_acts_on_a_terminal() {
    let folder = Folder::new();
    let odd = "\u{1b}[2J\u{9b}\u{202e}\u{7}";
    let rows: String = (0..40).map(|row| format!("c{odd}{0},y{odd}{0}\n", row % 2)).collect();
    folder.write("odd.csv", &format!("a{odd},y{odd}\n{rows}"));
    folder.succeed("train odd.csv --target 1 -o model.json");
    folder
        .write("damaged.json", &folder.read("model.json").replacen("categories", "\\u001b[2J", 1));
    for line in [
        "train odd.csv --target 1 -o other.json",
        "train odd.csv --target 1 -o other.json --json",
        "train odd.csv --target absent -o other.json",
        "inspect model.json",
        "inspect model.json --json",
        "inspect damaged.json",
        "evaluate model.json odd.csv",
        "predict model.json odd.csv --json --id 0",
        "report model.json odd.csv -o report.html",
        &format!("inspect absent{odd}"),
        &format!("inspect model.json extra{odd}"),
    ] {
        let run = folder.pipe(line, "");
        let printed = run.out + &run.err;
        assert!(
            !printed.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{7}']),
            "{line:?}: {printed:?}"
        );
    }
    assert_eq!(folder.json("inspect model.json")["features"][0]["name"], format!("a{odd}"));
    assert_mentions(&folder.succeed("predict model.json odd.csv").out, &[odd]);
}

#[test]
fn long_names_are_abbreviated_except_in_json() {
    let folder = Folder::new();
    let long = "x".repeat(10_000);
    let rows: String = (0..40).map(|row| format!("{long}c{0},{long}y{0}\n", row % 2)).collect();
    folder.write("long.csv", &format!("{long}a,{long}y\n{rows}"));
    for line in [
        "train long.csv --target 1 --categorical-features 0 -o model.json",
        "inspect model.json",
        "evaluate model.json long.csv",
    ] {
        let run = folder.succeed(line);
        assert!((run.out + &run.err).lines().all(|line| line.len() < 400), "{line}");
    }
    assert_mentions(&folder.succeed("inspect model.json").out, &["xa ", "xy0", "xy1"]);
    assert_eq!(folder.json("inspect model.json")["features"][0]["name"], format!("{long}a"));
}
