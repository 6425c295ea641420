//! JSON-RPC 2.0, one message a line: any number of sandboxes, for a program.

#[cfg(all(test, target_os = "linux"))]
mod bindings;
mod bytes;
mod call;
#[cfg(target_os = "linux")]
mod changes;
mod client;
mod command;
mod fault;
mod file_tool;
mod files;
mod message;
mod methods;
mod options;
mod outcome;
mod process;
mod processes;
mod program;
mod sandboxes;
mod server;
mod session;
mod sync;
mod workspaces;

pub use methods::schema;
pub use server::serve;
