//! The findings, for a person.

use super::engines::Finding;
use super::host::{Host, Linux, NamespaceState};

type Rows = Vec<(&'static str, String)>;

pub(super) fn render(found: &Host, engines: &[Finding], auto: Option<&str>) -> String {
    let mut text = section("Host", host(found));
    text.extend(found.linux.iter().map(|linux| section("Kernel", kernel(linux))));
    text += &section("Engines", engines.iter().flat_map(engine).collect());
    for found in engines {
        // Not indented, so that its commands can be pasted.
        if let Some(details) = &found.details {
            text += &format!("About {}\n{details}\n\n", found.name);
        }
    }
    text += &match auto {
        Some(engine) => format!("auto picks {engine}\n"),
        None => "auto has no engine here; follow one of the remedies above\n".into(),
    };
    sbx_escape::printable_lines(text)
}

fn section(title: &str, rows: Rows) -> String {
    let lines: String = rows.iter().map(|(name, value)| format!("  {name:<12}{value}\n")).collect();
    format!("{title}\n{lines}\n")
}

fn host(host: &Host) -> Rows {
    let release = host.linux.as_ref().and_then(|linux| linux.release.as_deref());
    let system: Vec<_> = [Some(host.os), release, Some(host.arch)].into_iter().flatten().collect();
    let container = host.container.as_ref().map(|it| format!("{} ({})", it.kind, it.signal));
    let mut rows = vec![
        ("sbx", host.sbx.into()),
        ("system", system.join(" ")),
        ("container", container.unwrap_or_else(|| "none detected".into())),
    ];
    rows.extend(host.wsl.map(|version| ("WSL", format!("version {version}"))));
    rows
}

fn kernel(linux: &Linux) -> Rows {
    let namespaces = linux.namespaces.iter().map(|(name, state)| match state {
        NamespaceState::Present => (*name).to_owned(),
        NamespaceState::Disabled => format!("{name} (disabled)"),
        NamespaceState::Missing => format!("{name} (missing)"),
    });
    let proc = match linux.masked_proc_paths.as_slice() {
        [] => "nothing is masked".into(),
        masks => format!("masked, which forbids a fresh one: {}", masks.join(", ")),
    };
    let landlock = match linux.landlock_abi {
        Some(0) => "absent".into(),
        Some(abi) => format!("ABI {abi}"),
        None => "unknown".into(),
    };
    let mut rows = vec![
        ("namespaces", namespaces.collect::<Vec<_>>().join(", ")),
        ("/proc", proc),
        ("overlayfs", if linux.overlayfs { "loaded" } else { "not loaded" }.into()),
        ("Landlock", landlock),
    ];
    rows.extend(linux.seccomp_filter.then(|| ("seccomp", "a filter applies to sbx".into())));
    rows.extend(linux.apparmor_profile.clone().map(|profile| ("AppArmor", profile)));
    let restriction = linux.apparmor_restricts_userns.then_some("restricts user namespaces");
    rows.extend(restriction.map(|words| ("AppArmor", words.into())));
    for (name, controller) in &linux.cgroups {
        let gap = controller.gap.as_ref().map(|gap| format!(": {gap}")).unwrap_or_default();
        rows.push((name, format!("{}{gap}", controller.mechanism.unwrap_or("no cgroup"))));
    }
    if let Some(bwrap) = &linux.bwrap {
        let flags = bwrap.flags.iter().map(|(name, has)| {
            format!("{} --{}", if *has { "has" } else { "no" }, name.replace('_', "-"))
        });
        rows.push(("bwrap", format!("{}: {}", bwrap.path, flags.collect::<Vec<_>>().join(", "))));
    }
    rows
}

fn engine(found: &Finding) -> Rows {
    if let Some(error) = &found.error {
        let cause = format!("unusable: {}", error.message);
        return vec![(found.name, cause), ("", format!("remedy: {}", error.hint))];
    }
    let version = found.server_version.as_ref().map(|version| format!("; server {version}"));
    let mut rows = vec![(found.name, format!("usable{}", version.unwrap_or_default()))];
    let ratings = found.enforcement.as_ref().and_then(|ratings| ratings.as_object());
    for (level, words) in
        [("partial", "partly enforced"), ("delegated", "delegated"), ("none", "not enforced")]
    {
        let rated = ratings.into_iter().flatten().filter(|(_, rating)| rating["level"] == level);
        let names: Vec<_> = rated.map(|(name, _)| name.as_str()).collect();
        rows.extend((!names.is_empty()).then(|| ("", format!("{words}: {}", names.join(", ")))));
    }
    rows
}
