//! Images, workspaces, secrets, capabilities, setup and snippets, through the `sbx` program.
#![cfg(target_os = "linux")]

mod alpine;
mod capabilities;
mod code;
mod debian;
mod images;
mod layers;
mod pip;
mod real_apk;
mod secrets;
mod setup;
mod terminal;
mod workspaces;
mod world;
