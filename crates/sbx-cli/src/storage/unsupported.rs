//! Stored state, on systems that have none.
