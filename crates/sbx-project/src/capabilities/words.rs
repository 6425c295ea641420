//! Capabilities in words, for people and for agents.

use std::collections::BTreeMap;

use super::report::{Capabilities, NetworkMode, Program};

impl Capabilities {
    /// One line for each topic.
    pub fn summary(&self) -> String {
        let system = ["distribution", "os", "kernel", "arch"].map(|key| self.system.get(key));
        let system: Vec<_> = system.into_iter().flatten().map(String::as_str).collect();
        format!(
            "Runtimes: {}\nShell tools: {}\nNetwork: {}\nFilesystem: {}\nSystem: {}.\n",
            listing(&self.runtimes, true),
            listing(&self.tools, false),
            self.network_words(),
            self.file_words(),
            system.join(", ")
        )
    }

    /// As [`summary`](Self::summary), for a probe whose project was only a scratch folder.
    pub fn host_summary(mut self) -> String {
        self.system.remove("workdir");
        self.summary()
    }

    /// The paragraph for an agent's system prompt.
    pub fn prompt(&self) -> String {
        let advice = match self.network.mode {
            NetworkMode::Off => {
                "Nothing can be downloaded, so plan with the tools that are listed."
            }
            _ => "Prefer the tools that are listed; check that anything else exists before use.",
        };
        format!(
            "Your commands run in a sandbox that has the following.\n\n{}\n{advice}\n",
            self.summary()
        )
    }

    /// What differs from `before`, apart from free space.
    pub(super) fn changes_since(&self, before: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, now) in self.runtimes.iter().chain(&self.tools) {
            let Some(was) = before.runtimes.get(name).or(before.tools.get(name)) else { continue };
            match (was.available, now.available) {
                (false, true) => changes.push(format!("{name} is now available")),
                (true, false) => changes.push(format!("{name} is gone")),
                _ if was != now => changes.push(format!("{name} is now {}", details(now))),
                _ => {}
            }
        }
        let topics = [
            (self.engine != before.engine, format!("the engine is now {}", self.engine)),
            (self.network != before.network, format!("network: {}", self.network_words())),
            (self.writable != before.writable, self.file_words()),
            (self.system != before.system, "the system is another".to_owned()),
        ];
        let changed = topics.into_iter().filter(|(differs, _)| *differs);
        changes.extend(changed.map(|(_, words)| words.trim_end_matches('.').to_owned()));
        changes
    }

    fn network_words(&self) -> String {
        let mut words = match self.network.mode {
            NetworkMode::Off => "off.".to_owned(),
            NetworkMode::AllowList => format!("only {}.", self.network.allowed_hosts.join(", ")),
            NetworkMode::Host => "open.".to_owned(),
        };
        for (name, worked) in [("DNS", self.network.dns), ("HTTP", self.network.http)] {
            words.extend(
                worked.map(|ok| format!(" {name} {}.", if ok { "works" } else { "fails" })),
            );
        }
        words
    }

    fn file_words(&self) -> String {
        let workdir = self.system.get("workdir").map_or("the project", String::as_str);
        let places = [
            ("workspace", workdir),
            ("tmp", "$TMPDIR"),
            ("home", "home"),
            ("system", "the system"),
        ];
        let states = places.map(|(key, place)| {
            let is_writable = self.writable.get(key) == Some(&true);
            format!("{place} is {}", if is_writable { "writable" } else { "read-only" })
        });
        states.join(", ") + "."
    }
}

fn listing(programs: &BTreeMap<String, Program>, with_versions: bool) -> String {
    let (present, missing): (Vec<_>, Vec<_>) = programs.iter().partition(|(_, it)| it.available);
    let present = present.iter().map(|(name, program)| match &program.version {
        _ if program.busybox => format!("{name} (BusyBox)"),
        Some(version) if with_versions => format!("{name} ({version})"),
        _ => (*name).clone(),
    });
    let present = present.collect::<Vec<_>>().join(", ");
    let mut text = if present.is_empty() { "none.".to_owned() } else { present + "." };
    if !missing.is_empty() {
        let names: Vec<_> = missing.iter().map(|(name, _)| name.as_str()).collect();
        text += &format!(" Missing: {}.", names.join(", "));
    }
    text
}

fn details(program: &Program) -> String {
    let kind = if program.busybox { "BusyBox" } else { "version" };
    let version = program.version.as_deref().unwrap_or("unknown");
    format!("{kind} {version} at {}", program.path.as_deref().unwrap_or_default())
}
