//! Running on Windows: in a job object, or by the Linux sbx in WSL.

mod environment;
pub(crate) mod programs;
mod running;
mod streams;
mod tree;
pub(crate) mod wsl;

pub(crate) use running::{Control, Running, Target, start};
