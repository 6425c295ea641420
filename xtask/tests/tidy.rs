//! Rules about the source tree itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata, MetadataCommand};

/// Each crate, and the crates of this workspace that it may use. No arrow leads back up.
const LAYERS: &[(&str, &[&str])] = &[
    ("sbx-escape", &[]),
    ("sbx-protected", &[]),
    ("sbx-credentials", &[]),
    ("sbx-git", &["sbx-protected", "sbx-credentials"]),
    ("sbx-settings", &["sbx-credentials", "sbx-git"]),
    ("sbx-caches", &[]),
    ("sbx-mounts", &[]),
    ("sbx-policy", &["sbx-protected"]),
    ("sbx-env-filter", &[]),
    ("sbx-detect", &["sbx-protected", "sbx-git", "sbx-settings"]),
    ("sbx-rootfs", &[]),
    ("sbx-launch", &[]),
    ("sbx-argv", &["sbx-escape", "sbx-policy"]),
    ("sbx-seatbelt-profile", &["sbx-policy"]),
    ("sbx-wsl", &["sbx-policy"]),
    ("sbx-proxy", &["sbx-policy"]),
    ("sbx-https", &["sbx-policy", "sbx-proxy"]),
    ("sbx-cgroup", &["sbx-mounts", "sbx-policy"]),
    ("sbx-changes", &["sbx-escape", "sbx-protected", "sbx-git", "sbx-policy"]),
    ("sbx-docker", &["sbx-mounts", "sbx-policy", "sbx-detect", "sbx-launch", "sbx-argv"]),
    ("sbx-config", &["sbx-escape", "sbx-protected", "sbx-policy", "sbx-env-filter"]),
    ("sbx-workspace", &["sbx-policy", "sbx-rootfs"]),
    (
        "sbx-exec",
        &[
            "sbx-protected",
            "sbx-git",
            "sbx-settings",
            "sbx-caches",
            "sbx-mounts",
            "sbx-changes",
            "sbx-policy",
            "sbx-env-filter",
            "sbx-detect",
            "sbx-launch",
            "sbx-argv",
            "sbx-seatbelt-profile",
            "sbx-proxy",
            "sbx-https",
            "sbx-cgroup",
            "sbx-docker",
            "sbx-wsl",
        ],
    ),
    (
        "sbx-project",
        &[
            "sbx-git",
            "sbx-protected",
            "sbx-credentials",
            "sbx-caches",
            "sbx-argv",
            "sbx-policy",
            "sbx-detect",
            "sbx-rootfs",
            "sbx-changes",
            "sbx-config",
            "sbx-workspace",
            "sbx-exec",
        ],
    ),
    ("sbx-steps", &["sbx-config", "sbx-exec", "sbx-project"]),
    (
        "sbx-serve",
        &["sbx-escape", "sbx-launch", "sbx-changes", "sbx-config", "sbx-exec", "sbx-project"],
    ),
    ("sbx-telemetry", &["sbx-policy"]),
    ("sbx-testkit", &[]),
    ("xtask", &["sbx-testkit"]),
];

const PURE: &[&str] = &[
    "sbx-protected",
    "sbx-credentials",
    "sbx-policy",
    "sbx-env-filter",
    "sbx-argv",
    "sbx-seatbelt-profile",
    "sbx-wsl",
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn metadata() -> Metadata {
    MetadataCommand::new().current_dir(root()).no_deps().exec().unwrap()
}

fn rust_files(dir: &Path) -> Vec<(PathBuf, String)> {
    let paths = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| match path.extension() {
        _ if path.is_dir() => rust_files(&path),
        Some(extension) if extension == "rs" => {
            vec![(path.clone(), std::fs::read_to_string(path).unwrap())]
        }
        _ => Vec::new(),
    });
    files.collect()
}

#[test]
fn dependencies_only_point_down() {
    // The program may use every library.
    for package in metadata().packages.iter().filter(|package| package.name != "sbx-cli") {
        let (_, allowed) = LAYERS
            .iter()
            .find(|(name, _)| package.name == *name)
            .unwrap_or_else(|| panic!("{} has no layer", package.name));
        let used = package.dependencies.iter().filter(|dependency| {
            dependency.path.is_some() && dependency.kind != DependencyKind::Development
        });
        let extra: BTreeSet<_> = used
            .map(|dependency| dependency.name.as_str())
            .filter(|name| !allowed.contains(name))
            .collect();
        assert!(extra.is_empty(), "{} must not use {extra:?}", package.name);
    }
}

#[test]
fn the_pure_crates_touch_no_host() {
    for package in
        metadata().packages.iter().filter(|package| PURE.contains(&package.name.as_str()))
    {
        let heavy = package.dependencies.iter().find(|dependency| {
            ["nix", "libc", "ureq", "tokio"].contains(&dependency.name.as_str())
        });
        assert!(heavy.is_none(), "{} uses {heavy:?}", package.name);
        let source = package.manifest_path.with_file_name("src");
        let lints = "#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]";
        assert!(
            std::fs::read_to_string(source.join("lib.rs")).unwrap().contains(lints),
            "{source}"
        );
        for (path, text) in rust_files(source.as_std_path()) {
            assert!(!text.contains("target_os"), "{path:?}");
        }
    }
}

#[test]
fn only_sbx_launch_may_be_unsafe() {
    for (path, text) in rust_files(&root().join("crates")) {
        assert!(
            !text.contains("unsafe_code") || path.starts_with(root().join("crates/sbx-launch")),
            "{path:?}"
        );
    }
    for package in metadata().packages {
        let manifest = std::fs::read_to_string(&package.manifest_path).unwrap();
        assert!(
            manifest.contains("[lints]\nworkspace = true"),
            "{} does not take the workspace's lints",
            package.name
        );
    }
}

#[test]
fn the_architecture_page_names_every_crate() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    for package in metadata().packages {
        assert!(
            page.replace("**", "").contains(&format!("| `{}` |", package.name)),
            "{}",
            package.name
        );
    }
}

#[test]
fn no_item_is_hidden_from_the_documentation() {
    let files = rust_files(&root().join("crates")).into_iter();
    let hiding: Vec<_> =
        files.filter(|(_, text)| text.contains("doc(hidden)")).map(|(path, _)| path).collect();
    assert!(hiding.is_empty(), "document these, or move them to an internal crate: {hiding:#?}");
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let pages = ["", "docs", "docs/reference", "fixtures", "xtask"]
        .iter()
        .flat_map(|folder| std::fs::read_dir(root().join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && it != '-', "")
    };
    let mut broken = Vec::new();
    for page in pages {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !(target.exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{link} in {page:?}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
