//! What a run could expect of this host. Reads only.

use std::fs;
use std::path::Path;

use crate::control::{self, writable};
use crate::hierarchy::Hierarchy;
use crate::host::Host;
use crate::limits::{Resource, Status};
use crate::placement::{self, Place};

/// How a group is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// In a writable cgroup v2 subtree.
    V2,
    /// In a transient systemd scope.
    SystemdScope,
    /// In a writable cgroup v1 hierarchy.
    V1,
}

impl Mechanism {
    /// The name that `sbx doctor` gives it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2 => "cgroup_v2",
            Self::SystemdScope => "systemd_scope",
            Self::V1 => "cgroup_v1",
        }
    }
}

/// What this host offers for one resource.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// The resource.
    pub resource: Resource,
    /// How it would be limited, if it can be.
    pub mechanism: Option<Mechanism>,
    /// How far the limit would hold.
    pub status: Status,
}

/// What a run could expect for each resource. Changes nothing and starts no program.
pub fn offers() -> Vec<Offer> {
    Host::current().offers()
}

impl Host {
    pub(crate) fn offers(&self) -> Vec<Offer> {
        let offer = |resource| match self.mechanism(resource) {
            Ok((mechanism, counts_swap)) => {
                let leaks = resource == Resource::Memory && self.has_swap && !counts_swap;
                let status = if leaks { control::swap_gap() } else { Status::Enforced };
                Offer { resource, mechanism: Some(mechanism), status }
            }
            Err(why) => Offer { resource, mechanism: None, status: Status::Unavailable(why) },
        };
        Resource::ALL.map(offer).into()
    }

    fn mechanism(&self, resource: Resource) -> Result<(Mechanism, bool), String> {
        if let Some(Hierarchy { own, .. }) = self.legacy(resource.controller()) {
            if !writable(own) {
                return Err(format!("the cgroup {} is not writable", own.display()));
            }
            return Ok((Mechanism::V1, own.join(control::V1_SWAP).exists()));
        }
        let (hierarchy, place) = placement::choose(self, &[resource])?;
        let mechanism = match place {
            Place::Scope(systemd) => {
                systemd.check_delegates(hierarchy, resource)?;
                Mechanism::SystemdScope
            }
            _ => Mechanism::V2,
        };
        // The root group has no swap file, so there a child has to tell.
        let children = fs::read_dir(&hierarchy.mount).into_iter().flatten().flatten();
        let mut groups =
            hierarchy.ancestors().map(Path::to_owned).chain(children.map(|c| c.path()));
        Ok((mechanism, groups.any(|dir| dir.join(control::V2_SWAP).exists())))
    }
}
