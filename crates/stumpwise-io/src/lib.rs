//! CSV, Parquet, LibSVM and Arrow readers for stumpwise.
