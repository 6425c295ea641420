#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

/// Which changes to a file reach the host without review. Of two rules for one file, the greater
/// stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Rule {
    /// Every change: the file only shares a folder with protected ones.
    Unprotected,
    /// As [`Program`](Self::Program), apart from the `*.sample` files that git never runs.
    Hooks,
    /// The keys of a repository's configuration that are on the allow-list.
    GitConfig,
    /// Everything in a rebase's list of steps but new `exec` lines.
    RebaseTodo,
    /// A merge strategy that is built into git.
    Strategy,
    /// The options of a cherry-pick, unless they name another strategy.
    SequencerOptions,
    /// A `.git` or `commondir` file that leads to a protected git directory.
    Pointer,
    /// A linked worktree's `gitdir` file whose work tree points back.
    BackPointer,
    /// A return to a version that the user has had in place.
    Program,
    /// None: even an earlier version may allow more than this one.
    Permissions,
}

/// Files and folders at the top of a project.
pub const IN_PROJECT: &[(&str, Rule)] = &[
    ("sbx.toml", Rule::Permissions),
    (".visor.yaml", Rule::Permissions),
    (".visor.yml", Rule::Permissions),
    (".envrc", Rule::Program),
    (".gitmodules", Rule::Program),
    (".husky", Rule::Program),
    (".pre-commit-config.yaml", Rule::Program),
    (".devcontainer/devcontainer.json", Rule::Program),
    (".idea/runConfigurations", Rule::Program),
    (".idea/workspace.xml", Rule::Program),
    (".vscode/launch.json", Rule::Program),
    (".vscode/mcp.json", Rule::Program),
    (".vscode/settings.json", Rule::Program),
    (".vscode/tasks.json", Rule::Program),
    (".zed/settings.json", Rule::Program),
    (".zed/tasks.json", Rule::Program),
    (".aider.conf.yml", Rule::Permissions),
    (".claude/agents", Rule::Program),
    (".claude/commands", Rule::Program),
    (".claude/hooks", Rule::Program),
    (".claude/settings.json", Rule::Permissions),
    (".claude/settings.local.json", Rule::Permissions),
    (".claude/skills", Rule::Program),
    (".codex", Rule::Program),
    (".codex/config.toml", Rule::Permissions),
    (".codex/rules", Rule::Permissions),
    (".cursor/mcp.json", Rule::Program),
    (".gemini", Rule::Program),
    (".gemini/settings.json", Rule::Permissions),
    (".mcp.json", Rule::Program),
    (".opencode", Rule::Program),
    (".opencode/opencode.json", Rule::Permissions),
    ("opencode.json", Rule::Permissions),
];

/// The folders in which [`IN_PROJECT`] protects only some names.
pub const SHARED_FOLDERS: &[&str] =
    &[".claude", ".cursor", ".devcontainer", ".idea", ".vscode", ".zed"];

/// The folders that [`IN_PROJECT`] protects whole.
const WHOLE_FOLDERS: &[&str] = &[".codex", ".gemini", ".husky", ".opencode"];

/// Every folder at a project's top that is protected, whole or in part.
pub fn folders() -> impl Iterator<Item = &'static str> {
    SHARED_FOLDERS.iter().chain(WHOLE_FOLDERS).copied()
}

/// The names in [`IN_PROJECT`] that a tool also obeys in a subfolder that it is started in.
pub const AT_ANY_DEPTH: &[&str] = &["sbx.toml", ".visor.yaml", ".visor.yml", ".envrc", ".mcp.json"];

/// What git's everyday commands do to a path, which decides how it can be guarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// They only read it.
    Read,
    /// They change it, or the files in it.
    Rewritten,
    /// They also remove it, or the folder that it is in.
    Removed,
    /// They make it and remove it in the course of one operation.
    Transient,
}

/// Files and folders in a git directory, after `gitrepository-layout(5)`.
pub const IN_GIT_DIR: &[(&str, Rule, Usage)] = &[
    ("hooks", Rule::Hooks, Usage::Rewritten),
    ("config", Rule::GitConfig, Usage::Rewritten),
    ("config.worktree", Rule::GitConfig, Usage::Rewritten),
    ("commondir", Rule::Pointer, Usage::Read),
    ("gitdir", Rule::BackPointer, Usage::Read),
    // It chooses among the user's filters and drivers, and no diff shows it.
    ("info/attributes", Rule::Program, Usage::Read),
    ("objects/info/alternates", Rule::Program, Usage::Read),
    ("objects/info/http-alternates", Rule::Program, Usage::Read),
    // Old ways to define a remote. A push to a local one runs its hooks.
    ("branches", Rule::Program, Usage::Transient),
    ("remotes", Rule::Program, Usage::Transient),
    ("rebase-merge/git-rebase-todo", Rule::RebaseTodo, Usage::Transient),
    // Git runs `git-merge-STRATEGY`, which with a slash in it is a file in the work tree.
    ("rebase-merge/strategy", Rule::Strategy, Usage::Transient),
    ("sequencer/opts", Rule::SequencerOptions, Usage::Transient),
];

/// Keys of git's configuration whose value is a command. `*` stands for any subsection or name.
pub const GIT_COMMANDS: &[&str] = &[
    "alias.*",
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.pager",
    "core.sshcommand",
    "credential.*.helper",
    "credential.helper",
    "diff.*.command",
    "diff.*.textconv",
    "diff.external",
    "difftool.*.cmd",
    "filter.*.clean",
    "filter.*.process",
    "filter.*.smudge",
    "gpg.*.program",
    "gpg.program",
    "hook.*.command",
    "interactive.difffilter",
    "merge.*.driver",
    "mergetool.*.cmd",
    "pager.*",
    "sequence.editor",
    "submodule.*.update",
    "trailer.*.cmd",
];

/// Keys of git's configuration that name no program, path or destination, whatever their value.
pub const HARMLESS_GIT_KEYS: &[&str] = &[
    "advice.*",
    "author.email",
    "author.name",
    "branch.*.description",
    "branch.*.rebase",
    "branch.sort",
    "color.*",
    "color.*.*",
    "commit.verbose",
    "committer.email",
    "committer.name",
    "core.abbrev",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.precomposeunicode",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.untrackedcache",
    "core.whitespace",
    "diff.algorithm",
    "diff.renames",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
    "fetch.prune",
    "gc.auto",
    "index.sparse",
    "index.version",
    "init.defaultbranch",
    "lfs.repositoryformatversion",
    "merge.conflictstyle",
    "merge.ff",
    "pull.ff",
    "pull.rebase",
    "rebase.autosquash",
    "rebase.autostash",
    "rebase.updaterefs",
    "rerere.enabled",
    "status.branch",
    "status.short",
    "submodule.*.active",
    "tag.sort",
    "user.email",
    "user.name",
    "user.useconfigonly",
];

#[test]
fn every_folder_with_protected_names_is_listed_as_whole_or_as_shared() {
    let is_whole = |folder: &&str| WHOLE_FOLDERS.contains(folder);
    assert!(WHOLE_FOLDERS.iter().all(|folder| IN_PROJECT.iter().any(|(name, _)| name == folder)));
    let folders = IN_PROJECT.iter().filter_map(|(name, _)| Some(name.split_once('/')?.0));
    let shared: std::collections::BTreeSet<_> = folders.filter(|it| !is_whole(it)).collect();
    assert_eq!(Vec::from_iter(shared), SHARED_FOLDERS);
}
