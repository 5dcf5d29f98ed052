//! HTML reports for stumpwise models.
