//! The tests that are ignored need an NVIDIA GPU: `scripts/test-gpu` runs them.

mod suite;

use stumpwise::conformance::{cases, dataset};
use stumpwise::{Params, RunOptions, Trainer};
use stumpwise_gpu::GpuBackend;

#[test]
fn an_absent_gpu_is_an_error_and_the_cpu_still_works() {
    let open = |device: &str| {
        let run = RunOptions { device: device.into(), ..RunOptions::default() };
        let data = dataset(50, 2, false, false).unwrap();
        Trainer::on_device(data, &Params::default(), &run, None, GpuBackend::new).map(drop)
    };
    let message = open("cuda:999").unwrap_err().to_string();
    let causes = ["no NVIDIA driver", "no CUDA-capable device", "no GPU number 999"];
    assert!(
        message.starts_with("CUDA: ") && causes.iter().any(|cause| message.contains(cause)),
        "{message}"
    );
    open("cpu").unwrap();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn small_tables_give_the_cpus_replies() {
    suite::check_all(cases(61, false).unwrap());
    suite::check_all(cases(3001, false).unwrap());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn large_tables_give_the_cpus_replies() {
    suite::check_all(cases(150_001, false).unwrap());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn unusual_large_tables_give_the_cpus_replies() {
    suite::check_all(suite::unusual_cases(200_000));
}

/// It is short enough for `compute-sanitizer`, and launches every kernel.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_kernel_gives_the_cpus_replies() {
    suite::check_every_algorithm(5000);
    suite::check_all(suite::unusual_cases(5000));
    suite::check_all([suite::many_categories(4000)]);
    suite::check_callers_own_parts(5000);
}
