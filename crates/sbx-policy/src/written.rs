//! A policy read back, so that it can be handed to another sbx.

use std::path::Path;

use crate::rule::{Grant, Rule};
use crate::{Guarantee, Network, Origin, Policy, Workdir};

/// A setting as it was written, for those that [`Policy`] has no accessor of their own for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written<'a> {
    /// A flag such as `--read`, and its path.
    Grant(&'static str, &'a Path),
    /// `--hide` or `--protect`, its path, and where it was written.
    Restriction(&'static str, &'a Path, &'a Origin),
    /// A host path, and its read-only place inside.
    Bind(&'a Path, &'a Path),
    /// A host path, and its writable place inside.
    WritableBind(&'a Path, &'a Path),
    /// A pattern of paths to hide.
    HideGlob(&'a str),
    /// Where the project appears.
    Workdir(&'a Workdir),
    /// A network mode that was asked for by name.
    Network(Network),
    /// A guarantee that need not be kept.
    Waive(Guarantee),
    /// Every gap is refused.
    Strict,
    /// Writes are held for review.
    Cow,
}

impl Policy {
    /// The path rules in order, then the other [`Written`] settings.
    pub fn written(&self) -> impl Iterator<Item = Written<'_>> {
        // A new field must be handed on too, or refused, or the other sbx would run without it.
        let Self {
            rules,
            workdir,
            network,
            waived,
            strict,
            cow,
            protected_store: _,
            cache_stores: _,
            home: _,
            state_folders: _,
            project: _,
            read_only: _,
            toolchains: _,
            ssh_agent: _,
            image: _,
            cache_volumes: _,
            root: _,
            image_settings: _,
            user: _,
            map_users: _,
            frozen_layers: _,
            workspace: _,
            container_source: _,
            egress: _,
            allow_nested: _,
            lenient: _,
            limits: _,
            env: _,
            pass_env: _,
            default_env: _,
            name: _,
            engines: _,
        } = self;
        let rules = rules.iter().map(|(rule, origin)| match rule {
            Rule::Grant { grant, path, guest: None } => Written::Grant(grant.flag(), path),
            Rule::Grant { grant: Grant::Write, path, guest: Some(guest) } => {
                Written::WritableBind(path, guest)
            }
            Rule::Grant { path, guest: Some(guest), .. } => Written::Bind(path, guest),
            Rule::Restrict { restriction, path } => {
                Written::Restriction(restriction.flag(), path, origin)
            }
            Rule::HideGlob(pattern) => Written::HideGlob(pattern),
        });
        rules
            .chain(workdir.as_ref().map(Written::Workdir))
            .chain(network.map(Written::Network))
            .chain(waived.iter().copied().map(Written::Waive))
            .chain(strict.then_some(Written::Strict))
            .chain(cow.as_ref().map(|_| Written::Cow))
    }
}
