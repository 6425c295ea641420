//! Spans as OTLP's `ExportTraceServiceRequest`. Names and numbers are those of its `trace.proto`.

use std::collections::BTreeMap;

use super::visor;
use super::wire::Wire::{self, Enum, Id, Int, List, Message, Text, Time};

const KIND_INTERNAL: u64 = 1;
const STATUS_UNSET: u64 = 0;
const STATUS_ERROR: u64 = 2;

#[derive(Clone)]
pub(super) struct Span {
    pub(super) id: u64,
    pub(super) parent: Option<u64>,
    pub(super) name: String,
    /// Nanoseconds since 1970.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) fields: Fields,
    pub(super) events: Vec<Moment>,
}

/// An event within a span.
#[derive(Clone)]
pub(super) struct Moment {
    pub(super) name: &'static str,
    pub(super) time: u64,
    pub(super) fields: Fields,
}

#[derive(Clone, Default)]
pub(super) struct Fields(pub(super) BTreeMap<&'static str, Value>);

#[derive(Clone)]
pub(super) enum Value {
    Text(String),
    Number(i64),
}

pub(super) fn request(
    resource: &[(String, String)],
    trace: u128,
    spans: &[Span],
    is_visor: bool,
) -> Wire {
    let resource = resource.iter().map(|(key, text)| attribute(key, &Value::Text(text.clone())));
    let version = Text(env!("CARGO_PKG_VERSION").into());
    let scoped = Message(vec![
        (1, "scope", Message(vec![(1, "name", Text("sbx".into())), (2, "version", version)])),
        (2, "spans", List(spans.iter().map(|own| span(trace, own, is_visor)).collect())),
    ]);
    let all = Message(vec![
        (1, "resource", Message(vec![(1, "attributes", List(resource.collect()))])),
        (2, "scopeSpans", List(vec![scoped])),
    ]);
    Message(vec![(1, "resourceSpans", List(vec![all]))])
}

fn attribute(key: &str, value: &Value) -> Wire {
    let value = match value {
        Value::Text(text) => (1, "stringValue", Text(text.clone())),
        Value::Number(number) => (3, "intValue", Int(*number)),
    };
    Message(vec![(1, "key", Text(key.into())), (2, "value", Message(vec![value]))])
}

fn attributes(fields: &Fields, is_visor: bool) -> Wire {
    let own = fields.0.iter().map(|(key, value)| attribute(&format!("sbx.{key}"), value));
    let theirs = fields.0.iter().filter(|_| is_visor);
    let theirs = theirs.filter_map(|(key, value)| Some(attribute(visor::attribute(key)?, value)));
    List(own.chain(theirs).collect())
}

fn event(time: u64, name: &str, attributes: Wire) -> Wire {
    Message(vec![
        (1, "timeUnixNano", Time(time)),
        (2, "name", Text(name.into())),
        (3, "attributes", attributes),
    ])
}

fn span(trace: u128, span: &Span, is_visor: bool) -> Wire {
    let renamed = |name: &str| visor::name(name).filter(|_| is_visor);
    let mut fields = span.fields.clone();
    let mut events = Vec::new();
    for Moment { name, time, fields: own } in &span.events {
        events.push(event(*time, renamed(name).unwrap_or(name), attributes(own, is_visor)));
        // Only the engine knows how its container is made, and Visor has that on the span.
        fields.0.extend(own.0.get("mode").map(|mode| ("mode", mode.clone())));
    }
    let has_visor_name = renamed(&span.name).is_some();
    if let Some(name) = visor::closing_event(span).filter(|_| is_visor) {
        events.push(event(span.end, &name, attributes(&fields, true)));
    }
    let status = match fields.0.get("exit_code") {
        Some(Value::Number(0)) => STATUS_UNSET,
        // A command that has no exit code could not be started.
        None if span.name != "sbx.exec" => STATUS_UNSET,
        _ => STATUS_ERROR,
    };
    let parent = span.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default();
    Message(vec![
        (1, "traceId", Id(trace.to_be_bytes().into())),
        (2, "spanId", Id(span.id.to_be_bytes().into())),
        (4, "parentSpanId", Id(parent)),
        (5, "name", Text(renamed(&span.name).unwrap_or(&span.name).into())),
        (6, "kind", Enum(KIND_INTERNAL)),
        (7, "startTimeUnixNano", Time(span.start)),
        (8, "endTimeUnixNano", Time(span.end)),
        (9, "attributes", attributes(&fields, has_visor_name)),
        (11, "events", List(events)),
        (15, "status", Message(vec![(3, "code", Enum(status))])),
    ])
}
