//! `sbx.toml`, `config.toml` and stored policies.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::document::{Document, Sandbox, sandbox_name};
use crate::layer::{self, Entry};
use crate::node::{Context, Data, Field, MAX_DEPTH, Node};
use crate::reference::Reference;
use crate::setting::Key;
use crate::{Action, Result, Step, invalid, steps};

pub(crate) const STEP_OPTIONS: [&str; 4] = ["env", "pass_env", "timeout", "read_only"];

pub(crate) fn document(text: &str, context: &Context<'_>) -> Result<Document> {
    let mut document = Document::default();
    for field in fields(text, context)? {
        match &*field.key {
            "version" => {}
            "default" => document.default = Some(Reference::read(&field, context)?),
            "sandbox" => {
                if let Data::Text(name) = &field.value.data {
                    let hint = format!("to choose a sandbox, write default = {name:?}");
                    return context.at(&field, Err(invalid("this key holds tables", hint)));
                }
                for named in context.at(&field, field.value.fields())? {
                    let name = sandbox_name(named, context)?;
                    document.sandboxes.insert(name, sandbox(named, context)?);
                }
            }
            "step" => {
                let named = context.at(&field, field.value.fields())?.iter();
                let all = named.map(|named| step(named, context)).collect::<Result<_>>()?;
                document.steps = steps::in_order(all)?;
            }
            _ => {
                let others = ["default", "sandbox", "step", "version"];
                option(&field, context, &others, &mut document.top)?;
            }
        }
    }
    document.check_cycles()?;
    Ok(document)
}

/// Reads text that holds options and nothing else.
pub(crate) fn options(text: &str, context: &Context<'_>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for field in fields(text, context)?.iter().filter(|field| field.key != "version") {
        option(field, context, &[], &mut entries)?;
    }
    Ok(entries)
}

pub(crate) fn option(
    field: &Field<'_>,
    context: &Context<'_>,
    others: &[&'static str],
    entries: &mut Vec<Entry>,
) -> Result<()> {
    let Some(key) = Key::find(&field.key) else {
        if ["dir", "workspace", "config", "no_config", "json", "report"].contains(&&*field.key) {
            let hint = format!("pass --{} instead", field.key.replace('_', "-"));
            return context.at(field, Err(invalid("this is not part of a sandbox", hint)));
        }
        return Err(context.unknown(field, &Key::names(others)));
    };
    layer::read(key, field, context, entries)?;
    if let Some((last, earlier)) = entries.split_last()
        && last.setting.is_root()
        && let Some(first) = earlier.iter().find(|entry| entry.setting.is_root())
    {
        let message = format!("{} is given together with {}", field.key, first.setting.key());
        return Err(last.place.error(&message, "keep exactly one of them"));
    }
    Ok(())
}

fn sandbox(named: &Field<'_>, context: &Context<'_>) -> Result<Sandbox> {
    let fields = context.at(named, named.value.fields())?;
    let count = fields.iter().map(|field| field.value.items().len()).sum();
    let mut sandbox = Sandbox { entries: Vec::with_capacity(count), ..Sandbox::default() };
    for field in fields {
        match &*field.key {
            "extends" => sandbox.extends = Some(Reference::read(field, context)?),
            _ => option(field, context, &["extends"], &mut sandbox.entries)?,
        }
    }
    Ok(sandbox)
}

fn step(named: &Field<'_>, context: &Context<'_>) -> Result<Step> {
    let fields = context.at(named, named.value.fields())?;
    let mut step = Step::new(named, context)?;
    for field in fields {
        match &*field.key {
            "run" => step.action = Action::Run(steps::script(field, context)?),
            "sandbox" => step.sandbox = Some(Reference::read(field, context)?),
            "needs" | "depends_on" => step.read_needs(field, context)?,
            key if STEP_OPTIONS.contains(&key) => option(field, context, &[], &mut step.entries)?,
            key if Key::find(key).is_some() => {
                let hint = "set it in a [sandbox.NAME] table, and name that with `sandbox`";
                return context.at(field, Err(invalid("a step cannot have this key", hint)));
            }
            _ => {
                let valid = [["run", "sandbox", "needs", "depends_on"], STEP_OPTIONS].concat();
                return Err(context.unknown(field, &valid));
            }
        }
    }
    if !matches!(step.action, Action::Run(_)) {
        return context.at(named, Err(invalid("the step has no command", "add the key `run`")));
    }
    Ok(step)
}

/// The top-level fields, once the format version is known to be ours.
pub(crate) fn fields<'t>(text: &'t str, context: &Context<'_>) -> Result<Vec<Field<'t>>> {
    let tree = Tree { ends: text.match_indices('\n').map(|(at, _)| at).collect(), context };
    let table = DeTable::parse(text).map_err(|error| {
        let line = tree.line(error.span().map_or(0, |span| span.start));
        context.syntax(text, line, error.message(), "TOML")
    })?;
    let fields = tree.fields(table.into_inner(), 1)?;
    if let Some(field) = fields.iter().find(|field| field.key == "version") {
        let version = context.at(field, field.value.text())?;
        if !matches!(version.trim(), "1" | "1.0") {
            return Err(context.place(field.line).error(
                &format!("the file has format version {version}, and this sbx reads version 1"),
                "upgrade sbx",
            ));
        }
    }
    Ok(fields)
}

struct Tree<'a> {
    /// Where each line ends.
    ends: Vec<usize>,
    context: &'a Context<'a>,
}

impl Tree<'_> {
    fn line(&self, offset: usize) -> usize {
        self.ends.partition_point(|&end| end < offset) + 1
    }

    fn fields<'t>(&self, table: DeTable<'t>, depth: usize) -> Result<Vec<Field<'t>>> {
        let mut fields: Vec<Field<'t>> = Vec::with_capacity(table.len());
        for (key, value) in table {
            let line = self.line(key.span().start);
            fields.push(Field { key: key.into_inner(), line, value: self.node(value, depth)? });
        }
        fields.sort_by_key(|field| field.line);
        Ok(fields)
    }

    fn node<'t>(&self, value: Spanned<DeValue<'t>>, depth: usize) -> Result<Node<'t>> {
        let line = self.line(value.span().start);
        if depth > MAX_DEPTH {
            return Err(self.context.too_deep(line));
        }
        let data = match value.into_inner() {
            DeValue::String(text) => Data::Text(text),
            DeValue::Integer(number) => {
                let value = i64::from_str_radix(number.as_str(), number.radix());
                Data::Text(value.map_or_else(|_| number.to_string(), |n| n.to_string()).into())
            }
            DeValue::Float(number) => Data::Text(number.to_string().into()),
            DeValue::Boolean(flag) => Data::Text(if flag { "true" } else { "false" }.into()),
            DeValue::Datetime(time) => Data::Text(time.to_string().into()),
            DeValue::Array(items) => {
                let items = items.into_iter().map(|item| self.node(item, depth + 1));
                Data::List(items.collect::<Result<_>>()?)
            }
            DeValue::Table(table) => Data::Table(self.fields(table, depth + 1)?.into()),
        };
        Ok(Node { line, data })
    }
}
