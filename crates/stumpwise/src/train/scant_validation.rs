//! Finds out whether early stopping cut a fit short on too little evidence.
//!
//! A classifier's validation loss moves with the rows outside its commonest class. If those are a
//! handful, or near-copies from a handful of groups, the best round is their luck, and is often one
//! of the first. Holding more out does not help such a table, since training then lacks them.

use std::collections::HashSet;

use stumpwise_model::support::{class_weights, rare_classes};
use stumpwise_model::text::counted;
use stumpwise_model::{Model, Result, Task};

use crate::backend::Client;
use crate::boost::{FitSpec, ValidationRows};

/// With fewer groups than this outside the commonest class, or rows of a rare class, the best round
/// differs tenfold from one draw of them to the next.
const MIN_GROUPS: usize = 10;

/// A fit that keeps fewer rounds than this was cut short. Later rounds matter much less.
const FEW_ROUNDS: usize = 10;

/// A warning, if early stopping kept few rounds and held out few groups to judge by.
pub fn warning(client: &mut Client, spec: FitSpec, model: &Model) -> Result<Option<String>> {
    let ValidationRows::HeldOut(rows) = spec.validation else { return Ok(None) };
    let kept = model.round_count();
    let was_cut_short = kept < (spec.old_rounds() + FEW_ROUNDS).min(model.validation_loss().len());
    if model.task() != Task::Classification || !was_cut_short {
        return Ok(None);
    }
    let classes = client.fetch_classes(rows)?;
    let sizes = class_weights(&classes, None, model.class_shares().len());
    let commonest = (0..sizes.len()).max_by(|&a, &b| sizes[a].total_cmp(&sizes[b])).unwrap_or(0);
    let others = rows.iter().zip(&classes).filter(|&(_, &class)| class as usize != commonest);
    let group_of = |row: u64| spec.groups.map_or(row, |groups| groups.of_row(row).into());
    let found = others.map(|(&row, _)| group_of(row)).collect::<HashSet<_>>().len();
    // Without groups or a rare class, the table is simply small, which its owner knows.
    let is_hidden = spec.groups.is_some() || found == 0 || rare_classes(&sizes).contains(&true);
    if found >= MIN_GROUPS || !is_hidden {
        return Ok(None);
    }
    let found = match spec.groups {
        Some(_) => counted(found, "group", "groups"),
        None => counted(found, "row", "rows"),
    };
    Ok(Some(format!(
        "Early stopping kept only {}, but its validation rows hold {found} of any class but the \
         commonest, which is too few to judge by. Fit without early stopping, or let the search \
         (AdaBoostClassifierCV, or the command tune) choose the rounds, on all rows in turn.",
        counted(kept, "round", "rounds")
    )))
}
