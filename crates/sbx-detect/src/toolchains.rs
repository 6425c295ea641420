//! Where toolchains and package caches usually are. The places are narrow on purpose: beside them
//! lie publish tokens, repository passwords and scripts that later builds run.

use std::path::{Path, PathBuf};

use crate::Tool::{Cache, Home, Toolchain, WrittenCache};
use crate::{Environment, Tool, cargo_config, prefixes};

/// Relative paths, each with the kind of place that it is.
type Contents = &'static [(&'static str, fn(PathBuf) -> Tool)];

/// A folder that tools need.
struct ToolHome {
    /// The variable that can move it, if there is one.
    variable: &'static str,
    /// Relative to the home directory; empty if only the variable can name it.
    default: &'static str,
    contents: Contents,
}

const fn row(variable: &'static str, default: &'static str, contents: Contents) -> ToolHome {
    ToolHome { variable, default, contents }
}

const ITSELF: Contents = &[("", Toolchain)];
const READ: Contents = &[("", Cache)];
const WRITTEN: Contents = &[("", WrittenCache)];

/// Folders of many tools, and the variables that move them with all that is below.
const BASES: &[(&str, &str)] = &[("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share")];

#[rustfmt::skip]
const TOOL_HOMES: &[ToolHome] = &[
    // Rust
    row("RUSTUP_HOME", ".rustup", ITSELF),
    row("CARGO_HOME", ".cargo", &[("", Home), ("bin", Toolchain), ("registry", Cache), ("git", Cache)]),
    // Version managers
    row("MISE_DATA_DIR", ".local/share/mise", ITSELF),
    row("MISE_CONFIG_DIR", ".config/mise", &[("conf.d", Toolchain)]),
    row("MISE_STATE_DIR", ".local/state/mise", &[("trusted-configs", Toolchain)]),
    row("ASDF_DATA_DIR", ".asdf", ITSELF),
    row("", ".tool-versions", ITSELF),
    row("RBENV_ROOT", ".rbenv", ITSELF),
    row("PYENV_ROOT", ".pyenv", ITSELF),
    row("NVM_DIR", ".nvm", ITSELF),
    row("VOLTA_HOME", ".volta", ITSELF),
    row("NODENV_ROOT", ".nodenv", ITSELF),
    row("GOENV_ROOT", ".goenv", ITSELF),
    row("", ".sdkman/candidates", ITSELF),
    // JavaScript
    row("NPM_CONFIG_CACHE", ".npm", WRITTEN),
    row("npm_config_cache", "", WRITTEN),
    row("PNPM_HOME", ".local/share/pnpm", &[("store", WrittenCache), ("global", Toolchain)]),
    row("", ".cache/pnpm", WRITTEN),
    row("YARN_CACHE_FOLDER", ".cache/yarn", WRITTEN),
    row("YARN_GLOBAL_FOLDER", ".yarn/berry", &[("cache", WrittenCache), ("metadata", WrittenCache)]),
    row("COREPACK_HOME", ".cache/node/corepack", WRITTEN),
    row("", ".cache/node-gyp", WRITTEN),
    row("BUN_INSTALL", ".bun", &[("bin", Toolchain), ("install/global", Toolchain), ("install/cache", WrittenCache)]),
    row("DENO_DIR", ".cache/deno", WRITTEN),
    row("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", READ),
    // Python
    row("PIP_CACHE_DIR", ".cache/pip", WRITTEN),
    row("UV_CACHE_DIR", ".cache/uv", WRITTEN),
    row("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ITSELF),
    row("", ".local/share/uv/tools", ITSELF),
    row("", ".local/share/pipx/venvs", ITSELF),
    row("", ".local/pipx/venvs", ITSELF),
    row("POETRY_CACHE_DIR", ".cache/pypoetry", WRITTEN),
    row("PRE_COMMIT_HOME", ".cache/pre-commit", WRITTEN),
    row("VIRTUAL_ENV", "", ITSELF),
    // Go
    row("GOPATH", "go", &[("pkg/mod", Cache), ("pkg/sumdb", WrittenCache)]),
    row("GOCACHE", ".cache/go-build", WRITTEN),
    row("GOMODCACHE", "", READ),
    row("GOROOT", "", ITSELF),
    // Java
    row("GRADLE_USER_HOME", ".gradle", &[
        ("", Home), ("caches", WrittenCache), ("wrapper/dists", WrittenCache), ("jdks", Cache),
    ]),
    row("", ".m2", &[("repository", Cache), ("wrapper", Cache)]),
    row("", ".ivy2/cache", READ),
    row("JAVA_HOME", "", ITSELF),
    row("MAVEN_HOME", "", &[("bin", Toolchain), ("boot", Toolchain), ("lib", Toolchain), ("conf/logging", Toolchain)]),
    row("GRADLE_HOME", "", &[("bin", Toolchain), ("lib", Toolchain)]),
    // Compilers' caches
    row("CCACHE_DIR", ".cache/ccache", WRITTEN),
    row("", ".ccache", WRITTEN),
    row("SCCACHE_DIR", ".cache/sccache", WRITTEN),
    // Others
    row("", ".gem/ruby", READ),
    row("GEM_HOME", "", READ),
    row("", ".nuget/packages", READ),
    row("DOTNET_ROOT", "", ITSELF),
    // Terminals and line editors
    row("TERMINFO", ".terminfo", ITSELF),
    row("", ".inputrc", ITSELF),
];

fn moved(variable: &str, env: &Environment) -> Option<PathBuf> {
    std::env::split_paths(env.get(variable)?).next().filter(|path| path.is_absolute())
}

impl ToolHome {
    fn locate(&self, env: &Environment, home: &Path) -> Option<PathBuf> {
        let in_base = |(variable, base): &(&str, &str)| {
            let rest = self.default.strip_prefix(base)?.strip_prefix('/')?;
            Some(moved(variable, env)?.join(rest))
        };
        let default = || (!self.default.is_empty()).then(|| home.join(self.default));
        moved(self.variable, env).or_else(|| BASES.iter().find_map(in_base)).or_else(default)
    }

    fn tools(&self, dir: &Path) -> impl Iterator<Item = Tool> {
        self.contents.iter().map(|(name, tool)| tool(dir.join(name)))
    }
}

fn bases(env: &Environment, home: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    BASES.iter().map(|&(name, base)| (name, moved(name, env).unwrap_or_else(|| home.join(base))))
}

/// The places that tools may need, outermost first.
pub fn toolchains(env: &Environment, home: &Path) -> Vec<Tool> {
    let mut tools: Vec<_> = bases(env, home).map(|(_, dir)| Home(dir)).collect();
    for place in TOOL_HOMES {
        let Some(dir) = place.locate(env, home) else { continue };
        tools.extend(place.tools(&dir));
        if place.variable == "CARGO_HOME" {
            tools.extend(cargo_config::provide(dir.join("config.toml")));
        }
    }
    tools.extend(crate::python::venv_module(home));
    tools.extend(env.search_path().flat_map(|dir| prefixes::needed_by(dir, home)).map(Toolchain));
    tools
}

/// The variables that let tools find their places when `HOME` is no longer `home`.
pub fn relocations(env: &Environment, home: &Path) -> Vec<(&'static str, PathBuf)> {
    let named = TOOL_HOMES.iter().filter(|place| !place.variable.is_empty());
    let located = named.filter_map(|place| Some((place.variable, place.locate(env, home)?)));
    located.filter(|(_, dir)| dir.is_dir()).collect()
}

/// The folders that hold caches, whether or not they exist, each with any variable that can move it.
pub fn cache_homes(env: &Environment, home: &Path) -> Vec<(Option<&'static str>, PathBuf)> {
    let mut homes: Vec<_> = bases(env, home).map(|(name, dir)| (Some(name), dir)).collect();
    for place in TOOL_HOMES {
        if let Some(dir) = place.locate(env, home)
            && !homes[..BASES.len()].iter().any(|(_, base)| dir.starts_with(base))
            && place.tools(&dir).any(|tool| matches!(tool, Cache(_) | WrittenCache(_)))
        {
            homes.push((Some(place.variable).filter(|name| !name.is_empty()), dir));
        }
    }
    homes
}
