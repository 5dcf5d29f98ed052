//! Vector code that is chosen at run time.
//!
//! The environment variable `STUMPWISE_INSTRUCTION_SET` sets the widest instructions that may be
//! chosen, so that tests and benchmarks can run the code of older processors.

use std::sync::LazyLock;

/// The instructions that vector code is compiled for, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstructionSet {
    /// What every processor of the architecture has: SSE2 on x86-64, and NEON on 64-bit ARM.
    Baseline,
    /// AVX2, with the bit instructions of the same generation.
    Avx2,
    /// AVX-512 F, CD, BW, DQ and VL.
    Avx512,
}

impl InstructionSet {
    /// The widest that the processor has and the environment allows.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: LazyLock<InstructionSet> = LazyLock::new(|| {
            let asked = std::env::var("STUMPWISE_INSTRUCTION_SET").unwrap_or_default();
            let all = [InstructionSet::Baseline, InstructionSet::Avx2];
            let allowed = all.into_iter().find(|set| set.name().eq_ignore_ascii_case(&asked));
            InstructionSet::of_processor().min(allowed.unwrap_or(InstructionSet::Avx512))
        });
        *CURRENT
    }

    /// What the environment variable calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    fn of_processor() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),+) => { $(std::is_x86_feature_detected!($feature))&&+ };
            }
            if has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt") {
                let is_wide = has!("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl");
                return if is_wide { Self::Avx512 } else { Self::Avx2 };
            }
        }
        Self::Baseline
    }
}

/// Compiles a function for each [`InstructionSet`], and calls the [current](InstructionSet::current)
/// one. What it calls gets those instructions only if it is inlined.
#[doc(hidden)]
#[macro_export]
macro_rules! vectorized {
    ($(#[$meta:meta])* $vis:vis fn $name:ident ($($arguments:tt)*) $($rest:tt)+) => {
        $crate::vectorized!(@all [$(#[$meta])* $vis] $name [] [] ($($arguments)*) $($rest)+);
    };
    ($(#[$meta:meta])* $vis:vis fn $name:ident <const $n:ident: usize> $($rest:tt)+) => {
        $crate::vectorized!(@all [$(#[$meta])* $vis] $name [const $n: usize] [$n] $($rest)+);
    };
    (
        $(#[$meta:meta])* $vis:vis
        fn $name:ident <$t:ident: $bound:ident $(, const $flag:ident: bool)*> $($rest:tt)+
    ) => {
        $crate::vectorized!(
            @all [$(#[$meta])* $vis] $name [$t: $bound $(, const $flag: bool)*] [$t $(, $flag)*] $($rest)+
        );
    };
    (
        @all [$($head:tt)*] $name:ident [$($generics:tt)*] [$($names:tt)*]
        ($($argument:ident: $kind:ty),* $(,)?) $(-> $result:ty)? $body:block
    ) => {
        #[inline]
        $($head)* fn $name<$($generics)*>($($argument: $kind),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            {
                #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
                fn avx2<$($generics)*>($($argument: $kind),*) $(-> $result)? $body

                #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
                #[target_feature(enable = "avx512f,avx512cd,avx512bw,avx512dq,avx512vl")]
                fn avx512<$($generics)*>($($argument: $kind),*) $(-> $result)? $body

                use $crate::support::InstructionSet;
                match InstructionSet::current() {
                    // SAFETY: the processor has these instructions.
                    InstructionSet::Avx512 => return unsafe { avx512::<$($names)*>($($argument),*) },
                    // SAFETY: as above.
                    InstructionSet::Avx2 => return unsafe { avx2::<$($names)*>($($argument),*) },
                    InstructionSet::Baseline => {}
                }
            }
            #[cfg_attr(target_arch = "x86_64", inline(never))]
            fn baseline<$($generics)*>($($argument: $kind),*) $(-> $result)? $body
            baseline::<$($names)*>($($argument),*)
        }
    };
}
