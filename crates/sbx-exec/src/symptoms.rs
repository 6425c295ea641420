//! Recognising, in a failed command's error messages, what else than a file the sandbox took away.

use std::collections::BTreeSet;

use sbx_policy::egress::Port;
use sbx_policy::{Engine, MountKind, Network, Plan};

use crate::host::Caller;
use crate::variables::Variables;
use crate::{Denial, host, left_out};

pub(crate) const NO_UDP: &str =
    "landlock has UDP only with --net host; the native engine has it on its own loopback";

/// What a failed command said, and the sandbox that it had.
pub(crate) struct Case<'a> {
    pub(crate) text: &'a str,
    pub(crate) plan: &'a Plan,
    pub(crate) caller: &'a Caller,
    pub(crate) variables: &'a Variables,
    /// Whether sbx has seen for itself what the network denied.
    pub(crate) has_network_denials: bool,
}

/// What was denied and the remedy, given a line that has one of a row's phrases.
type Diagnosis = fn(&Case<'_>, &str) -> Vec<(String, String)>;

/// The kind of denial, phrases in lower case, and how to tell whether the sandbox is the cause.
#[rustfmt::skip]
const SYMPTOMS: &[(&str, &[&str], Diagnosis)] = &[
    ("connect", &[
        "network is unreachable", "enetunreach", "could not resolve host", "name resolution",
        "eai_again", "unknownhostexception", "dial udp", "dns error", "connect eacces",
    ], network),
    ("connect", &["connection refused", "econnrefused", "connect to server", "failed to connect"], host_port),
    ("use", &[
        "new namespace", "unshare failed", "user namespace", "no usable sandbox", "cannot clone",
        "namespace failed",
    ], nesting),
    ("use", &["(publickey", "authentication agent", "agent socket", "ssh_auth_sock", "host key verification failed"], ssh_agent),
    ("use", &[
        "401", "403", "407", "eneedauth", "unauthorized", "could not read username",
        "authentication failed", "authentication required", "user for ",
    ], credentials),
    ("use", &[
        "not set", "unbound variable", "keyerror", "must be set", "is required", "missing",
        "not defined", "undefined", "notpresent",
    ], variable),
    ("use", &["no new privileges", "sudo: ", "are you root"], |case, _| {
        if_confined(case, "root's privileges", "run it outside, or in a workspace with an image")
    }),
    ("use", &["changing ownership", "changing group", "cannot change ownership", "setfacl:", "setgroups"], other_ids),
    ("use", &["docker daemon", "docker.sock", "podman.sock"], |case, _| {
        let is_there = std::path::Path::new("/var/run/docker.sock").exists();
        if_confined(case, "the container engine", "run containers outside").into_iter().filter(|_| is_there).collect()
    }),
    ("use", &["open display", "missing x server"], |case, _| {
        let display = case.caller.env.get("DISPLAY").filter(|_| !case.has("DISPLAY"));
        display.map(|_| one("the display", "run it headless, or outside")).unwrap_or_default()
    }),
    ("use", &["cross-device link", "exdev"], |case, _| {
        let is_the_cause = case.plan.engine() == Engine::Landlock && case.plan.features().landlock_abi == 1;
        let hint = "copy and delete instead, or use the native engine or Linux 5.19";
        if is_the_cause { one("a rename or link across folders", hint) } else { Vec::new() }
    }),
    // As Node and Go put a send that init does not see.
    ("use", &["send epipe", "write udp"], |case, _| {
        let is_the_cause = case.plan.engine() == Engine::Landlock && case.has_own_network();
        if is_the_cause { one("UDP", NO_UDP) } else { Vec::new() }
    }),
    ("use", &["input/output error"], |case, _| {
        let has_layers = case.plan.mounts().iter().any(|it| matches!(it.kind, MountKind::Stack { .. }));
        let is_the_cause = case.plan.engine() == Engine::Native && has_layers && host::kernel_is_before([6, 6]);
        let hint = "remove it outside, or use --engine bwrap or Linux 6.6";
        if is_the_cause { one("rmdir in the host's package cache", hint) } else { Vec::new() }
    }),
    ("use", &["not permitted"], |case, _| {
        let is_the_cause = case.plan.engine() == Engine::Landlock && !case.plan.features().broker;
        let hint = "landlock checks them through a seccomp listener, and this host allows none; use the native engine";
        if is_the_cause && case.text.contains("socket") { one("sockets", hint) } else { Vec::new() }
    }),
    ("use", &["io_uring", "perf_event_open", "userfaultfd", "bpf(", "keyctl"], |case, line| {
        let is_refused = ["not permitted", "not implemented"].iter().any(|it| line.contains(it));
        if_confined(case, "a system call that no sandbox gets", "run it outside").into_iter().filter(|_| is_refused).collect()
    }),
];

fn one(target: &str, hint: &str) -> Vec<(String, String)> {
    vec![(target.into(), hint.into())]
}

impl Case<'_> {
    pub(crate) fn denials(&self) -> Vec<Denial> {
        const MAX_LINES: usize = 10;
        let lower = self.text.to_ascii_lowercase();
        let mut denials = Vec::new();
        for &(kind, phrases, diagnose) in SYMPTOMS {
            let lines = lower.lines().zip(self.text.lines());
            let telling = lines.filter(|(line, _)| phrases.iter().any(|it| has_phrase(line, it)));
            let found: BTreeSet<_> =
                telling.take(MAX_LINES).flat_map(|(_, line)| diagnose(self, line)).collect();
            let denial =
                |(target, hint)| Denial { kind: kind.into(), target, hint, inferred: true };
            denials.extend(found.into_iter().map(denial));
        }
        denials
    }

    fn has(&self, variable: &str) -> bool {
        self.variables.contains_key(std::ffi::OsStr::new(variable))
    }

    fn is_confined(&self) -> bool {
        let can = self.plan.engine().capabilities();
        can.egress || can.oci
    }

    fn has_own_network(&self) -> bool {
        self.is_confined() && self.plan.policy().network() != Network::Host
    }
}

/// A number only counts as the status of a request.
fn has_phrase(line: &str, phrase: &str) -> bool {
    match phrase.parse::<u16>() {
        Ok(_) => {
            ["http", "status", "error: 4", "code"].iter().any(|word| line.contains(word))
                && line
                    .split([' ', 'e', '(', ')', ','])
                    .any(|word| word.trim_end_matches(':') == phrase)
        }
        Err(_) => line.contains(phrase),
    }
}

fn if_confined(case: &Case<'_>, target: &str, hint: &str) -> Vec<(String, String)> {
    if case.is_confined() { one(target, hint) } else { Vec::new() }
}

fn network(case: &Case<'_>, _: &str) -> Vec<(String, String)> {
    let is_off = case.has_own_network() && !case.plan.policy().egress().allows_hosts();
    match (is_off && !case.has_network_denials, case.plan.engine().capabilities().egress) {
        (false, _) => Vec::new(),
        (true, true) => one("the network", "add --allow-host HOST, or --net host"),
        (true, false) => one("the network", "--net host"),
    }
}

/// A server that listens on the host, and so not on the sandbox's own loopback.
fn host_port(case: &Case<'_>, line: &str) -> Vec<(String, String)> {
    let is_local = ["localhost", "127.0.0.1", "::1"].iter().any(|name| line.contains(name));
    if !is_local || !case.has_own_network() || !case.plan.engine().capabilities().egress {
        return Vec::new();
    }
    let on_host = ports_on_host();
    let numbers =
        line.split(|c: char| !c.is_ascii_digit() && c != '.').flat_map(str::parse::<Port>);
    let is_denied = |port: &Port| {
        on_host.contains(&port.get()) && !case.plan.policy().egress().host_ports().contains(port)
    };
    numbers
        .filter(is_denied)
        .map(|port| (format!("localhost:{port}"), format!("--host-port {port}")))
        .collect()
}

pub(crate) fn ports_on_host() -> BTreeSet<u16> {
    let tables = crate::engines::ending::TCP_TABLES.iter().flat_map(std::fs::read_to_string);
    tables.flat_map(|table| listening_ports(&table)).collect()
}

/// The ports that a table such as `/proc/net/tcp` shows to be listened on.
pub(crate) fn listening_ports(table: &str) -> Vec<u16> {
    let port = |line: &str| match line.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [_, local, _, "0A"] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    table.lines().filter_map(port).collect()
}

fn nesting(case: &Case<'_>, _: &str) -> Vec<(String, String)> {
    match case.plan.policy().allows_nested() {
        true => Vec::new(),
        false if case.plan.engine() == Engine::Landlock => {
            one("user namespaces", "turn the program's own sandbox off, or use the native engine")
        }
        false => if_confined(case, "user namespaces", "--allow-nested"),
    }
}

fn ssh_agent(case: &Case<'_>, _: &str) -> Vec<(String, String)> {
    match (case.plan.policy().grants_ssh_agent(), case.caller.env.get("SSH_AUTH_SOCK")) {
        (true, _) => Vec::new(),
        (false, Some(_)) => if_confined(case, "your SSH keys and known_hosts", "--ssh-agent"),
        (false, None) => if_confined(
            case,
            "your SSH keys and known_hosts",
            "start ssh-agent, and add --ssh-agent",
        ),
    }
}

fn credentials(case: &Case<'_>, _: &str) -> Vec<(String, String)> {
    let is_offline = case.has_own_network() && !case.plan.policy().egress().allows_connections();
    if is_offline { Vec::new() } else { left_out::all(case.plan, case.caller) }
}

fn variable(case: &Case<'_>, line: &str) -> Vec<(String, String)> {
    let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = words.filter(|word| word.len() > 2 && !word.contains(|c: char| c.is_lowercase()));
    let is_dropped = |name: &&str| {
        case.caller.env.get(name).is_some() && !case.has(name) && *name != "SSH_AUTH_SOCK"
    };
    names
        .filter(is_dropped)
        .map(|name| (format!("the variable {name}"), format!("-e {name}")))
        .collect()
}

fn other_ids(case: &Case<'_>, line: &str) -> Vec<(String, String)> {
    let is_unmapped = line.contains("Invalid argument") || line.contains("setgroups");
    match is_unmapped && case.plan.engine().capabilities().user_namespace {
        true => one(
            "other users and groups",
            "run it outside, since only your own ids are mapped inside",
        ),
        false => Vec::new(),
    }
}
