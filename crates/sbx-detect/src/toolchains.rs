//! Where toolchains and package caches usually are. The places are narrow on purpose: beside them
//! lie publish tokens, repository passwords and scripts that later builds run.

use std::path::{Path, PathBuf};

use crate::{Environment, Tool, cargo_config};

/// Relative paths, each with the kind of place that it is.
type Contents = &'static [(&'static str, fn(PathBuf) -> Tool)];

/// A folder that a variable can move, and what tools need below it.
struct ToolHome {
    variable: &'static str,
    /// Relative to the home directory; empty if only the variable can name it.
    default: &'static str,
    contents: Contents,
}

const ITSELF: Contents = &[("", Tool::Toolchain)];
const WRITTEN: Contents = &[("", Tool::WrittenCache)];

#[rustfmt::skip]
const TOOL_HOMES: &[ToolHome] = &[
    ToolHome { variable: "RUSTUP_HOME", default: ".rustup", contents: ITSELF },
    ToolHome { variable: "CARGO_HOME", default: ".cargo", contents: &[
        ("", Tool::Home), ("bin", Tool::Toolchain), ("registry", Tool::Cache), ("git", Tool::Cache),
    ] },
    ToolHome { variable: "MISE_DATA_DIR", default: ".local/share/mise", contents: ITSELF },
    ToolHome { variable: "ASDF_DATA_DIR", default: ".asdf", contents: ITSELF },
    ToolHome { variable: "RBENV_ROOT", default: ".rbenv", contents: ITSELF },
    ToolHome { variable: "PYENV_ROOT", default: ".pyenv", contents: ITSELF },
    ToolHome { variable: "NVM_DIR", default: ".nvm", contents: ITSELF },
    ToolHome { variable: "VOLTA_HOME", default: ".volta", contents: ITSELF },
    ToolHome { variable: "BUN_INSTALL", default: ".bun", contents: &[
        ("bin", Tool::Toolchain), ("install/global", Tool::Toolchain), ("install/cache", Tool::WrittenCache),
    ] },
    ToolHome { variable: "GRADLE_USER_HOME", default: ".gradle", contents: &[
        ("", Tool::Home), ("caches", Tool::WrittenCache), ("wrapper/dists", Tool::WrittenCache), ("jdks", Tool::Cache),
    ] },
    ToolHome { variable: "GOPATH", default: "go", contents: &[("pkg/mod", Tool::Cache)] },
    ToolHome { variable: "GOCACHE", default: ".cache/go-build", contents: WRITTEN },
    ToolHome { variable: "GOMODCACHE", default: "", contents: &[("", Tool::Cache)] },
    ToolHome { variable: "PIP_CACHE_DIR", default: ".cache/pip", contents: WRITTEN },
    ToolHome { variable: "UV_CACHE_DIR", default: ".cache/uv", contents: WRITTEN },
    ToolHome { variable: "NPM_CONFIG_CACHE", default: ".npm", contents: WRITTEN },
    ToolHome { variable: "JAVA_HOME", default: "", contents: ITSELF },
    ToolHome { variable: "MAVEN_HOME", default: "", contents: &[
        ("bin", Tool::Toolchain), ("boot", Tool::Toolchain), ("lib", Tool::Toolchain), ("conf/logging", Tool::Toolchain),
    ] },
    ToolHome { variable: "GRADLE_HOME", default: "", contents: &[("bin", Tool::Toolchain), ("lib", Tool::Toolchain)] },
    ToolHome { variable: "GOROOT", default: "", contents: ITSELF },
    ToolHome { variable: "DOTNET_ROOT", default: "", contents: ITSELF },
    ToolHome { variable: "VIRTUAL_ENV", default: "", contents: ITSELF },
];

/// Places below the home directory that no variable moves.
const IN_HOME: Contents = &[
    (".config/mise", Tool::Toolchain),
    (".tool-versions", Tool::Toolchain),
    (".sdkman/candidates", Tool::Toolchain),
    (".local/share/uv/python", Tool::Toolchain),
    (".local/share/uv/tools", Tool::Toolchain),
    (".local/share/pipx/venvs", Tool::Toolchain),
    (".local/pipx/venvs", Tool::Toolchain),
    (".gem/ruby", Tool::Cache),
    (".m2/repository", Tool::Cache),
    (".ivy2/cache", Tool::Cache),
    (".nuget/packages", Tool::Cache),
    (".local/share/pnpm/store", Tool::WrittenCache),
    (".cache/yarn", Tool::WrittenCache),
    (".yarn/berry/cache", Tool::WrittenCache),
];

/// What the programs in a `bin` folder expect beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

impl ToolHome {
    fn locate(&self, env: &Environment, home: &Path) -> Option<PathBuf> {
        let moved = env.get(self.variable).and_then(|paths| std::env::split_paths(paths).next());
        let default = || (!self.default.is_empty()).then(|| home.join(self.default));
        moved.filter(|path| path.is_absolute()).or_else(default)
    }
}

/// The places that tools may need, outermost first. Only configuration files are looked at.
pub fn toolchains(env: &Environment, home: &Path) -> Vec<Tool> {
    let mut tools = Vec::new();
    for place in TOOL_HOMES {
        let Some(dir) = place.locate(env, home) else { continue };
        tools.extend(place.contents.iter().map(|(name, tool)| tool(dir.join(name))));
        if place.variable == "CARGO_HOME" {
            tools.extend(cargo_config::provide(dir.join("config.toml")));
        }
    }
    tools.extend(IN_HOME.iter().map(|(name, tool)| tool(home.join(name))));
    tools.extend(crate::python::venv_module(home));
    for dir in env.search_path() {
        let prefix =
            dir.parent().filter(|prefix| dir.ends_with("bin") && !home.starts_with(prefix));
        if let Some(prefix) = prefix.filter(|prefix| !prefix.starts_with("/usr")) {
            tools.extend(BESIDE_BIN.iter().map(|name| Tool::Toolchain(prefix.join(name))));
        }
        tools.push(Tool::Toolchain(dir));
    }
    tools
}

/// The variables that let tools find their places when `HOME` is no longer `home`.
pub fn relocations(env: &Environment, home: &Path) -> Vec<(&'static str, PathBuf)> {
    let located =
        TOOL_HOMES.iter().filter_map(|place| Some((place.variable, place.locate(env, home)?)));
    located.filter(|(_, dir)| dir.is_dir()).collect()
}
