// The kernels. scripts/compile_kernels.py turns this file into all.ptx, which the crate embeds.
//
// They bin, partition, reweight, sum and list rows, and decide nothing. Their terms are those of
// the core's `backend` module. Each takes one struct from arguments.cuh.
//
// Invariants:
// - The host has validated every index that it passes (src/validate.rs), so nothing is checked
//   again here. In the tests' emulator every access to a `Slice` is.
// - Sums are integers, so the order in which threads add does not matter.
// - There is no fused multiply-add, so every operation rounds as on the CPU.

#include "basics.cuh"

#include "arguments.cuh"

#include "formulas.cuh"
#include "rows.cuh"
#include "sums.cuh"

#include "cost_bounds.cuh"
#include "row_lists.cuh"
#include "row_scan.cuh"

#include "bins.cuh"
#include "histograms.cuh"
#include "losses.cuh"
#include "partition.cuh"
#include "prune.cuh"
#include "refine.cuh"
#include "scores.cuh"
#include "weights.cuh"
