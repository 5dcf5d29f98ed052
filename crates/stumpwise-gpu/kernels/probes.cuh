// Answers the probes that a node's histogram is too coarse for.

struct Probe {
    u64 node;
    // The feature in the upper half, and the first code in the lower: what probes are sorted by.
    u64 key;
    u64 last;
    // NONE lists the rows.
    u64 shift;
    // Its cells, or its number among the probes that list.
    u64 out;
    // Its rows' place in the feature's order.
    u64 first_indexed;
    u64 end_indexed;
};

// Each record is a probe's number and a group, a value, and the amounts.
struct Records {
    u64* count;
    u64* words;
    u64 capacity;
};

DEVICE void answer(const Shard& s, const Probe& probe, u64 row, const Records& records) {
    u64 feature = probe.key >> 32;
    if (probe.shift != NONE) {
        u32 code = s.codes[row * s.code_stride + feature];
        u64* cell = (u64*)probe.out + (cell_of(code, probe.shift) - cell_of((u32)probe.key, probe.shift)) * s.width;
        each_amount(s, row, [&](u64 channel, u64 amount) { atomicAdd(cell + channel, amount); });
        return;
    }
    u64 at = atomicAdd(records.count, 1ull), amounts = s.amounts ? s.width : 1;
    if (at >= records.capacity) return;
    u64* record = records.words + at * (2 + amounts);
    record[0] = probe.out << 16 | s.groups[row];
    record[1] = __double_as_longlong(value_of(s, s.columns[feature], row));
    for (u64 channel = 0; channel < amounts; channel++) {
        record[2 + channel] = s.amounts ? s.amounts[row * amounts + channel] * times_of(s, row) : image(s.weights[row]);
    }
}

// Goes through all rows that have each probe's codes.
KERNEL probe_by_index(Shard s, const Probe* probes, Records records) {
    const Probe probe = probes[blockIdx.x];
    const u32* order = s.order + (probe.key >> 32) * s.rows;
    u64 at = probe.first_indexed + blockIdx.y * blockDim.x + threadIdx.x;
    for (; at < probe.end_indexed; at += gridDim.y * blockDim.x) {
        u32 row = order[at];
        bool is_member = probe.node == 0 ? s.groups[row] != NO_GROUP : s.nodes[row] == probe.node;
        if (is_member && times_of(s, row) > 0) answer(s, probe, row, records);
    }
}

// Goes through all rows of the nodes, for many small ones. A node's word holds its first probe
// in the upper half, and the end of its probes in the lower.
KERNEL probe_by_rows(Shard s, NodeTable table, const Probe* probes, Records records) {
    each_row_by_warp(s, table, [&](u64 row, u64 word, u32 lane) {
        for (u64 feature = lane; feature < s.features; feature += 32) {
            u64 code = s.codes[row * s.code_stride + feature], key = feature << 32 | code;
            u32 first = word >> 32, low = first, high = (u32)word;
            while (low < high) {
                u32 middle = (low + high) / 2;
                if (probes[middle].key <= key) low = middle + 1;
                else high = middle;
            }
            // Probes overlap where missing values are tried on both sides.
            for (; low > first && probes[low - 1].key >> 32 == feature; low--) {
                if (code <= probes[low - 1].last) answer(s, probes[low - 1], row, records);
            }
        }
    });
}
