//! The public interface of each library, pinned, and the rules that let it grow.

mod breaks;
mod source;
mod surface;
mod text;

use std::path::Path;

use cargo_metadata::{MetadataCommand, Package};

use crate::source::Source;

/// Crates that only their siblings use.
const INTERNAL: &[&str] = &[
    "sbx-cgroup",
    "sbx-changes",
    "sbx-config",
    "sbx-docker",
    "sbx-launch",
    "sbx-proxy",
    "sbx-workspace",
];
/// Types that have nothing to grow by.
const CLOSED: &[&str] = &["egress::Host"];
/// Variants whose fields are all that there is to say.
const CLOSED_VARIANTS: &[&str] = &["Progress::Downloading"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn published_libraries() -> Vec<Package> {
    let mut packages =
        MetadataCommand::new().current_dir(root()).no_deps().exec().unwrap().packages;
    packages.retain(|package| package.publish.is_none() && package.targets[0].is_lib());
    packages
}

fn folder(package: &Package) -> &Path {
    package.manifest_path.parent().unwrap().as_std_path()
}

fn is_internal(package: &Package) -> bool {
    INTERNAL.contains(&package.name.as_str())
}

fn stable_libraries() -> impl Iterator<Item = (Package, Source)> {
    published_libraries().into_iter().filter(|package| !is_internal(package)).map(|package| {
        let source = Source::read(&folder(&package).join("src"));
        (package, source)
    })
}

fn features(package: &Package) -> impl Iterator<Item = String> {
    package.features.iter().map(|(name, enables)| {
        let own: Vec<_> =
            enables.iter().filter(|name| package.features.contains_key(*name)).collect();
        format!("feature {name} = {own:?}")
    })
}

#[test]
fn the_public_interface_is_as_pinned() {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(root().join("fixtures/api"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (package, source) in stable_libraries() {
        let lines: Vec<_> = features(&package).chain(surface::of(&source)).collect();
        settings.bind(|| insta::assert_snapshot!(package.name.as_str(), lines.join("\n")));
    }
}

#[test]
fn every_type_can_grow() {
    for (package, source) in stable_libraries() {
        for line in surface::of(&source) {
            let Some((owner, rest)) = line.split_once(": ") else { continue };
            let is_listed = |name: &&str| line.starts_with(&name.replace("::", ": variant "));
            let is_closed = match rest.split(' ').next() {
                Some("enum") => !CLOSED.contains(&owner),
                Some("struct") => !rest.contains(surface::PRIVATE_FIELDS),
                Some("variant") => rest.contains('{') && !CLOSED_VARIANTS.iter().any(is_listed),
                _ => false,
            };
            assert!(!is_closed || rest.contains("#[non_exhaustive]"), "{}: {line}", package.name);
        }
    }
}

#[test]
fn no_promise_names_a_third_party_or_a_hidden_type() {
    let libraries: Vec<_> = stable_libraries().collect();
    let hidden_in_siblings = libraries.iter().flat_map(|(package, source)| {
        source.hidden_types().map(|name| format!("{}::{name}", package.name.replace('-', "_")))
    });
    let hidden_in_siblings: Vec<_> = hidden_in_siblings.collect();
    for (package, source) in &libraries {
        let hidden: Vec<_> = source.hidden_types().chain(hidden_in_siblings.clone()).collect();
        // The derive of thiserror leaves only traits of std behind.
        let foreign: Vec<_> = (package.dependencies.iter())
            .filter(|dependency| !libraries.iter().any(|(known, _)| known.name == dependency.name))
            .map(|dependency| format!("{}::", dependency.name.replace('-', "_")))
            .filter(|prefix| prefix != "thiserror::")
            .collect();
        for line in surface::of(source) {
            let is_unstable = |path: &str| {
                hidden.iter().any(|name| name == path)
                    || foreign.iter().any(|prefix| path.starts_with(prefix))
            };
            assert!(!text::paths(&line).any(is_unstable), "{}: {line}", package.name);
        }
    }
}

#[test]
fn each_readme_has_an_example_that_runs_and_says_what_is_not_stable() {
    for package in published_libraries() {
        let (name, source) = (&package.name, Source::read(&folder(&package).join("src")));
        let readme = std::fs::read_to_string(folder(&package).join("README.md")).unwrap();
        assert!(readme.contains("```rust"), "{name}");
        assert!(!readme.contains(",no_run") && !readme.contains(",ignore"), "{name}");
        assert_eq!(readme.contains("**It is internal.**"), is_internal(&package), "{name}");
        if !is_internal(&package) && source.hides_items() {
            assert!(readme.contains("`#[doc(hidden)]`"), "{name}");
        }
    }
}

#[test]
fn siblings_require_the_exact_version_of_what_may_change() {
    let mut unstable = published_libraries();
    unstable.retain(|it| is_internal(it) || Source::read(&folder(it).join("src")).hides_items());
    let packages = MetadataCommand::new().current_dir(root()).no_deps().exec().unwrap().packages;
    for dependency in packages.iter().flat_map(|package| &package.dependencies) {
        if unstable.iter().any(|package| package.name == dependency.name) {
            assert!(dependency.req.to_string().starts_with('='), "{}", dependency.name);
        }
    }
}
