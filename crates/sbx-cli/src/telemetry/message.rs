//! Spans as OTLP's `ExportTraceServiceRequest`. Names and numbers are those of its `trace.proto`.

use std::collections::BTreeMap;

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
    pub(super) fields: BTreeMap<&'static str, Value>,
}

#[derive(Clone, PartialEq)]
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

fn span(trace: u128, span: &Span, is_visor: bool) -> Wire {
    let own = span.fields.iter().map(|(key, value)| attribute(&format!("sbx.{key}"), value));
    let visor = visor_name(span).filter(|_| is_visor);
    let attributes = own.chain(visor.iter().flat_map(|_| visor_attributes(span))).collect();
    let status = match span.fields.get("exit_code") {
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
        (5, "name", Text(visor.unwrap_or(&span.name).into())),
        (6, "kind", Enum(KIND_INTERNAL)),
        (7, "startTimeUnixNano", Time(span.start)),
        (8, "endTimeUnixNano", Time(span.end)),
        (9, "attributes", List(attributes)),
        (11, "events", List(visor.and_then(|_| visor_event(span)).into_iter().collect())),
        (15, "status", Message(vec![(3, "code", Enum(status))])),
    ])
}

fn visor_name(span: &Span) -> Option<&'static str> {
    match span.name.as_str() {
        "sbx.start" => Some("visor.sandbox.start"),
        "sbx.exec" => Some("visor.sandbox.exec"),
        "sbx.step" => Some("visor.sandbox.runCheck"),
        _ => None,
    }
}

fn visor_attributes(span: &Span) -> Vec<Wire> {
    let names = [("sandbox", "visor.sandbox.name"), ("exit_code", "visor.sandbox.exit_code")];
    let known = |(own, theirs)| Some(attribute(theirs, span.fields.get(own)?));
    names.into_iter().filter_map(known).collect()
}

fn visor_event(span: &Span) -> Option<Wire> {
    let Value::Text(engine) = span.fields.get("engine").filter(|_| span.name == "sbx.exec")? else {
        return None;
    };
    Some(Message(vec![
        (1, "timeUnixNano", Time(span.end)),
        (2, "name", Text(format!("visor.sandbox.{engine}.exec"))),
        (3, "attributes", List(visor_attributes(span))),
    ]))
}
