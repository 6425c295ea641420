"""Generated from `sbx serve --schema`; `INSTA_UPDATE=always cargo test` updates it."""

# fmt: off
from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

StrPath: TypeAlias = "str | PathLike[str]"


@dataclass(frozen=True, kw_only=True)
class Applied:
    """What has landed, and what is still held."""

    applied: list[Change]
    skipped: list[Change]


class ApplyOptions(TypedDict, total=False):
    """What may land."""

    allow_protected: bool | None
    """Also apply changes to files that the host runs, such as git hooks"""
    allow_special: bool | None
    """Also apply devices, and files with the setuid or setgid bit"""
    exclude: Sequence[StrPath] | None
    """Keep the changes at and below these paths held"""
    force: bool | None
    """Overwrite what was changed on the host in the meantime"""
    skip_guarded: bool | None
    """Keep guarded changes held, and apply the rest"""


@dataclass(frozen=True, kw_only=True)
class Change:
    """A path whose change is held for review."""

    conflict: bool
    """Whether the host's file has changed too."""
    guard: str | None
    """Why it only lands when that is allowed: `protected`, `special` or `too_deep`."""
    kind: Literal["added", "modified", "deleted"]
    path: str
    """Relative to the project, unless it lies outside."""


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """A piece of output."""

    data: bytes
    stream: Literal["stdout", "stderr"]


class CommandOptions(TypedDict, total=False):
    """How a command runs."""

    cwd: StrPath | None
    """The folder to start in, which may be relative to the usual one"""
    env: Mapping[str, str] | None
    """Variables on top of the sandbox's"""
    merge_output: bool | None
    """Send standard error to standard output"""
    timeout: float | None
    """The seconds after which it is ended, in place of the sandbox's timeout"""
    user: str | None
    """NAME[:GROUP] to run as; any but the sandbox's own needs map_users"""


@dataclass(frozen=True, kw_only=True)
class Denial:
    """Something that the sandbox refused."""

    hint: str
    """The flag that would allow it, or else the remedy in words."""
    inferred: bool
    """Whether it was guessed from the command's own error messages."""
    kind: str
    """`read`, `write`, `connect`, `resolve` or `use`. More may be added."""
    target: str
    """The path, the host and port, or in words what could not be used."""


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """A file, folder or link."""

    kind: Literal["file", "directory", "symlink", "other"]
    mode: int
    """Its permission bits."""
    modified: int
    """In seconds since 1970."""
    name: str
    """Bytes that are not UTF-8 are replaced."""
    size: int
    """In bytes."""


class Options(TypedDict, total=False):
    """Every option of `sbx run`, named and written as in a configuration file."""

    add_host: Sequence[str | int] | str | int
    """Pin a name to an address"""
    allow_host: Sequence[str | int] | str | int
    """Let a host be reached; `*.example.com` matches subdomains, `*` any public host, and ports default to 80 and 443"""
    allow_nested: bool
    """Allow user namespaces inside, as browsers and other sandboxes need"""
    allow_request: Sequence[str | int] | str | int
    """Let only such requests reach a host; `*` is any method or one segment, and `**` any number"""
    ask: bool
    """Hold a connection that no rule allows, and ask at the terminal"""
    bind: Sequence[Mapping[str, object] | str] | Mapping[str, object] | str
    """Show a host path at another place, read-only unless `:rw` follows"""
    cache: Sequence[StrPath] | StrPath
    """Let a folder be read and written inside, and never change it on the host"""
    cache_volumes: Mapping[str, object] | Sequence[str] | str
    """Keep folders of the container in named volumes"""
    changes: str
    """As --cow, with the changes held under this name and apart from all others"""
    compose: StrPath
    """Take the container from a compose file (docker and podman)"""
    config: StrPath | None
    """Read this TOML or Visor YAML file in place of the project's sbx.toml, and trust it"""
    cow: bool
    """Hold writes to the project for review with `sbx diff`"""
    cpus: float
    """Limit the CPU use of the whole tree, such as 1.5"""
    deny_host: Sequence[str | int] | str | int
    """Make an exception to the allowed hosts"""
    device: Sequence[StrPath] | StrPath
    """Let one device be used"""
    disk: str | int
    """End the run if its workspace, or what --cow holds, grows past this size"""
    dockerfile: StrPath
    """Build the container from a Dockerfile (docker and podman)"""
    dockerfile_inline: str
    """Build the container from this Dockerfile"""
    engine: str | Sequence[str]
    """The engines to try, in order, such as native, bwrap, landlock or docker [default: auto]"""
    env: Mapping[str, str | float | bool] | Sequence[str] | str
    """Set a variable; a name alone takes the caller's value"""
    fresh_caches: bool
    """Throw away what the run adds to caches, and show it only the host's"""
    github_token: str
    """Give gh and git a GitHub token from such a source"""
    hide: Sequence[StrPath] | StrPath
    """Make a path unreadable"""
    hide_glob: Sequence[str] | str
    """Make whatever matches unreadable; a pattern without `/` matches at any depth"""
    home: str
    """Keep the private home under this name, for any project's runs that name it"""
    host_port: Sequence[str | int] | str | int
    """Let a port on the host's loopback be reached"""
    image: str
    """Take the root from a stored image, or from a container image such as python:3.13"""
    instance: str | None
    """Use the instance that `sbx start` has started, and leave it running; it takes no other option"""
    lenient: bool
    """Allow all but writing to system folders (seatbelt)"""
    map_users: bool
    """Give the image real users, on your subordinate ids, so that su, sudo and chown work"""
    max_file_size: str | int
    """Limit the size of any one file that is written"""
    max_output: str | int
    """Limit what is kept of each stream of a command's output [default: 64m]"""
    memory: str | int
    """Limit the memory of the whole tree, such as 512m"""
    net: Literal["off", "host"]
    """A private loopback only, or the host's network [default: off]"""
    no_config: bool | None
    """Ignore every configuration file"""
    no_toolchains: bool
    """Do not expose detected toolchains and caches"""
    pass_env: Sequence[str] | str
    """Pass the caller's variables that match"""
    pids: int
    """Limit the processes and threads of the whole tree"""
    project: StrPath | None
    """The project [default: the enclosing git work tree, else the current directory]"""
    protect: Sequence[StrPath] | StrPath
    """Make a path read-only"""
    publish: Sequence[str | int] | str | int
    """Publish a port of the sandbox on the host's loopback"""
    read: Sequence[StrPath] | StrPath
    """Let a host path be read"""
    read_only: bool
    """Make the project unwritable"""
    sandbox: str | None
    """Use a named sandbox from the configuration"""
    secret: Mapping[str, str | float | bool] | Sequence[str] | str
    """Set a variable from store:NAME, env:NAME, file:PATH or cmd:COMMAND"""
    secret_host: Sequence[str | int] | str | int
    """Keep that secret outside: the command gets a stand-in, and only this host the value"""
    service: str
    """The compose service that runs the command"""
    socket: Sequence[StrPath] | StrPath
    """Let one Unix socket be connected to"""
    ssh_agent: bool
    """Let the SSH agent be used; the keys stay outside"""
    strict: bool
    """Refuse to run unless every guarantee is enforced"""
    temporary: bool | None
    """Use an empty folder as the project, and remove it at the end"""
    timeout: str | float
    """End the command after this long, such as 30s or 5m"""
    tmp_size: str | int
    """Limit each of /tmp, /var/tmp, /dev/shm and the private home"""
    user: str
    """Run as this user of the image [default: the image's own, else root]"""
    waive: Sequence[str | int] | str | int
    """Accept that a guarantee may not be enforced"""
    workdir: StrPath
    """Where the project appears [default: host; with an image, /workspace]"""
    workspace: str | None
    """Use a named workspace as the project"""
    write: Sequence[StrPath] | StrPath
    """Let a host path be read and written"""


class PolicyOptions(TypedDict, total=False):
    """The keys of a configuration file."""

    add_host: Sequence[str | int] | str | int
    """Pin a name to an address"""
    allow_host: Sequence[str | int] | str | int
    """Let a host be reached; `*.example.com` matches subdomains, `*` any public host, and ports default to 80 and 443"""
    allow_nested: bool
    """Allow user namespaces inside, as browsers and other sandboxes need"""
    allow_request: Sequence[str | int] | str | int
    """Let only such requests reach a host; `*` is any method or one segment, and `**` any number"""
    ask: bool
    """Hold a connection that no rule allows, and ask at the terminal"""
    bind: Sequence[Mapping[str, object] | str] | Mapping[str, object] | str
    """Show a host path at another place, read-only unless `:rw` follows"""
    cache: Sequence[StrPath] | StrPath
    """Let a folder be read and written inside, and never change it on the host"""
    cache_volumes: Mapping[str, object] | Sequence[str] | str
    """Keep folders of the container in named volumes"""
    changes: str
    """As --cow, with the changes held under this name and apart from all others"""
    compose: StrPath
    """Take the container from a compose file (docker and podman)"""
    cow: bool
    """Hold writes to the project for review with `sbx diff`"""
    cpus: float
    """Limit the CPU use of the whole tree, such as 1.5"""
    deny_host: Sequence[str | int] | str | int
    """Make an exception to the allowed hosts"""
    device: Sequence[StrPath] | StrPath
    """Let one device be used"""
    disk: str | int
    """End the run if its workspace, or what --cow holds, grows past this size"""
    dockerfile: StrPath
    """Build the container from a Dockerfile (docker and podman)"""
    dockerfile_inline: str
    """Build the container from this Dockerfile"""
    engine: str | Sequence[str]
    """The engines to try, in order, such as native, bwrap, landlock or docker [default: auto]"""
    env: Mapping[str, str | float | bool] | Sequence[str] | str
    """Set a variable; a name alone takes the caller's value"""
    fresh_caches: bool
    """Throw away what the run adds to caches, and show it only the host's"""
    github_token: str
    """Give gh and git a GitHub token from such a source"""
    hide: Sequence[StrPath] | StrPath
    """Make a path unreadable"""
    hide_glob: Sequence[str] | str
    """Make whatever matches unreadable; a pattern without `/` matches at any depth"""
    home: str
    """Keep the private home under this name, for any project's runs that name it"""
    host_port: Sequence[str | int] | str | int
    """Let a port on the host's loopback be reached"""
    image: str
    """Take the root from a stored image, or from a container image such as python:3.13"""
    lenient: bool
    """Allow all but writing to system folders (seatbelt)"""
    map_users: bool
    """Give the image real users, on your subordinate ids, so that su, sudo and chown work"""
    max_file_size: str | int
    """Limit the size of any one file that is written"""
    max_output: str | int
    """Limit what is kept of each stream of a command's output [default: 64m]"""
    memory: str | int
    """Limit the memory of the whole tree, such as 512m"""
    net: Literal["off", "host"]
    """A private loopback only, or the host's network [default: off]"""
    no_toolchains: bool
    """Do not expose detected toolchains and caches"""
    pass_env: Sequence[str] | str
    """Pass the caller's variables that match"""
    pids: int
    """Limit the processes and threads of the whole tree"""
    protect: Sequence[StrPath] | StrPath
    """Make a path read-only"""
    publish: Sequence[str | int] | str | int
    """Publish a port of the sandbox on the host's loopback"""
    read: Sequence[StrPath] | StrPath
    """Let a host path be read"""
    read_only: bool
    """Make the project unwritable"""
    secret: Mapping[str, str | float | bool] | Sequence[str] | str
    """Set a variable from store:NAME, env:NAME, file:PATH or cmd:COMMAND"""
    secret_host: Sequence[str | int] | str | int
    """Keep that secret outside: the command gets a stand-in, and only this host the value"""
    service: str
    """The compose service that runs the command"""
    socket: Sequence[StrPath] | StrPath
    """Let one Unix socket be connected to"""
    ssh_agent: bool
    """Let the SSH agent be used; the keys stay outside"""
    strict: bool
    """Refuse to run unless every guarantee is enforced"""
    timeout: str | float
    """End the command after this long, such as 30s or 5m"""
    tmp_size: str | int
    """Limit each of /tmp, /var/tmp, /dev/shm and the private home"""
    user: str
    """Run as this user of the image [default: the image's own, else root]"""
    waive: Sequence[str | int] | str | int
    """Accept that a guarantee may not be enforced"""
    workdir: StrPath
    """Where the project appears [default: host; with an image, /workspace]"""
    write: Sequence[StrPath] | StrPath
    """Let a host path be read and written"""


@dataclass(frozen=True, kw_only=True)
class Rating:
    """How well a guarantee is kept."""

    gap: str | None
    """What stays open."""
    level: Literal["enforced", "partial", "delegated", "none"]


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """How a command ended."""

    denials: list[Denial]
    """What the sandbox has refused since the last result."""
    duration_ms: float
    enforcement: dict[str, Rating]
    """How well each guarantee was kept."""
    exit_code: int
    """The code, 128 plus the signal, 124 for a timeout, 137 when out of memory or 122 when out of disk."""
    signal: int | None
    """For the status `signaled`."""
    status: Literal["exited", "signaled", "timed_out", "out_of_memory", "out_of_disk"]
    stderr: bytes
    stdout: bytes
    truncated: bool
    """Whether output was left out."""
    usage: Usage | None
    """What the command used, where the engine can tell."""
    warnings: list[str]
    """What the user should know, and no earlier result has told."""


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    """A sandbox that is open."""

    enforcement: dict[str, Rating]
    """How well each guarantee is kept. Of a named instance, only results tell."""
    engine: str
    project: str
    """The project's path on the host."""
    workdir: str | None
    """Where it is inside. It is not known of a named instance."""


class TerminalSize(TypedDict):
    """The size of a terminal."""

    columns: int
    rows: int


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a command's tree used."""

    cpu_ms: float
    peak_memory_bytes: int
    """Of its largest process."""
