//! HTML reports on stumpwise models, and the charts in them.
//!
//! [`charts`] says what each picture shows. The report draws those as inline SVG, and
//! `stumpwise.plot` draws the same ones with matplotlib.

pub mod charts;
mod page;
mod picture;
mod svg;
mod tables;

pub use page::{report, summary};
pub use picture::{Axis, Bar, Bars, Chart, Hue, Picture, Series, Style, Unit};
