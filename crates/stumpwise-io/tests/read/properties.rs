//! Random tables, written by another library, must be read back exactly.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::*;

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(7);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn number() -> impl Strategy<Value = f64> {
    let floats = any::<f64>().prop_filter("exact as a whole number", |value| value.abs() < 9e15);
    prop_oneof![floats, -1e3..1e3, (-9..9).prop_map(f64::from), Just(f64::NAN)]
}

/// Rows of a number and a text that is full of what means something in CSV.
fn rows() -> impl Strategy<Value = Vec<(f64, String)>> {
    vec((number(), "[a-cé字][,;|\t\"' \r\na1]{0,6}z"), 1..30)
}

fn written(rows: &[(f64, String)], times: usize, builder: &csv::WriterBuilder) -> Vec<u8> {
    let mut writer = builder.from_writer(Vec::new());
    writer.write_record(["text", "label", "number"]).unwrap();
    for (number, text) in rows.iter().cycle().take(rows.len() * times) {
        writer.write_record([text, "a", &format!("{number:e}")]).unwrap();
    }
    writer.write_record(["z", "b", "0.5"]).unwrap();
    writer.into_inner().unwrap()
}

fn expected(rows: &[(f64, String)], times: usize) -> [String; 2] {
    let spelled = |number: f64| if number.is_nan() { "_ ".into() } else { format!("{number} ") };
    let texts: String = rows.iter().map(|row| format!("'{}' ", row.1)).collect();
    let numbers: String = rows.iter().map(|row| spelled(row.0)).collect();
    [texts.repeat(times) + "'z'", numbers.repeat(times) + "0.5"]
}

fn builder() -> impl Strategy<Value = csv::WriterBuilder> {
    (select(&b",;\t|"[..]), select(&b"\r\n\0"[..]), any::<bool>()).prop_map(
        |(delimiter, end, always)| {
            let mut builder = csv::WriterBuilder::new();
            builder.delimiter(delimiter);
            builder.terminator(if end == 0 {
                csv::Terminator::CRLF
            } else {
                csv::Terminator::Any(end)
            });
            builder.quote_style(if always {
                csv::QuoteStyle::Always
            } else {
                csv::QuoteStyle::Necessary
            });
            builder
        },
    )
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn csv_round_trips(rows in rows(), builder in builder()) {
        prop_assert_eq!(columns(read(written(&rows, 1, &builder)).data.table()), expected(&rows, 1));
    }

    #[test]
    fn decimal_commas_read_as_points_do(rows in rows(), builder in builder()) {
        let mut writer = builder.from_writer(Vec::new());
        writer.write_record(["number", "label"]).unwrap();
        for number in rows.iter().map(|row| row.0).chain([0.5]) {
            writer.write_record([&number.to_string().replace('.', ","), "1"]).unwrap();
        }
        let loaded = read(writer.into_inner().unwrap());
        prop_assert_eq!(&columns(loaded.data.table())[..], &expected(&rows, 1)[1..]);
    }

    #[test]
    fn libsvm_equals_its_dense_form(rows in vec(vec(prop::option::of(number()), 4), 1..20)) {
        let (mut sparse, mut dense) = ("1 1:1 2:1 3:1 4:1\n".to_owned(), "label,a,b,c,d\n1,1,1,1,1\n".to_owned());
        for row in &rows {
            let pairs = (1..).zip(row).filter_map(|(index, value)| Some(format!(" {index}:{:e}", (*value)?)));
            sparse += &format!("0{}\n", pairs.collect::<String>());
            dense += &format!("0{}\n", row.iter().map(|value| format!(",{:e}", value.unwrap_or(0.0))).collect::<String>());
        }
        prop_assert_eq!(columns(read(sparse).data.table()), columns(read(dense).data.table()));
    }

    #[test]
    fn any_text_is_read_or_refused_by_name(text in "(a,label\n)?[-a1.,;:\"' \n\r%/é]{0,60}") {
        match Setup::with(|setup| setup.roles.target = Some("-1".into())).read(&text) {
            Ok(loaded) => prop_assert!(loaded.data.table().rows() <= text.split(['\n', '\r']).count()),
            Err(error) => prop_assert!(error.to_string().starts_with("data")),
        }
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn blocks_and_threads_change_nothing(rows in rows(), builder in builder()) {
        let times = 40_000 / rows.len();
        let bytes = written(&rows, times, &builder);
        for threads in [Threads::ONE, Threads::default()] {
            let loaded = Setup::with(|setup| setup.threads = threads).read(&bytes).unwrap();
            prop_assert!(columns(loaded.data.table()) == expected(&rows, times));
        }
    }
}
