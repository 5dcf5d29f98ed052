//! HTML reports on stumpwise models, and the charts in them.
//!
//! [`charts`] says what each picture shows. The report draws those as inline SVG, and
//! `stumpwise.plot` draws the same ones with matplotlib.
//!
//! ```
//! use stumpwise::{Dataset, Params, Table, Target, Threads};
//!
//! let table = Table::from_row_major(&[1.0, 2.0, 3.0, 4.0], 1)?;
//! let data = Dataset::new(table, Target::from_labels(["no", "no", "yes", "yes"]))?;
//! let model = stumpwise::fit(data.view(), &Params::default())?;
//! let diagnosis = model.diagnose(&data, None, Threads::default())?;
//! assert!(stumpwise_report::report(&model, &diagnosis, 0)?.contains("<svg"));
//! # Ok::<(), stumpwise::Error>(())
//! ```

pub mod charts;
mod page;
mod picture;
mod svg;
mod tables;

pub use page::{report, summary};
pub use picture::{Axis, Bar, Bars, Chart, Hue, Picture, Series, Style, Unit};
