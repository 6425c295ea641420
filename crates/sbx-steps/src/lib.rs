#![doc = include_str!("../README.md")]

mod containers;
mod pipeline;
mod runner;
mod schedule;
mod step;
mod summary;

pub use pipeline::Pipeline;
pub use runner::{Output, Stream};
pub use step::{PlannedStep, StepResult};
pub use summary::{Summary, error_to_json};
