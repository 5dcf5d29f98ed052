//! Weighted quantiles, which are always one of the values and never lie between two.

/// A value with the weight of its row.
#[derive(Clone, Copy)]
pub(super) struct WeightedValue {
    pub value: f64,
    pub weight: f64,
}

/// The values at which the running weight reaches each of the ascending `shares` of the total.
/// Sorts `values`, and gives nothing if there are none.
pub(super) fn quantiles(
    values: &mut [WeightedValue],
    shares: impl IntoIterator<Item = f64>,
) -> Vec<f64> {
    values.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
    let total: f64 = values.iter().map(|entry| entry.weight).sum();
    let (mut position, mut weight_before) = (0, 0.0);
    let quantile = |share: f64| {
        while position + 1 < values.len() && weight_before + values[position].weight < share * total
        {
            weight_before += values[position].weight;
            position += 1;
        }
        values.get(position).map(|entry| entry.value)
    };
    shares.into_iter().filter_map(quantile).collect()
}

/// The weighted median, unless there are no values.
pub(super) fn median(values: impl Iterator<Item = WeightedValue>) -> Option<f64> {
    quantiles(&mut values.collect::<Vec<_>>(), [0.5]).pop()
}
