//! A private Podman store, for root.

use std::path::PathBuf;
use std::process::Command;

use crate::{Scene, Who, has_programs, skip_privileged};

/// Settings that keep all of Podman's state in a scene.
#[derive(Debug)]
pub struct Podman {
    /// The variables that name those settings.
    pub variables: [(&'static str, PathBuf); 2],
}

impl Podman {
    /// For a scene of root's. Without Podman or root, the test is reported as skipped.
    pub fn new(scene: &Scene) -> Option<Self> {
        if !Who::all().contains(&Who::Root) {
            skip_privileged("root");
            return None;
        }
        if !has_programs(&["podman", "runc", "catatonit"]) {
            return None;
        }
        let at = scene.text("podman");
        let storage =
            format!("[storage]\ndriver = 'vfs'\ngraphroot = '{at}/store'\nrunroot = '{at}/run'\n");
        // crun refuses a host that has both versions of cgroups.
        let engine = format!(
            "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']\n[network]\nnetwork_config_dir = '{at}/net'\n\
             [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\ntmp_dir = '{at}/tmp'\nlock_type = 'file'\n"
        );
        let variables = [
            ("CONTAINERS_STORAGE_CONF", scene.file("podman/storage.conf", storage)),
            ("CONTAINERS_CONF", scene.file("podman/containers.conf", engine)),
        ];
        Some(Self { variables })
    }

    /// The `podman` client for this store, with these arguments.
    pub fn client(&self, scene: &Scene, args: &[&str]) -> Command {
        let mut podman = scene.command("podman");
        podman.envs(self.variables.clone()).args(args);
        podman
    }
}
