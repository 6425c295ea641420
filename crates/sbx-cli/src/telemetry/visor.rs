//! The names that Visor's dashboards look for.

use super::message::{Span, Value};

/// Of a span or an event.
pub(super) fn name(own: &str) -> Option<&'static str> {
    Some(match own {
        "sbx.step" => "visor.sandbox.runCheck",
        "sbx.exec" => "visor.sandbox.exec",
        "sbx.start" => "visor.sandbox.start",
        "sbx.build" => "visor.sandbox.build",
        "sbx.stop" => "visor.sandbox.stopAll",
        "sbx.stopped" => "visor.sandbox.stopped",
        "sbx.container.started" => "visor.sandbox.container.started",
        "sbx.container.stopped" => "visor.sandbox.container.stopped",
        _ => return None,
    })
}

pub(super) fn attribute(field: &str) -> Option<&'static str> {
    Some(match field {
        "sandbox" => "visor.sandbox.name",
        "exit_code" => "visor.sandbox.exit_code",
        "mode" => "visor.sandbox.mode",
        "build_mode" => "visor.sandbox.build.mode",
        "container" => "container_name",
        "image" => "image",
        _ => return None,
    })
}

/// The event with which Visor ends a command's span.
pub(super) fn closing_event(span: &Span) -> Option<String> {
    match span.fields.0.get("engine") {
        Some(Value::Text(engine)) if span.name == "sbx.exec" => {
            Some(format!("visor.sandbox.{engine}.exec"))
        }
        _ => None,
    }
}
