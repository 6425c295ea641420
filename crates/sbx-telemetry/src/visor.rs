//! The names that Visor's dashboards look for.

use opentelemetry::KeyValue;
use opentelemetry::trace::Event;
use opentelemetry_sdk::trace::SpanData;

/// Renames the span and its events. Attributes keep their own names too.
pub(crate) fn rename(span: &mut SpanData) {
    for event in &mut span.events.events {
        event.name = name(&event.name).map_or(event.name.clone(), Into::into);
        add_aliases(&mut event.attributes);
    }
    let Some(renamed) = name(&span.name) else { return };
    add_aliases(&mut span.attributes);
    // Visor ends a command's span with an event.
    let engine = span.attributes.iter().find(|field| field.key.as_str() == "sbx.engine");
    if let Some(engine) = engine.filter(|_| span.name == "sbx.exec") {
        let name = format!("visor.sandbox.{}.exec", engine.value);
        span.events.events.push(Event::new(name, span.end_time, span.attributes.clone(), 0));
    }
    span.name = renamed.into();
}

fn add_aliases(fields: &mut Vec<KeyValue>) {
    let alias =
        |own: &KeyValue| Some(KeyValue::new(attribute(own.key.as_str())?, own.value.clone()));
    fields.extend(fields.iter().filter_map(alias).collect::<Vec<_>>());
}

/// Of a span or an event.
fn name(own: &str) -> Option<&'static str> {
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

fn attribute(own: &str) -> Option<&'static str> {
    Some(match own.strip_prefix("sbx.")? {
        "sandbox" => "visor.sandbox.name",
        "exit_code" => "visor.sandbox.exit_code",
        "mode" => "visor.sandbox.mode",
        "build_mode" => "visor.sandbox.build.mode",
        "container" => "container_name",
        "image" => "image",
        _ => return None,
    })
}
