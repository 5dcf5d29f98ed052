//! Writes a C99 header: the trees as constant tables, and the few loops that read them.
//!
//! Users' text appears only inside string literals, and never in a comment or an identifier. In the
//! templates, `$` stands for the prefix and `@` for the prefix in capitals.

use stumpwise_model::text::quoted;
use stumpwise_model::{Error, Model, Result};

use crate::lowering::{Feature, FlatTree, Input, Lowered, Output, Test, refusal};
use crate::{bit_set, join};

const FORMAT: &str = "C";
const LINE_WIDTH: usize = 100;

/// The kinds of split, as `FIND_LEAF` reads them.
const AT_MOST: i64 = 0;
const AT_MOST_OR_MISSING: i64 = 1;
const ONE_OF: i64 = 2;

const OPENING: &str = r#"/* A stumpwise model, as C99 that allocates nothing. Link with -lm, and do not use -ffast-math,
 * under which NAN cannot stand for a missing value.
 *
 * $_predict reads @_FEATURES numbers, in the order of $_feature_name.
 * A boolean is 0 or 1, a date is seconds since 1970 in UTC, a duration is seconds, and a category is
 * what $_category gives. It writes @_OUTPUTS numbers: the probability of each
 * $_label, or a regressor's prediction. $_class chooses among the labels. */
#ifndef @_MODEL_H
#define @_MODEL_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if DBL_MANT_DIG < 53
#error "the model needs 64-bit doubles"
#endif

/* Define this as nothing to give the functions external linkage. */
#ifndef @_API
#define @_API static inline
#endif
"#;

const FIND_LEAF: &str = r#"
/* The leaf of a tree that a row falls into. A negative node is a leaf, counted from -1. */
static inline long $_leaf(long tree, const double *features) {
    long node = $_roots[tree];
    while (node >= 0) {
        long feature = $_split_features[node];
        double value = features[feature], threshold = $_thresholds[node];
        int left;
        if ($_split_kinds[node] == 2) {
            /* The threshold says where a set starts: its number of bits, and then the bits. */
            const uint16_t *set = $_sets + (long)threshold;
            left = value >= 0 && value < set[0] && (set[1 + (int)value / 16] >> (int)value % 16 & 1);
        } else if (isnan(value) || $_is_marker(feature, value)) {
            left = $_split_kinds[node];
        } else {
            left = value <= threshold;
        }
        node = $_children[2 * node + !left];
    }
    return -1 - node;
}
"#;

const CATEGORY: &str = r#"
/* The number of a category, or NAN for a name that the model does not know. */
@_API double $_category(int feature, const char *name) {
    long at;
    if (name == NULL || feature < 0 || feature >= @_FEATURES) return NAN;
    for (at = $_category_starts[feature]; at < $_category_starts[feature + 1]; at++) {
        if (strcmp(name, $_categories[at]) == 0) return (double)(at - $_category_starts[feature]);
    }
    return NAN;
}
"#;

const SOFTMAX: &str = r#"    {
        double top = out[0], total = 0;
        for (at = 1; at < @_OUTPUTS; at++) top = out[at] > top ? out[at] : top;
        for (at = 0; at < @_OUTPUTS; at++) total += out[at] = exp(@_FACTOR * (out[at] - top));
        for (at = 0; at < @_OUTPUTS; at++) out[at] /= total;
    }
"#;

const LIKELIEST: &str = r#"
/* The position of the class to predict, from the probabilities that $_predict wrote. */
@_API int $_class(const double *probabilities) {
    int at, best = 0;
    for (at = 1; at < @_OUTPUTS; at++) best = probabilities[at] > probabilities[best] ? at : best;
    return best;
}
"#;

const CHEAPEST: &str = r#"
/* The position of the class of least expected cost, from the probabilities that $_predict wrote. */
@_API int $_class(const double *probabilities) {
    int at, truth, best = -1;
    double least = 0;
    for (at = 0; at < @_OUTPUTS; at++) {
        double cost = 0;
        if (isinf($_base[at])) continue;
        for (truth = 0; truth < @_OUTPUTS; truth++) {
            cost += probabilities[truth] * $_costs[(long)truth * @_OUTPUTS + at];
        }
        if (best < 0 || cost < least) {
            best = at;
            least = cost;
        }
    }
    return best;
}
"#;

const MEDIAN: &str = r#"    /* The weighted median is above `low`, and at most `high`. */
    double values[@_TREES], low = -INFINITY, high = INFINITY;
    for (tree = 0; tree < @_TREES; tree++) values[tree] = $_values[$_leaf(tree, features)];
    for (tree = 0; tree < @_TREES; tree++) {
        double votes = 0;
        if (values[tree] <= low || values[tree] >= high) continue;
        for (at = 0; at < @_TREES; at++) votes += values[at] <= values[tree] ? $_votes[at] : 0;
        if (votes >= @_HALF) high = values[tree]; else low = values[tree];
    }
    out[0] = high;
"#;

/// A header whose function `PREFIX_predict` gives the model's probabilities or value.
pub fn to_c(model: &Model, prefix: &str) -> Result<String> {
    let is_word = prefix.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_word || !prefix.starts_with(|first: char| first.is_ascii_alphabetic()) {
        let expected = "a letter, and then letters, digits or underscores".into();
        return Err(Error::Parameter { name: "prefix", expected, value: quoted(prefix) });
    }
    let lowered = Lowered::new(model, FORMAT)?;
    let trees: Vec<_> = lowered.trees().collect();
    let mut flat = FlatTree::default();
    let roots: Vec<i64> = trees.iter().map(|tree| flat.add(tree).signed()).collect();
    let sizes = format!(
        "\n#define @_FEATURES {}\n#define @_OUTPUTS {}\n#define @_TREES {}\n\n",
        lowered.features.len(),
        lowered.base.len(),
        roots.len()
    );
    let parts = [
        OPENING,
        &sizes,
        &integers("roots", &roots),
        &split_tables(&flat),
        &marker_function(&lowered.features),
        FIND_LEAF,
        &predict_function(&lowered, &flat),
        &class_function(&lowered),
        &name_functions(&lowered)?,
        "\n#endif\n",
    ];
    Ok(parts.concat().replace('$', prefix).replace('@', &prefix.to_uppercase()))
}

fn split_tables(flat: &FlatTree) -> String {
    let (mut kinds, mut thresholds, mut sets) = (Vec::new(), Vec::new(), Vec::new());
    for split in &flat.splits {
        match split.split.test {
            Test::AtMost { threshold, or_missing } => {
                kinds.push(if or_missing { AT_MOST_OR_MISSING } else { AT_MOST });
                thresholds.push(threshold);
            }
            Test::OneOf(ref codes) => {
                kinds.push(ONE_OF);
                thresholds.push(sets.len() as f64);
                let words = bit_set(codes, 16);
                sets.push(16 * words.len() as u32);
                sets.extend(words);
            }
        }
    }
    let features: Vec<_> = flat.splits.iter().map(|flat| flat.split.feature as i64).collect();
    let children = flat.splits.iter().flat_map(|flat| flat.children).map(|child| child.signed());
    [
        integers("split_features", &features),
        integers("split_kinds", &kinds),
        doubles("thresholds", thresholds),
        integers("children", &children.collect::<Vec<_>>()),
        table("uint16_t", "sets", sets.iter().map(u32::to_string)),
    ]
    .concat()
}

fn marker_function(features: &[Feature]) -> String {
    let mut cases = String::new();
    let used = features.iter().enumerate().filter(|(_, feature)| feature.is_used);
    for (position, Feature { markers, .. }) in used.filter(|(_, used)| !used.markers.is_empty()) {
        let tests = markers.iter().map(|&marker| format!("value == {}", double(marker)));
        cases += &format!("    case {position}: return {};\n", join(tests, " || "));
    }
    format!(
        "\n/* Whether a number is one that the model takes for a missing value. */\n\
         static inline int $_is_marker(long feature, double value) {{\n    (void)value;\n    \
         switch (feature) {{\n{cases}    default: return 0;\n    }}\n}}\n"
    )
}

/// The tables of the leaves, and the function that combines them.
fn predict_function(lowered: &Lowered, flat: &FlatTree) -> String {
    let width = flat.leaves.iter().map(|leaf| leaf.values.len()).fold(1, usize::max);
    // A narrow leaf among wide ones is padded, without passing the last score.
    let last_start = lowered.base.len() - width;
    let starts: Vec<_> = flat.leaves.iter().map(|leaf| leaf.first_score.min(last_start)).collect();
    let values = flat
        .leaves
        .iter()
        .zip(&starts)
        .flat_map(|(leaf, &start)| (start..start + width).map(|score| leaf.value(score)));
    let mut tables = doubles("values", values);
    let mut body = String::new();
    if let Output::Median { votes, half } = &lowered.output {
        tables += &doubles("votes", votes.iter().copied());
        body += &MEDIAN.replace("@_HALF", &double(*half));
    } else {
        tables += &doubles("base", lowered.base.iter().copied());
        let start = if starts.iter().all(|&start| start == starts[0]) {
            starts[0].to_string()
        } else {
            tables += &integers("scores", &starts.iter().map(|&at| at as i64).collect::<Vec<_>>());
            "$_scores[leaf]".into()
        };
        body += &format!(
            "    for (at = 0; at < @_OUTPUTS; at++) out[at] = $_base[at];\n    \
             for (tree = 0; tree < @_TREES; tree++) {{\n        \
             long leaf = $_leaf(tree, features);\n        \
             for (at = 0; at < {width}; at++) out[{start} + at] += $_values[{width} * leaf + at];\n    \
             }}\n"
        );
    }
    match lowered.output {
        Output::Classes { factor, .. } => body += &SOFTMAX.replace("@_FACTOR", &double(factor)),
        Output::Exponential => body += "    out[0] = exp(out[0]);\n",
        Output::Value | Output::Median { .. } => {}
    }
    format!(
        "\n{tables}\n@_API void $_predict(const double *features, double *out) {{\n    \
         long tree, at;\n{body}}}\n"
    )
}

fn class_function(lowered: &Lowered) -> String {
    match (&lowered.output, &lowered.costs) {
        (_, Some(costs)) => format!("\n{}{CHEAPEST}", doubles("costs", costs.0.concat())),
        (Output::Classes { .. }, None) => LIKELIEST.into(),
        _ => String::new(),
    }
}

/// The functions for the names of the categories, the features and the classes.
fn name_functions(Lowered { features, output, .. }: &Lowered) -> Result<String> {
    let (mut categories, mut starts) = (Vec::new(), vec![0]);
    for feature in features {
        match &feature.input {
            Input::Categories(names) => categories.extend(names.iter().cloned()),
            Input::Boolean => categories.extend(["false", "true"].map(String::from)),
            Input::Number | Input::Date | Input::Duration => {}
        }
        starts.push(categories.len() as i64);
    }
    let lookup = |what: &str, count: &str, names: Vec<String>| -> Result<String> {
        Ok(format!(
            "\n{}\n/* NULL past the last. */\n@_API const char *$_{what}(int at) {{\n    \
             return at >= 0 && at < {count} ? $_{what}s[at] : NULL;\n}}\n",
            strings(&format!("{what}s"), &names)?
        ))
    };
    let names = features.iter().map(|feature| feature.name.clone()).collect();
    let mut text = format!("\n{}", strings("categories", &categories)?)
        + &integers("category_starts", &starts)
        + CATEGORY
        + &lookup("feature_name", "@_FEATURES", names)?;
    if let Output::Classes { labels, .. } = output {
        text += &lookup("label", "@_OUTPUTS", labels.iter().map(ToString::to_string).collect())?;
    }
    Ok(text)
}

/// A constant array. C has no empty ones, so such a table gets a zero that is never read.
fn table(kind: &str, name: &str, cells: impl Iterator<Item = String>) -> String {
    let mut lines = vec![String::new()];
    for cell in cells {
        match lines.last_mut() {
            Some(line) if line.is_empty() || line.len() + cell.len() + 5 <= LINE_WIDTH => {
                *line += &format!(" {cell},");
            }
            _ => lines.push(format!(" {cell},")),
        }
    }
    let cells = if lines[0].is_empty() { " 0".into() } else { lines.join("\n   ") };
    format!("static {kind} const $_{name}[] = {{\n   {cells}\n}};\n")
}

/// A table of the smallest type that holds the numbers.
fn integers(name: &str, values: &[i64]) -> String {
    let fits = |bits: &u32| values.iter().all(|value| matches!(value >> (bits - 1), -1 | 0));
    let bits = [8, 16].into_iter().find(fits).unwrap_or(32);
    table(&format!("int{bits}_t"), name, values.iter().map(i64::to_string))
}

fn doubles(name: &str, values: impl IntoIterator<Item = f64>) -> String {
    table("double", name, values.into_iter().map(double))
}

fn double(value: f64) -> String {
    format!("{value:?}").replace("inf", "INFINITY")
}

fn strings(name: &str, texts: &[String]) -> Result<String> {
    if let Some(text) = texts.iter().find(|text| text.contains('\0')) {
        return Err(refusal(
            FORMAT,
            format_args!("{} has a NUL, which ends a string", quoted(text)),
        ));
    }
    // `?` could start a trigraph, and `$` and `@` stand for the prefix.
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !br#""\?$@"#.contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let literal = |text: &String| format!("\"{}\"", join(text.bytes().map(escape), ""));
    // gcc would warn of the null pointer in an empty table, though it is never read.
    let filler = texts.is_empty().then(|| literal(&String::new()));
    Ok(table("const char *", name, texts.iter().map(literal).chain(filler)))
}
