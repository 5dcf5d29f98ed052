// scripts/compile_kernels.py turns this into all.ptx, which the crate embeds.

#include "shard.cuh"

#include "formula.cuh"

#include "bins.cuh"
#include "histograms.cuh"

#include "probes.cuh"
#include "scores.cuh"
#include "weights.cuh"
