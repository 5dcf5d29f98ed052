//! The tests that are ignored need an NVIDIA GPU: `scripts/test-gpu` runs them.

use stumpwise::backend::Backend;
use stumpwise::conformance::{Case, cases, dataset};
use stumpwise::ndarray::{ArrayView2, ArrayViewMut2};
use stumpwise::{Algorithm, CustomLoss, Dataset, FitOptions, Params, RunOptions, Threads, Trainer};
use stumpwise_gpu::GpuBackend;

fn trainer(
    data: Dataset<'static>,
    params: &Params,
    device: &str,
) -> stumpwise::Result<Trainer<impl Backend + use<>>> {
    let run = RunOptions { device: device.into(), ..RunOptions::default() };
    Trainer::on_device(data, params, &run, GpuBackend::new)
}

fn refusal(device: &str, has_sparse: bool) -> String {
    let data = dataset(50, 2, false, has_sparse).unwrap();
    trainer(data, &Params::default(), device).err().unwrap().to_string()
}

#[test]
fn an_absent_gpu_is_an_error_and_the_cpu_still_works() {
    let message = refusal("cuda:999", false);
    let causes = ["no NVIDIA driver", "no CUDA-capable device", "no GPU number 999"];
    assert!(
        message.starts_with("CUDA: ") && causes.iter().any(|cause| message.contains(cause)),
        "{message}"
    );
    assert!(trainer(dataset(50, 2, false, false).unwrap(), &Params::default(), "cpu").is_ok());
}

fn check_all(cases: impl Iterator<Item = Case>) {
    let check = |case: Case| {
        GpuBackend::new(case.data.view(), 0, Threads::default()).and_then(|rows| case.check(rows))
    };
    let failures: Vec<String> =
        cases.filter_map(|case| check(case).err()).map(|error| error.to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_reply_and_saved_model_is_the_cpus() {
    for rows in [61, 3001, 150_001] {
        check_all(cases(rows, false).unwrap().into_iter());
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn many_classes_and_long_lists_give_the_cpus_model() {
    let case = |(rows, classes, name): (usize, u32, &str)| Case {
        name: name.into(),
        data: dataset(rows, classes, false, false).unwrap(),
        params: serde_json::from_str(name).unwrap(),
    };
    let settings = [
        (100_000, 150, r#"{"n_estimators": 3, "max_depth": 3}"#),
        (100_000, 40, r#"{"n_estimators": 3, "max_depth": 5, "algorithm": "logit"}"#),
        (400_000, 2, r#"{"n_estimators": 2, "max_depth": 14, "calibration": "none"}"#),
    ];
    check_all(settings.into_iter().map(case));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_loss_of_ones_own_gives_the_cpus_model() {
    struct LogCosh;
    impl CustomLoss for LogCosh {
        fn derivatives(
            &mut self,
            targets: &[f64],
            scores: ArrayView2<f64>,
            mut gradients: ArrayViewMut2<f64>,
            mut hessians: ArrayViewMut2<f64>,
        ) -> stumpwise::Result<()> {
            gradients
                .indexed_iter_mut()
                .for_each(|(at, gradient)| *gradient = (scores[at] - targets[at.0]).tanh());
            hessians.fill(1.0);
            Ok(())
        }
    }
    let params =
        Params { algorithm: Some(Algorithm::Gradient), n_estimators: 5, ..Params::default() };
    let [on_cpu, on_gpu] = ["cpu", "cuda"].map(|device| {
        let mut trainer =
            trainer(dataset(20_000, 0, true, false).unwrap(), &params, device).unwrap();
        trainer
            .fit(&params, FitOptions { loss: Some(&mut LogCosh), ..FitOptions::default() })
            .unwrap()
            .model
    });
    assert!(on_cpu.trees().len() == 5 && on_cpu == on_gpu);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn sparse_columns_are_refused_by_name() {
    assert!(refusal("cuda", true).contains("does not take sparse columns"));
}
