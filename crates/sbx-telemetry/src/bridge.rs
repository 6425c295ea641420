//! From `tracing` to OpenTelemetry.
//!
//! tracing-opentelemetry does not fit: it ends a span when it was last left, which for a command is
//! just after its start, and it has no root for the spans and events of other threads.

use opentelemetry::trace::{TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::trace::SdkTracer;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};
use tracing_subscriber::registry::{LookupSpan, SpanRef};
use tracing_subscriber::{Layer, Registry, layer};

pub(crate) const EXIT_CODE: &str = "sbx.exit_code";

type Spans<'a> = layer::Context<'a, Registry>;

pub(crate) struct Bridge {
    pub(crate) tracer: SdkTracer,
    /// Takes the spans and events that have no parent.
    pub(crate) root: Context,
}

fn context_of(span: Option<SpanRef<'_, Registry>>) -> Option<Context> {
    span?.extensions().get().cloned()
}

/// The span that this thread is in.
pub(crate) fn current() -> Option<Context> {
    tracing::Span::current().with_subscriber(|(id, dispatch)| {
        context_of(dispatch.downcast_ref::<Registry>()?.span(id))
    })?
}

impl Layer<Registry> for Bridge {
    /// Only sbx's own spans and events, which are known to hold no secret.
    fn enabled(&self, metadata: &Metadata<'_>, _: Spans<'_>) -> bool {
        metadata.name().starts_with("sbx.")
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, spans: Spans<'_>) {
        let Some(span) = spans.span(id) else { return };
        let parent = context_of(span.parent()).unwrap_or_else(|| self.root.clone());
        let context = parent.with_span(self.tracer.start_with_context(span.name(), &parent));
        context.span().set_attributes(Fields::of(|fields| attributes.record(fields)));
        span.extensions_mut().insert(context);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, spans: Spans<'_>) {
        if let Some(context) = context_of(spans.span(id)) {
            context.span().set_attributes(Fields::of(|fields| values.record(fields)));
        }
    }

    fn on_event(&self, event: &Event<'_>, spans: Spans<'_>) {
        let context = context_of(spans.event_span(event)).unwrap_or_else(|| self.root.clone());
        let fields = Fields::of(|fields| event.record(fields));
        // Only the engine knows how its container is made, and Visor has that on the span.
        let mode = fields.iter().filter(|field| field.key.as_str() == "sbx.mode");
        context.span().set_attributes(mode.cloned());
        context.span().add_event(event.metadata().name(), fields);
    }

    fn on_close(&self, id: Id, spans: Spans<'_>) {
        if let Some(context) = context_of(spans.span(&id)) {
            context.span().end();
        }
    }
}

struct Fields(Vec<KeyValue>);

impl Fields {
    fn of(record: impl FnOnce(&mut Self)) -> Vec<KeyValue> {
        let mut fields = Self(Vec::new());
        record(&mut fields);
        fields.0
    }

    fn push(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.push(KeyValue::new(format!("sbx.{field}"), value));
    }
}

impl Visit for Fields {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.push(field, value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.push(field, value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.push(field, format!("{value:?}"));
    }
}
