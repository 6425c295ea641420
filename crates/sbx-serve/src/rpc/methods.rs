//! The one list of methods, from which requests are served and the schema is made.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::call::Call;
#[cfg(target_os = "linux")]
use super::changes;
use super::client::{Ask, Notice};
use super::fault::{Code, ErrorData, Fault};
use super::sandboxes::{Method, Sandboxes};
use super::{command, files, processes, sandboxes, workspaces};

/// It only grows within one version: by methods, optional parameters and keys of results.
const VERSION: u32 = 1;

type Perform = fn(Option<Box<RawValue>>, &Sandboxes, &Arc<Call>) -> Result<Box<RawValue>, Fault>;

pub(super) struct Entry {
    name: &'static str,
    pub(super) perform: Perform,
    params: fn(&mut SchemaGenerator) -> Schema,
    result: fn(&mut SchemaGenerator) -> Schema,
}

impl Entry {
    /// Such a call is served however many others are running.
    pub(super) fn ends_calls(&self) -> bool {
        matches!(self.name, "sandbox.close" | "process.kill" | "process.release")
    }
}

const METHODS: &[Entry] = &[
    entry::<sandboxes::Open>("sandbox.open"),
    entry::<sandboxes::Close>("sandbox.close"),
    entry::<command::Run>("command.run"),
    entry::<processes::Spawn>("process.spawn"),
    entry::<processes::ReadOutput>("process.read"),
    entry::<processes::WriteInput>("process.write"),
    entry::<processes::Resize>("process.resize"),
    entry::<processes::Kill>("process.kill"),
    entry::<processes::Wait>("process.wait"),
    entry::<processes::Release>("process.release"),
    entry::<files::ReadFile>("file.read"),
    entry::<files::WriteFile>("file.write"),
    entry::<files::Stat>("file.stat"),
    entry::<files::ListFolder>("file.list"),
    entry::<files::MakeFolder>("file.mkdir"),
    entry::<files::Remove>("file.remove"),
    entry::<files::Rename>("file.rename"),
    #[cfg(target_os = "linux")]
    entry::<changes::ListChanges>("changes.list"),
    #[cfg(target_os = "linux")]
    entry::<changes::Diff>("changes.diff"),
    #[cfg(target_os = "linux")]
    entry::<changes::Apply>("changes.apply"),
    #[cfg(target_os = "linux")]
    entry::<changes::Discard>("changes.discard"),
    entry::<workspaces::CreateWorkspace>("workspace.create"),
    entry::<workspaces::RemoveWorkspace>("workspace.remove"),
    entry::<workspaces::Snapshot>("workspace.snapshot"),
    entry::<workspaces::Restore>("workspace.restore"),
    entry::<workspaces::Fork>("workspace.fork"),
];

/// A notification that kills the command of a `command.run` or of a file operation. That call then
/// fails with the kind `cancelled`. Other calls go on.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Cancel {
    /// The request's.
    pub(super) id: Value,
}

const fn entry<M>(name: &'static str) -> Entry
where
    M: Method<Output: Serialize + JsonSchema> + DeserializeOwned + JsonSchema,
{
    Entry {
        name,
        perform: |params, sandboxes, call| {
            let method: M = parse(params.as_deref())?;
            drop(params);
            let output = method.perform(sandboxes, call)?;
            to_raw_value(&output).map_err(|cause| Fault::system("write the result", cause))
        },
        params: SchemaGenerator::subschema_for::<M>,
        result: SchemaGenerator::subschema_for::<M::Output>,
    }
}

pub(super) fn find(name: &str) -> Result<&'static Entry, Fault> {
    METHODS.iter().find(|entry| entry.name == name).ok_or_else(|| {
        Fault::protocol(Code::UnknownMethod, format_args!("there is no method {name:.80?}"))
    })
}

pub(super) fn parse<T: DeserializeOwned>(params: Option<&RawValue>) -> Result<T, Fault> {
    serde_json::from_str(params.map_or("{}", RawValue::get)).map_err(|cause| {
        let cause = cause.to_string();
        Fault::protocol(Code::InvalidParams, format_args!("invalid parameters: {cause:.400}"))
    })
}

/// The JSON Schema of every method's parameters and result.
pub fn schema() -> Value {
    let mut sent = SchemaSettings::draft2020_12().for_deserialize().into_generator();
    let mut received = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let describe = |entry: &Entry| {
        let (params, result) = ((entry.params)(&mut sent), (entry.result)(&mut received));
        (entry.name.to_owned(), json!({"params": params, "result": result}))
    };
    let mut methods: Map<_, _> = METHODS.iter().map(describe).collect();
    methods.insert("cancel".into(), json!({"params": sent.subschema_for::<Cancel>()}));
    let mut schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sbx serve",
        "version": VERSION,
        "methods": methods,
        "client_methods": {
            "ask": {"params": received.subschema_for::<Ask>(), "result": {"type": "boolean"}},
            "notice": {"params": received.subschema_for::<Notice>()},
        },
        "error_data": received.subschema_for::<ErrorData>(),
    });
    let definitions = [sent, received].into_iter().flat_map(|mut it| it.take_definitions(true));
    schema["$defs"] = definitions.collect();
    schema
}
