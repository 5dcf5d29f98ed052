//! HTML reports on stumpwise models, and the charts in them.
//!
//! A [`Picture`] says what a chart shows, and nothing of how it is drawn. [`charts`] makes the
//! pictures of a model. The report draws them as inline SVG, and `stumpwise.plot` draws the same
//! ones with matplotlib.
//!
//! A page has no scripts and loads nothing, and a user's names and labels are only ever text in it.
//!
//! ```
//! use stumpwise::{Dataset, ModelDiagnostics, Params, Table, Target, Threads};
//!
//! let table = Table::from_row_major(&[1.0, 2.0, 3.0, 4.0], 1)?;
//! let data = Dataset::new(table, Target::from_labels(["no", "no", "yes", "yes"]))?;
//! let model = stumpwise::fit(data.view(), &Params::default())?;
//! let diagnosis = model.diagnose(&data, None, Threads::default())?;
//! assert!(stumpwise_report::report(&model, &diagnosis, Default::default())?.contains("<svg"));
//! # Ok::<(), stumpwise::Error>(())
//! ```

mod axis;
pub mod charts;
mod names;
mod page;
mod picture;
mod svg;
mod tables;
mod tiles;

pub use page::{ReportOptions, report, summary};
pub use picture::{Axis, AxisUnit, Bar, Bars, Chart, Hue, Picture, Series, SeriesStyle};
