//! Running on Windows.
