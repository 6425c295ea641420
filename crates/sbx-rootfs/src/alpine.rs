//! Finds a release of the mini root file system on an Alpine mirror.

use std::collections::HashMap;

use crate::error::{Error, ErrorKind, Result};
use crate::http::{Client, Download};
use crate::progress::Progress;
use crate::recipe::{DEFAULT_MIRROR, Recipe};

const FLAVOR: &str = "alpine-minirootfs";

pub(crate) struct Release {
    pub(crate) version: String,
    pub(crate) download: Download,
    /// The text of `/etc/apk/repositories` that keeps apk on this mirror and branch.
    pub(crate) repositories: String,
}

pub(crate) fn mirror(recipe: &Recipe) -> &str {
    recipe.mirror.as_deref().unwrap_or(DEFAULT_MIRROR).trim_end_matches('/')
}

pub(crate) fn find_release(
    recipe: &Recipe,
    client: &Client,
    progress: &mut dyn FnMut(Progress),
) -> Result<Release> {
    let machine = recipe.wanted_machine();
    let arch = architecture(&machine)?;
    let (branch, exact) = parse_version(recipe.version.as_deref().unwrap_or("latest-stable"))?;
    let mirror = mirror(recipe);
    let folder = format!("{mirror}/{branch}/releases/{arch}");

    let (url, text);
    let fields = if let Some(version) = exact {
        // The index lists only a branch's newest release; the others have a checksum file.
        url = format!("{folder}/{FLAVOR}-{version}-{arch}.tar.gz.sha256");
        text = client.text(&url, progress)?;
        let sha256 = text.split_whitespace().next().unwrap_or_default();
        let file = &url[folder.len() + 1..url.len() - ".sha256".len()];
        HashMap::from([("version", version), ("file", file), ("sha256", sha256)])
    } else {
        url = format!("{folder}/latest-releases.yaml");
        text = client.text(&url, progress)?;
        let mut entries = index_entries(&text).into_iter();
        entries.find(|entry| entry.get("flavor") == Some(&FLAVOR)).unwrap_or_default()
    };

    let field = |name: &str, is_valid: fn(&str) -> bool| {
        fields.get(name).copied().filter(|value| is_valid(value)).ok_or_else(|| {
            Error::new(
                ErrorKind::Download,
                format!("{url} gives no valid {name} for {FLAVOR}"),
                "check that the URL is an Alpine mirror, or use another",
            )
        })
    };
    let download = Download {
        url: format!("{folder}/{}", field("file", is_word)?),
        sha256: field("sha256", is_sha256)?.to_lowercase(),
        size: fields.get("size").and_then(|size| size.parse().ok()),
    };
    // `latest-stable` moves on; the image's packages must keep coming from its own branch.
    let branch = field("branch", is_word).unwrap_or(&branch);
    Ok(Release {
        version: field("version", is_word)?.to_owned(),
        download,
        repositories: format!("{mirror}/{branch}/main\n{mirror}/{branch}/community\n"),
    })
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit())
}

fn architecture(machine: &str) -> Result<&str> {
    match machine {
        "x86_64" | "amd64" => Ok("x86_64"),
        "aarch64" | "arm64" => Ok("aarch64"),
        "armv7" | "armv7l" | "armv8l" => Ok("armv7"),
        "armhf" | "armv6l" => Ok("armhf"),
        "x86" | "i386" | "i486" | "i586" | "i686" => Ok("x86"),
        "ppc64le" | "s390x" | "riscv64" | "loongarch64" => Ok(machine),
        _ => Err(Error::new(
            ErrorKind::Invalid,
            format!("there is no Alpine release for the architecture {machine:?}"),
            "build the image from a tarball or folder",
        )),
    }
}

/// The branch's folder, and the release if one is named.
fn parse_version(text: &str) -> Result<(String, Option<&str>)> {
    let version = text.strip_prefix('v').unwrap_or(text);
    let parts: Vec<&str> = version.split('.').collect();
    let numeric = parts.iter().all(|p| !p.is_empty() && p.chars().all(|c| c.is_ascii_digit()));
    match parts[..] {
        ["edge" | "latest-stable"] => Ok((version.to_owned(), None)),
        [_, _] if numeric => Ok((format!("v{version}"), None)),
        [major, minor, _] if numeric => Ok((format!("v{major}.{minor}"), Some(version))),
        _ => Err(Error::new(
            ErrorKind::Invalid,
            format!("{text:?} is not an Alpine version"),
            "write it as 3.24, 3.24.2, edge or latest-stable",
        )),
    }
}

/// Reads the index, a list of flat maps. Lines indented below a key are its free text.
pub(crate) fn index_entries(text: &str) -> Vec<HashMap<&str, &str>> {
    let mut entries: Vec<HashMap<&str, &str>> = Vec::new();
    let mut key_column = None;
    for line in text.lines() {
        let mut content = line.trim_start();
        let is_nested = key_column.is_some_and(|column| line.len() - content.len() >= column);
        if !is_nested && (content.trim_end() == "-" || content.starts_with("- ")) {
            entries.push(HashMap::new());
            key_column = None;
            content = content[1..].trim_start();
        }
        let column = line.len() - content.len();
        if let (Some(entry), Some((key, value))) = (entries.last_mut(), content.split_once(':'))
            && !key.starts_with('#')
            && *key_column.get_or_insert(column) == column
        {
            entry.insert(key, value.trim().trim_matches(['"', '\'']));
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_text_in_the_index_is_not_a_key() {
        let text = "---\r\n-\r\n  desc: |\r\n    file: no\r\n    - item\r\n\r\n  file: \"a\"\r\n\
                    - file: b\n  desc: |\n    file: no\n";
        let files: Vec<_> = index_entries(text).iter().map(|entry| entry["file"]).collect();
        assert_eq!(files, ["a", "b"]);
    }

    #[test]
    fn machines_map_to_alpine_names() {
        for (machine, arch) in [("arm64", "aarch64"), ("armv7l", "armv7"), ("i686", "x86")] {
            assert_eq!(architecture(machine), Ok(arch));
        }
        assert!(architecture("sparc64").is_err());
    }

    #[test]
    fn versions_name_a_branch_or_a_release() {
        assert_eq!(parse_version("v3.24"), Ok(("v3.24".into(), None)));
        assert_eq!(parse_version("3.24.1"), Ok(("v3.24".into(), Some("3.24.1"))));
        for bad in ["", "3", "3.", "../x", "3.24.1.1"] {
            assert!(parse_version(bad).is_err(), "{bad}");
        }
    }
}
