//! The kernels' source, run on the CPU behind a stand-in for the driver. This checks their logic
//! and the Rust that drives them, and says nothing of races or speed on a real GPU.
#![cfg(target_os = "linux")]

mod emulator;

use stumpwise::Threads;
use stumpwise::conformance::cases;
use stumpwise_gpu::GpuBackend;

#[test]
fn every_reply_and_saved_model_is_the_cpus() {
    emulator::install();
    for mut case in cases(2500, false).unwrap() {
        case.params.n_estimators = 2;
        case.check(GpuBackend::new(case.data.view(), 0, Threads::ONE).unwrap()).unwrap();
    }
}
