//! `sbx explain`.

use std::collections::BTreeSet;
use std::path::Path;

use sbx_argv::quote;
use sbx_exec::{Engine, Error, Network, Sandbox};
use sbx_policy::{Access, Mount, MountKind, Plan};
use sbx_project::Purpose;
use sbx_project::capabilities::NetworkMode;
use serde_json::{Value, json};

use crate::options::SandboxOptions;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Explain {
    /// The plan for people or programs, or in one engine's own terms
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    options: SandboxOptions,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Native,
    Landlock,
    Bwrap,
    Sbpl,
    Docker,
}

/// What a run would tell the user, or why it would be refused.
type Verdict = Result<Vec<String>, Error>;

impl Explain {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        let format = if self.json { Format::Json } else { self.format };
        let (text, verdict) = output::documented(format == Format::Json, self.render(format))?;
        output::print(text)?;
        verdict?.iter().for_each(|notice| output::say(notice));
        Ok(0)
    }

    /// A plan that a run would refuse is shown all the same.
    fn render(&self, format: Format) -> Result<(String, Verdict), Error> {
        let purpose = Purpose::Describe(match format {
            Format::Text | Format::Json => None,
            Format::Native => Some(Engine::Native),
            Format::Landlock => Some(Engine::Landlock),
            Format::Bwrap => Some(Engine::Bwrap),
            Format::Sbpl => Some(Engine::Seatbelt),
            Format::Docker => Some(Engine::Docker),
        });
        let prepared = self.options.open()?.prepare(purpose)?;
        let sandbox = prepared.sandbox();
        let plan = sandbox.plan(sandbox.working_engine())?;
        let verdict = plan.accept();
        let text = match format {
            Format::Text => text(sandbox, &plan),
            Format::Json => {
                let mut document = document(sandbox, &plan, verdict.as_deref().unwrap_or_default());
                if let Err(refusal) = &verdict {
                    document["error"] = output::error_json(refusal);
                }
                format!("{document:#}\n")
            }
            _ => {
                let comment = if format == Format::Sbpl { ";" } else { "#" };
                let ratings: String = plan
                    .enforcement()
                    .to_string()
                    .lines()
                    .map(|line| format!("{comment} {line}\n"))
                    .collect();
                format!("{}\n{ratings}", sandbox.render(&plan)?.unwrap_or_default())
            }
        };
        Ok((text, verdict))
    }
}

/// A mount's kind in one word, and the host path or link target behind it.
fn describe(mount: &Mount) -> (&'static str, Option<&Path>) {
    match &mount.kind {
        MountKind::Bind { source, access: Access::Write, .. } => ("write", Some(source)),
        MountKind::Bind { source, access: Access::Layered, .. } => ("layer", Some(source)),
        MountKind::Bind { source, .. } if mount.guard => ("protect", Some(source)),
        MountKind::Bind { source, .. } => ("read", Some(source)),
        MountKind::Overlay { source } | MountKind::Stack { source, .. } => {
            ("overlay", Some(source))
        }
        MountKind::Copy { source } => ("copy", Some(source)),
        MountKind::Device { source, .. } => ("device", Some(source)),
        MountKind::Socket { source } => ("socket", Some(source)),
        MountKind::Hidden { source, .. } => ("hide", Some(source)),
        MountKind::Pin { source, .. } => ("pin", Some(source)),
        MountKind::HeldFolder { source, .. } | MountKind::HeldFile { source, .. } => {
            ("hold", Some(source))
        }
        MountKind::File { .. } => ("file", None),
        MountKind::Symlink { target } => ("link", Some(target)),
        _ => ("private", None),
    }
}

/// The protected paths that no mount guards.
fn checked(plan: &Plan) -> BTreeSet<&Path> {
    let held = plan.held().iter().filter(|held| held.is_checked).map(|held| &held.path);
    plan.watched().iter().chain(held).map(|path| &**path).collect()
}

fn network_json(plan: &Plan) -> Value {
    fn texts(rules: &[impl ToString]) -> Value {
        rules.iter().map(ToString::to_string).collect()
    }
    let egress = plan.policy().egress();
    let added = (egress.pins().iter())
        .map(|pin| json!({"name": pin.name().to_string(), "address": pin.address().to_string()}));
    let published = (egress.published().iter())
        .map(|ports| json!({"host_port": ports.host_port().get(), "port": ports.port().get()}));
    json!({
        "mode": NetworkMode::of(plan.policy()),
        "allowed_hosts": texts(egress.allowed()),
        "allowed_requests": texts(egress.requests()),
        "secret_hosts": texts(egress.secret_hosts()),
        "ask": egress.asks(),
        "denied_hosts": texts(egress.denied()),
        "added_hosts": added.collect::<Value>(),
        "host_ports": egress.host_ports().iter().map(|port| port.get()).collect::<Value>(),
        "published_ports": published.collect::<Value>(),
    })
}

/// The network as the flags that give it.
fn network_flags(plan: &Plan) -> Vec<String> {
    fn flags<T: std::fmt::Display>(name: &str, values: &[T]) -> Vec<String> {
        values.iter().map(|value| format!("--{name} {value}")).collect()
    }
    let egress = plan.policy().egress();
    [
        flags("net", &[if plan.policy().network() == Network::Host { "host" } else { "off" }]),
        flags("allow-host", egress.allowed()),
        flags(
            "allow-request",
            &Vec::from_iter(egress.requests().iter().map(|it| format!("'{it}'"))),
        ),
        flags("secret-host", egress.secret_hosts()),
        Vec::from_iter(egress.asks().then(|| "--ask".into())),
        flags("deny-host", egress.denied()),
        flags("add-host", egress.pins()),
        flags("host-port", egress.host_ports()),
        flags("publish", egress.published()),
    ]
    .concat()
}

/// The names of the variables, each with the rule that sets it. A value may be a secret.
fn variables(sandbox: &Sandbox, plan: &Plan) -> Vec<(String, String)> {
    // Asking for each would go through all that are named each time.
    let named: std::collections::HashMap<_, _> =
        sandbox.policy().env().map(|(name, _, origin)| (name, origin)).collect();
    let row = |name: std::ffi::OsString| {
        let origin =
            named.get(&*name).map_or_else(|| sandbox.variable_origin(&name), |&it| it.clone());
        (name.to_string_lossy().into_owned(), origin.to_string())
    };
    sandbox.variables(plan).into_keys().map(row).collect()
}

fn text(sandbox: &Sandbox, plan: &Plan) -> String {
    let mut text = format!(
        "engine   {}\nproject  {}\nstart in {}\n",
        plan.engine(),
        quote(plan.project()),
        quote(plan.start_dir())
    );
    let mut line = |line: String| text.extend([line.trim_end(), "\n"]);
    plan.root().into_iter().for_each(|root| line(format!("root     {}", quote(root))));
    line(format!(
        "network  {}\n\nFiles (as far as the enforcement below says)",
        network_flags(plan).join(" ")
    ));
    for mount in plan.mounts() {
        let place = match describe(mount) {
            (kind, Some(other)) if other != mount.guest => {
                format!("{kind:<8} {} -> {}", quote(&mount.guest), quote(other))
            }
            (kind, _) => format!("{kind:<8} {}", quote(&mount.guest)),
        };
        line(format!("  {place:<58} {}", mount.origin));
    }
    if !checked(plan).is_empty() {
        line("\nChecked after the run".into());
        let names: Vec<_> = checked(plan)
            .iter()
            .map(|path| quote(path.strip_prefix(plan.project()).unwrap_or(path)))
            .collect();
        names.chunks(4).for_each(|names| line(format!("  {}", names.join(" "))));
    }
    line("\nVariables (values are not shown)".into());
    for (name, origin) in variables(sandbox, plan) {
        line(format!("  {:<58} {origin}", quote(name)));
    }
    for (at, (what, remedy)) in sandbox.left_out(plan).into_iter().enumerate() {
        (at == 0).then(|| line("\nLeft out of your settings".into()));
        line(sbx_escape::printable(&format!("  {what:<58} {remedy}")));
    }
    line("\nEnforcement".into());
    plan.enforcement().to_string().lines().for_each(|rating| line(format!("  {rating}")));
    text
}

fn document(sandbox: &Sandbox, plan: &Plan, warnings: &[String]) -> Value {
    let path = |path: &Path| path.to_string_lossy().into_owned();
    let mounts = plan.mounts().iter().map(|mount| {
        let (kind, source) = describe(mount);
        json!({"kind": kind, "path": path(&mount.guest), "source": source.map(path), "origin": mount.origin.to_string()})
    });
    let variables = variables(sandbox, plan)
        .into_iter()
        .map(|(name, origin)| json!({"name": name, "origin": origin}));
    json!({
        "version": 1,
        "engine": plan.engine().as_str(),
        "project": path(plan.project()),
        "workdir": path(plan.workdir()),
        "start_dir": path(plan.start_dir()),
        "root": plan.root().map(path),
        "network": network_json(plan),
        "mounts": mounts.collect::<Value>(),
        "watched": checked(plan).into_iter().map(path).collect::<Value>(),
        "variables": variables.collect::<Value>(),
        "enforcement": output::enforcement_json(plan.enforcement()),
        "warnings": warnings,
    })
}
