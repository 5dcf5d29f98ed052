// Gives values their codes, and sorts each feature's rows by code.

constexpr u32 BIN_TILE = 2048;

// A block takes a tile of one feature, whose upper edges then stay in its cache. Neighbouring
// blocks take the same rows, so a row-major table is still read only once.
KERNEL bin(Shard s, u64 first_row, u64 end_row, u32* counts, u32* mixed) {
    u64 feature = blockIdx.x % s.features;
    u64 tile = first_row + blockIdx.x / s.features * BIN_TILE;
    const Column column = s.columns[feature];
    for (u64 row = tile + threadIdx.x; row < min(end_row, tile + BIN_TILE); row += blockDim.x) {
        double value = value_of(s, column, row);
        u32 passed = 0;
        for (u32 left = column.edge_count; left > 0;) {
            u32 half = left / 2;
            bool is_above = column.edges[passed + half] < value;
            passed += is_above ? half + 1 : 0;
            left = is_above ? left - half - 1 : half;
        }
        u32 code = value != value ? 0 : passed + 1;
        s.codes[row * s.code_stride + feature] = code;
        u64 slot = column.first_code + code;
        // Rows of one value would otherwise queue at one counter.
        u32 alike = __match_any_sync(__activemask(), code);
        if (threadIdx.x % 32 == __ffs(alike) - 1) atomicAdd(counts + slot, __popc(alike));
        bool differs = code == 0 || passed == column.edge_count || column.edges[passed] != value;
        if (mixed && differs && !mixed[slot]) mixed[slot] = 1;
    }
}

// `cursors` holds where each code's rows begin.
KERNEL sort_rows(Shard s, u64 feature, u32* cursors) {
    cursors += s.columns[feature].first_code;
    FOR_EACH(row, s.rows) {
        u32 code = s.codes[row * s.code_stride + feature];
        u32 alike = __match_any_sync(__activemask(), code), lane = threadIdx.x % 32;
        u32 leader = __ffs(alike) - 1, first = 0;
        if (lane == leader) first = atomicAdd(cursors + code, __popc(alike));
        first = __shfl_sync(alike, first, leader);
        s.order[feature * s.rows + first + __popc(alike & ((1u << lane) - 1))] = row;
    }
}

KERNEL fetch(Shard s, const u64* rows, u64 count, double* out) {
    FOR_EACH(at, count * s.features) out[at] = value_of(s, s.columns[at / count], rows[at % count]);
}
