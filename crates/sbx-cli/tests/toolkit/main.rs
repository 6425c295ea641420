//! Images, workspaces, secrets, capabilities, setup and snippets, through the `sbx` program.
#![cfg(target_os = "linux")]

mod alpine;
mod capabilities;
mod code;
mod debian;
mod disk;
mod docker_images;
mod images;
mod layers;
mod pip;
mod pulling;
mod real_apk;
mod registry;
mod renames;
mod root_rights;
mod secrets;
mod setup;
mod snapshots;
mod terminal;
mod users;
mod workspaces;
mod world;
