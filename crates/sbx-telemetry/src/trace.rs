//! The trace of one process.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use sbx_policy::Error;
use tracing_subscriber::layer::SubscriberExt;

use crate::bridge::{self, Bridge, EXIT_CODE};
use crate::queue::Queue;
use crate::settings::{Settings, variable};

/// The variables of W3C Trace Context, each with its header.
const CARRIERS: [(&str, &str); 2] = [("TRACEPARENT", "traceparent"), ("TRACESTATE", "tracestate")];

/// The trace of this process.
pub struct Trace {
    root: Context,
    queue: Queue,
}

impl Trace {
    /// If the variables ask for export, opens the root span `sbx COMMAND` and becomes the global
    /// `tracing` subscriber.
    pub fn start(command: &str) -> Result<Option<Self>, Error> {
        let Some(settings) = Settings::read()? else { return Ok(None) };
        let queue = Queue::new(settings);
        let scope = InstrumentationScope::builder("sbx").with_version(env!("CARGO_PKG_VERSION"));
        let tracer = SdkTracerProvider::builder()
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::AlwaysOn)))
            .with_span_processor(queue.clone())
            .build()
            .tracer_with_scope(scope.build());
        let headers: HashMap<_, _> = CARRIERS
            .into_iter()
            .filter_map(|(name, header)| Some((header.to_owned(), variable(name)?)))
            .collect();
        let caller = TraceContextPropagator::new().extract(&headers);
        let root = caller.with_span(tracer.start_with_context(format!("sbx {command}"), &caller));
        let bridge = Bridge { tracer, root: root.clone() };
        let _ =
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(bridge));
        Ok(Some(Self { root, queue }))
    }

    /// Gives spans, events and attributes the names that Visor's dashboards look for.
    pub fn use_visor_names(&self) {
        self.queue.use_visor_names();
    }

    /// The variables with which a command continues the trace from the current span.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let current = bridge::current().unwrap_or_else(|| self.root.clone());
        let mut headers = HashMap::<String, String>::new();
        TraceContextPropagator::new().inject_context(&current, &mut headers);
        let given = |(name, header)| Some((name, headers.remove(header)?));
        CARRIERS.into_iter().filter_map(given).filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Ends the root span and sends what is left, without waiting long for the collector.
    pub fn finish(&self, exit_code: i32) -> Result<(), Error> {
        self.root.span().set_attribute(KeyValue::new(EXIT_CODE, i64::from(exit_code)));
        self.root.span().end();
        self.queue.flush()
    }
}
