//! Visor's `.visor.yaml`: its sandboxes and its command steps.

mod conditions;
mod sandbox;

use std::collections::BTreeSet;
use std::time::Duration;

use self::sandbox::{VISOR_DEFAULT, passthrough, read_as};
use crate::document::{Document, sandbox_name};
use crate::layer::Entry;
use crate::node::{Context, Data, Field, excerpt, is_slip, printable};
use crate::reference::Reference;
use crate::{Action, Result, Setting, Step, invalid, steps, yaml};

const TOP_KEYS: &[&str] = &["sandboxes", "sandbox", "sandbox_defaults", "steps", "checks"];
const STEP_KEYS: &[&str] = &[
    "type",
    "exec",
    "sandbox",
    "depends_on",
    "needs",
    "env",
    "env_passthrough",
    "timeout",
    "read_only",
];
/// Keys that only describe, or shape Visor's own report.
const INERT_KEYS: &[&str] = &["version", "name", "description", "output", "group", "template"];
const OTHER_FILES: [&str; 3] = ["extends", "include", "imports"];
const SANDBOX_KEYS: [&str; 3] = ["network", "bind_paths", "read_only"];

pub(crate) fn document(text: &str, context: &Context<'_>) -> Result<Document> {
    let root = yaml::tree(text, context)?;
    let top = root.fields().map_err(|error| context.locate(root.line, "the file", &error))?;
    refuse_slips(top, TOP_KEYS, context)?;
    let table =
        |key| root.get(key).map_or(Ok(&[][..]), |field| context.at(field, field.value.fields()));
    let mut document = Document { is_visor: true, ..Document::default() };

    let mut passed = None;
    for field in table("sandbox_defaults")? {
        if field.key != "env_passthrough" {
            return Err(context.unknown(field, &["env_passthrough"]));
        }
        passed = Some(passthrough(field, context, &mut document.notices)?);
    }
    let sandboxes = table("sandboxes")?;
    if sandboxes.len().saturating_mul(passed.as_ref().map_or(0, Vec::len)) > 100_000 {
        let message = "`sandbox_defaults` expands to too much data";
        return Err(context.place(root.line).error(message, "use fewer sandboxes or patterns"));
    }
    for named in sandboxes {
        let name = sandbox_name(named, context)?;
        let mut sandbox = sandbox::read(named, context, &mut document.notices)?;
        sandbox.replaces_default_env = passed.is_some();
        sandbox.entries.extend(passed.iter().flatten().cloned());
        document.sandboxes.insert(name, sandbox);
    }
    document.default =
        root.get("sandbox").map(|field| Reference::read(field, context)).transpose()?;

    let (mut all, mut names) = (Vec::new(), BTreeSet::new());
    for named in table("steps")?.iter().chain(table("checks")?) {
        if names.insert(&named.key) {
            all.push(step(named, context, &mut document.notices)?);
        }
    }
    document.steps = steps::in_order(all)?;
    for field in OTHER_FILES.into_iter().filter_map(|key| root.get(key)) {
        let place = context.place(field.line);
        document.notices.push(format!("{place}: the files under `{}` are not read", field.key));
    }
    note_strays(top, &SANDBOX_KEYS, context, &mut document.notices);
    if document.steps.iter().any(|step| matches!(step.action, Action::Run(_))) {
        let known = [TOP_KEYS, &OTHER_FILES, &SANDBOX_KEYS].concat();
        document.notices.extend(unread(top, &known, "the top level", context));
    }
    Ok(document)
}

/// A sandbox's key in the wrong place looks like a restriction, and is none.
fn note_strays(
    fields: &[Field<'_>],
    keys: &[&str],
    context: &Context<'_>,
    notices: &mut Vec<String>,
) {
    for field in fields.iter().filter(|field| keys.contains(&&*field.key)) {
        let place = context.place(field.line);
        notices.push(format!("{place}: `{}` has no effect outside a sandbox", field.key));
    }
}

/// One line about the keys of `owner` that may matter in Visor, and that sbx does not read.
fn unread(
    fields: &[Field<'_>],
    known: &[&str],
    owner: &str,
    context: &Context<'_>,
) -> Option<String> {
    let is_quiet = |key: &str| {
        known.contains(&key)
            || INERT_KEYS.contains(&key)
            || ["x-", "ai_"].iter().any(|prefix| key.starts_with(prefix))
    };
    let fields: Vec<_> = fields.iter().filter(|field| !is_quiet(&field.key)).collect();
    let place = context.place(fields.first()?.line);
    let keys: Vec<_> = fields.iter().map(|field| format!("`{}`", excerpt(&field.key))).collect();
    let remedy = match fields.iter().any(|field| field.key == "env") {
        true => "set variables in each step's `env`",
        false => "run the file with Visor where that matters",
    };
    Some(printable(&format!("{place}: sbx does not read {} of {owner}; {remedy}", keys.join(", "))))
}

/// Keys of Visor's other features are not read, but one that is nearly a key of ours is a mistake.
fn refuse_slips(fields: &[Field<'_>], valid: &[&str], context: &Context<'_>) -> Result<()> {
    let is_wrong = |field: &&Field<'_>| !valid.contains(&&*field.key) && is_slip(&field.key, valid);
    fields.iter().find(is_wrong).map_or(Ok(()), |field| Err(context.unknown(field, valid)))
}

fn step(named: &Field<'_>, context: &Context<'_>, notices: &mut Vec<String>) -> Result<Step> {
    let fields = context.at(named, named.value.fields())?;
    let mut step = Step::new(named, context)?;
    refuse_slips(fields, STEP_KEYS, context)?;
    for field in fields.iter().filter(|field| matches!(&*field.key, "depends_on" | "needs")) {
        step.read_needs(field, context)?;
    }
    let kind = match named.value.get("type") {
        Some(field) => context.at(field, field.value.text())?.trim().to_lowercase(),
        None => "ai".to_owned(),
    };
    if kind != "command" {
        if let Some(field) = named.value.get("type").filter(|_| is_slip(&kind, &["command"])) {
            return context.at(field, Err(crate::node::unknown("type", &kind, &["command"])));
        }
        step.action = Action::Skip(format!("its type is {}, not command", printable(&kind)));
        return Ok(step);
    }
    let Some(exec) = named.value.get("exec") else {
        return context.at(named, Err(invalid("the step has no command", "add the key `exec`")));
    };
    note_strays(fields, &["network", "bind_paths"], context, notices);
    let script = steps::script(exec, context)?;
    step.action = if script.contains("{{") || script.contains("{%") {
        Action::Skip("its command is a template, which only Visor can fill in".to_owned())
    } else {
        Action::Run(script)
    };
    let defaults = [Setting::Timeout(Duration::from_secs(600)), Setting::MaxOutput(50 << 20)];
    step.entries.extend(defaults.map(|setting| Entry { setting, place: VISOR_DEFAULT }));
    for field in fields {
        match &*field.key {
            "sandbox" => match Reference::read(field, context)? {
                reference if reference.name.contains("{{") => {
                    let reason = "its sandbox is a template, which only Visor can fill in";
                    step.action = Action::Skip(reason.to_owned());
                }
                reference => step.sandbox = Some(reference),
            },
            "env_passthrough" => step.entries.extend(passthrough(field, context, notices)?),
            "env" => step.entries.extend(variables(field, context)?),
            "timeout" => step.entries.extend(timeout(field, context, notices)?),
            "read_only" => step.entries.extend(read_as("read_only", field, context)?),
            _ => {}
        }
    }
    step.entries.iter().try_for_each(check_variable)?;
    if matches!(step.action, Action::Run(_)) {
        if let Some(action) = conditions::verdict(fields, context) {
            step.action = action;
        } else {
            let known = [STEP_KEYS, &SANDBOX_KEYS, &conditions::BEFORE, &conditions::AFTER];
            let owner = format!("the step {}", excerpt(&named.key));
            notices.extend(unread(fields, &known.concat(), &owner, context));
        }
    }
    Ok(step)
}

fn variables(field: &Field<'_>, context: &Context<'_>) -> Result<Vec<Entry>> {
    let mut field = field.clone();
    // Visor sets no variable that has no value.
    if let Data::Table(pairs) = &mut field.value.data {
        let given = pairs.iter().filter(|pair| !matches!(pair.value.data, Data::Null));
        *pairs = given.cloned().collect();
    }
    let mut entries = read_as("env", &field, context)?;
    for entry in &mut entries {
        if let Setting::Env(variable) = &mut entry.setting {
            variable.expands = true;
        }
    }
    Ok(entries)
}

/// A bare number counts milliseconds, and 0 stands for the default.
fn timeout(
    field: &Field<'_>,
    context: &Context<'_>,
    notices: &mut Vec<String>,
) -> Result<Vec<Entry>> {
    let mut field = field.clone();
    let number = field.value.text().ok().and_then(|text| text.trim().parse::<f64>().ok());
    if let Some(millis) = number.filter(|number| (0.0..1e15).contains(number)) {
        if millis == 0.0 {
            return Ok(Vec::new());
        }
        if millis < 1000.0 {
            let (place, longer) = (context.place(field.line), millis * 1000.0);
            notices.push(format!(
                "{place}: `timeout` is in milliseconds; for {millis} seconds, write {longer}"
            ));
        }
        field.value.data = Data::Text(format!("{millis}ms").into());
    }
    read_as("timeout", &field, context)
}

fn check_variable(entry: &Entry) -> Result<()> {
    let Some(name) = entry.setting.variable() else { return Ok(()) };
    let bytes = name.as_encoded_bytes();
    if bytes.first().is_some_and(u8::is_ascii_digit)
        || !bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    {
        let hint = "use letters, digits and `_`, and do not start with a digit";
        return Err(entry.place.error(&format!("{name:?} is not a variable name"), hint));
    }
    Ok(())
}
