//! The range of each parameter on its own. How they agree with one another and with the task is
//! for the algorithms to say.

use std::fmt::Display;

use stumpwise_model::{Error, Result, limits};

use super::{ClassWeight, MaxFeatures, MonotonicConstraints, Params, RowCount, WeightBounds};

fn require(
    holds: bool,
    name: &'static str,
    expected: impl Display,
    value: impl Display,
) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::Parameter { name, expected: expected.to_string(), value: value.to_string() })
}

fn is_share(value: f64) -> bool {
    value > 0.0 && value <= 1.0
}

impl Params {
    pub(crate) fn check_ranges(&self) -> Result<()> {
        self.check_tree_ranges()?;
        self.monotonic_cst.iter().try_for_each(MonotonicConstraints::check_range)?;
        self.cost_matrix.iter().try_for_each(|costs| costs.check(costs.0.len()))?;
        self.check_boosting_ranges()
    }

    fn check_tree_ranges(&self) -> Result<()> {
        if let Some(depth) = self.max_depth {
            let expected = format_args!("from 1 to {}", limits::DEPTH);
            require((1..=limits::DEPTH).contains(&depth), "max_depth", expected, depth)?;
        }
        if let Some(leaves) = self.max_leaf_nodes {
            require(leaves >= 2, "max_leaf_nodes", "at least 2", leaves)?;
        }
        let minimums = [
            ("min_samples_split", self.min_samples_split, 2),
            ("min_samples_leaf", self.min_samples_leaf, 1),
        ];
        for (name, rows, least) in minimums {
            let holds = match rows {
                RowCount::Count(count) => count >= least,
                // As in scikit-learn, a node may need all rows to be split, but a leaf may not.
                RowCount::Fraction(share) => {
                    share > 0.0 && (share < 1.0 || share == 1.0 && least == 2)
                }
            };
            require(
                holds,
                name,
                format_args!("a count of at least {least} or a fraction between 0 and 1"),
                rows,
            )?;
        }
        let share = self.min_weight_fraction_leaf;
        require((0.0..=0.5).contains(&share), "min_weight_fraction_leaf", "from 0 to 0.5", share)?;
        let gain = self.min_impurity_decrease;
        require(
            gain >= 0.0 && gain.is_finite(),
            "min_impurity_decrease",
            "finite and at least 0",
            gain,
        )?;
        if let Some(most) = self.max_categories {
            require(most >= 1, "max_categories", "at least 1", most)?;
        }
        match self.max_features {
            Some(MaxFeatures::Count(count)) => {
                require(count >= 1, "max_features", "at least 1", count)
            }
            Some(MaxFeatures::Fraction(share)) => require(
                is_share(share),
                "max_features",
                "a count or a fraction above 0 and at most 1",
                share,
            ),
            _ => Ok(()),
        }
    }

    fn check_boosting_ranges(&self) -> Result<()> {
        let rounds = self.n_estimators;
        let expected = format_args!("from 1 to {}", limits::ROUNDS);
        require((1..=limits::ROUNDS).contains(&rounds), "n_estimators", expected, rounds)?;
        let rate = self.learning_rate;
        require((1e-30..=1e6).contains(&rate), "learning_rate", "from 1e-30 to 1e6", rate)?;
        for (name, share) in
            [("learning_rate_decay", self.learning_rate_decay), ("subsample", self.subsample)]
        {
            require(is_share(share), name, "above 0 and at most 1", share)?;
        }
        let share = self.weight_trimming;
        require((0.0..1.0).contains(&share), "weight_trimming", "at least 0 and below 1", share)?;
        if self.stops_like_scikit_learn() {
            require(
                self.tol >= 0.0 && self.tol.is_finite(),
                "tol",
                "finite and at least 0",
                self.tol,
            )?;
        } else {
            require((0.0..1.0).contains(&self.tol), "tol", "at least 0 and below 1", self.tol)?;
        }
        for (name, share) in
            [("validation_fraction", self.validation_fraction), ("alpha", self.alpha)]
        {
            require(share > 0.0 && share < 1.0, name, "between 0 and 1", share)?;
        }
        require((1.0..=2.0).contains(&self.power), "power", "from 1 to 2", self.power)?;
        if let Some(rounds) = self.n_iter_no_change {
            require(rounds >= 1, "n_iter_no_change", "at least 1", rounds)?;
        }
        if let Some(ratio) = self.early_stopping_ratio {
            require(
                ratio > 1.0 && ratio.is_finite(),
                "early_stopping_ratio",
                "finite and above 1",
                ratio,
            )?;
        }
        if let Some(WeightBounds(low, high)) = self.weight_bounds {
            let holds = (0.0..=1.0).contains(&low) && high >= 1.0 && high.is_finite() && low < high;
            let expected = "a pair with 0 <= low <= 1 <= high, finite and unequal";
            require(holds, "weight_bounds", expected, format_args!("({low}, {high})"))?;
        }
        if let Some(ClassWeight::ByLabel(factors)) = &self.class_weight {
            for (label, &factor) in factors {
                let found = format_args!("{factor} for {label:?}");
                require(
                    factor >= 0.0 && factor.is_finite(),
                    "class_weight",
                    "finite and at least 0",
                    found,
                )?;
            }
        }
        Ok(())
    }
}
