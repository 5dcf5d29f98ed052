//! Vector code that is chosen at run time.

/// Compiles a function for AVX-512, AVX2 and the baseline, and picks one when it is first called.
/// What it calls gets those instructions only if it is inlined.
///
/// The crate that uses it has to depend on `multiversion` too.
#[doc(hidden)]
#[macro_export]
macro_rules! vectorized {
    ($function:item) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512cd+avx512bw+avx512dq+avx512vl+avx2+bmi1+bmi2+lzcnt+popcnt",
            "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"
        ))]
        $function
    };
}
