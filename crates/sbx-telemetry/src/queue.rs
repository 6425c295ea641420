//! The spans that have ended, and when they are sent.
//!
//! The SDK's batch processor would start its thread before init is forked, and its simple one would
//! make every span wait for the collector.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use opentelemetry::trace::Status;
use opentelemetry::{Context, Value};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};
use sbx_policy::Error;

use crate::bridge::EXIT_CODE;
use crate::export::Delivery;
use crate::settings::Settings;
use crate::visor;

/// How often a long-lived sbx sends the spans that have ended.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub(crate) struct Queue(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    settings: Settings,
    is_visor: bool,
    ended: Vec<SpanData>,
    last_sent: Instant,
    deliveries: Vec<Delivery>,
    /// The first of those that have ended.
    failure: Option<Error>,
}

impl Queue {
    pub(crate) fn new(settings: Settings) -> Self {
        let (is_visor, ended, deliveries, failure) = Default::default();
        let state =
            State { settings, is_visor, ended, last_sent: Instant::now(), deliveries, failure };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn use_visor_names(&self) {
        self.state().is_visor = true;
    }

    /// Sends what is left, and waits for every delivery within one timeout.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        let mut state = self.state();
        let deadline = Instant::now() + state.settings.timeout;
        state.send();
        state.deliveries.drain(..).try_for_each(|delivery| delivery.wait(deadline))?;
        state.failure.take().map_or(Ok(()), Err)
    }
}

impl State {
    fn send(&mut self) {
        let mut spans = std::mem::take(&mut self.ended);
        if spans.is_empty() {
            return;
        }
        if self.is_visor {
            spans.iter_mut().for_each(visor::rename);
        }
        self.last_sent = Instant::now();
        self.deliveries.retain(|delivery| {
            let Some(result) = delivery.take_result() else { return true };
            self.failure = self.failure.take().or(result.err());
            false
        });
        self.deliveries.push(Delivery::start(self.settings.clone(), spans));
    }
}

impl SpanProcessor for Queue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, mut span: SpanData) {
        let exit_code = span.attributes.iter().find(|field| field.key.as_str() == EXIT_CODE);
        // A command that has no exit code could not be started.
        if exit_code.map_or(span.name == "sbx.exec", |code| code.value != Value::I64(0)) {
            span.status = Status::error("");
        }
        let ends_command = exit_code.is_some();
        let mut state = self.state();
        state.ended.push(span);
        if ends_command && state.last_sent.elapsed() > INTERVAL {
            state.send();
        }
    }

    // `flush` does the work of these two, and gives an error with a remedy.
    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
