//! The real program, in a temporary folder.

mod evaluate;
mod export;
mod inspect;
mod output;
mod predict;
mod report;
mod settings;
mod train;
mod tune;

use std::fs;

use serde_json::Value;

/// A folder that holds `pets.csv`.
struct Folder(tempfile::TempDir);

/// What a run printed, and its exit status.
struct Run {
    status: i32,
    out: String,
    err: String,
}

/// Heavy pets that bark or are old are dogs. Every seventh age is missing.
fn pets(rows: usize) -> String {
    let row = |row: usize| {
        let (kilos, age, sound) = (row * 7 % 40, row * 3 % 17, ["bark", "purr", "hiss"][row % 3]);
        let is_dog = kilos > 12 && (sound == "bark" || age > 9);
        let age = if row % 7 == 6 { String::new() } else { age.to_string() };
        format!("{row:03},{kilos}.5,{age},{sound},{}\n", if is_dog { "dog" } else { "cat" })
    };
    (0..rows).map(row).fold("tag,kilos,age,sound,pet\n".into(), |text, row| text + &row)
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("pets.csv", &pets(300));
        folder
    }

    /// One that also holds `model.json`, trained on the pets.
    fn with_model() -> Self {
        let folder = Self::new();
        folder.succeed("train pets.csv --target pet --id tag --max-depth 2 -o model.json");
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Runs a command line, which is split at spaces, with `stdin` as its standard input.
    fn pipe(&self, line: &str, stdin: &str) -> Run {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_stumpwise"));
        command.current_dir(&self.0).args(line.split_whitespace()).write_stdin(stdin);
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    fn succeed(&self, line: &str) -> Run {
        let run = self.pipe(line, "");
        assert_eq!(run.status, 0, "{line}: {}", run.err);
        run
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.succeed(&format!("{line} --json")).out.parse().unwrap()
    }

    /// Checks that a command fails with this status, says all of `parts`, and prints no result.
    #[track_caller]
    fn fail(&self, line: &str, status: i32, parts: &[&str]) {
        let run = self.pipe(line, "");
        assert_eq!((run.status, run.out.as_str()), (status, ""), "{line}: {}", run.err);
        assert_mentions(&run.err, parts);
    }
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks some of {parts:?}");
}

#[test]
fn help_lists_the_commands_and_every_parameter() {
    let folder = Folder::new();
    assert_mentions(&folder.succeed("--help").out, &["train", "predict", "evaluate", "inspect"]);
    assert_mentions(&folder.succeed("--version").out, &[env!("CARGO_PKG_VERSION")]);
    folder.fail("", 2, &["Usage"]);
    let help = folder.succeed("train --help").out;
    for name in
        serde_json::to_value(stumpwise::Params::default()).unwrap().as_object().unwrap().keys()
    {
        assert_mentions(&help, &[&format!("--{}", name.replace('_', "-"))]);
    }
}

#[test]
fn every_shell_gets_the_commands_and_flags_to_complete() {
    let folder = Folder::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = folder.succeed(&format!("completions {shell}")).out;
        assert_mentions(&script, &["evaluate", "max-depth", "date-format"]);
    }
    folder.fail("completions csh", 2, &["bash"]);
}
