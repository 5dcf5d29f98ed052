//! What a model has learned, and how it fares on some rows.

mod importance;
