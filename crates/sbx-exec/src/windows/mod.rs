//! Running on Windows: in a job object, or by the Linux sbx in WSL.

mod engines;
mod environment;
mod programs;
mod running;
mod streams;
mod tree;
mod wsl;

pub(crate) use engines::{Prepared, plan, prepare};
pub(crate) use environment::add_system_variables;
pub(crate) use running::{Control, Running, start};
