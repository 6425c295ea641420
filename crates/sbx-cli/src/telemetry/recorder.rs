//! Collecting spans from `tracing`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use sbx_exec::Error;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};

use super::export::Delivery;
use super::message::{self, Fields, Moment, Span, Value};
use super::settings::{Parent, Settings};

/// How often a long-lived sbx sends the spans that have ended.
const INTERVAL: Duration = Duration::from_secs(5);

thread_local! {
    static ENTERED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Recorder {
    settings: Settings,
    trace: u128,
    parent: Option<Parent>,
    /// The span of the whole subcommand, and the parent of every span that has no other.
    root: Span,
    pub(super) is_visor: AtomicBool,
    state: Mutex<State>,
}

struct State {
    /// Each with its number of handles.
    open: BTreeMap<u64, (Span, usize)>,
    ended: Vec<Span>,
    root_events: Vec<Moment>,
    last_sent: Instant,
    deliveries: Vec<Delivery>,
}

fn random() -> u64 {
    RandomState::new().hash_one(std::process::id()).max(1)
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

fn begin(name: String, parent: Option<u64>) -> Span {
    let (fields, events) = Default::default();
    Span { id: random(), parent, name, start: now(), end: 0, fields, events }
}

impl Recorder {
    pub(super) fn new(settings: Settings, parent: Option<Parent>, command: &str) -> Self {
        let fresh = || u128::from(random()) << 64 | u128::from(random());
        Self {
            settings,
            trace: parent.as_ref().map_or_else(fresh, |parent| parent.trace),
            root: begin(format!("sbx {command}"), parent.as_ref().map(|parent| parent.span)),
            parent,
            is_visor: AtomicBool::new(false),
            state: Mutex::new(State {
                open: BTreeMap::new(),
                ended: Vec::new(),
                root_events: Vec::new(),
                last_sent: Instant::now(),
                deliveries: Vec::new(),
            }),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_sampled(&self) -> bool {
        self.parent.as_ref().is_none_or(|parent| parent.is_sampled)
    }

    fn current(&self) -> u64 {
        ENTERED.with_borrow(|entered| entered.last().copied()).unwrap_or(self.root.id)
    }

    pub(super) fn variables(&self) -> Vec<(&'static str, String)> {
        let flags = u8::from(self.is_sampled());
        let parent = format!("00-{:032x}-{:016x}-{flags:02x}", self.trace, self.current());
        let state = self.parent.as_ref().and_then(|parent| parent.state.clone());
        [("TRACEPARENT", parent)].into_iter().chain(state.map(|s| ("TRACESTATE", s))).collect()
    }

    fn send(&'static self, state: &mut State) {
        let spans = std::mem::take(&mut state.ended);
        if self.is_sampled() {
            let is_visor = self.is_visor.load(Ordering::Relaxed);
            let request = message::request(&self.settings.resource, self.trace, &spans, is_visor);
            state.last_sent = Instant::now();
            state.deliveries.retain(Delivery::is_pending);
            state.deliveries.push(Delivery::start(&self.settings, request));
        }
    }

    /// Ends the root span and sends what is left, within the settings' timeout.
    pub(super) fn finish(&'static self, code: i32) -> Result<(), Error> {
        let deadline = Instant::now() + self.settings.timeout;
        let fields = Fields([("exit_code", Value::Number(code.into()))].into());
        let mut state = self.state();
        let events = std::mem::take(&mut state.root_events);
        state.ended.push(Span { end: now(), fields, events, ..self.root.clone() });
        self.send(&mut state);
        let deliveries = std::mem::take(&mut state.deliveries);
        drop(state);
        deliveries.into_iter().try_for_each(|delivery| delivery.wait(deadline))
    }
}

pub(super) struct Subscriber(pub(super) &'static Recorder);

impl tracing::Subscriber for Subscriber {
    /// Only sbx's own spans and events, which are known to hold no secret.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.name().starts_with("sbx.")
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let parent = attributes.parent().map_or_else(|| self.0.current(), Id::into_u64);
        let mut span = begin(attributes.metadata().name().into(), Some(parent));
        attributes.record(&mut span.fields);
        let id = span.id;
        self.0.state().open.insert(id, (span, 1));
        Id::from_u64(id)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        if let Some((span, _)) = self.0.state().open.get_mut(&id.into_u64()) {
            values.record(&mut span.fields);
        }
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event<'_>) {
        let (name, mut fields) = (event.metadata().name(), Fields::default());
        event.record(&mut fields);
        let State { open, root_events, .. } = &mut *self.0.state();
        let events =
            open.get_mut(&self.0.current()).map_or(root_events, |(span, _)| &mut span.events);
        events.push(Moment { name, time: now(), fields });
    }

    fn enter(&self, id: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(id.into_u64()));
    }

    fn exit(&self, id: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.retain(|own| *own != id.into_u64()));
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.0.state().open.entry(id.into_u64()).and_modify(|(_, handles)| *handles += 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut state = self.0.state();
        let Some((span, handles)) = state.open.remove(&id.into_u64()) else { return false };
        if handles > 1 {
            state.open.insert(span.id, (span, handles - 1));
            return false;
        }
        let ends_command = span.fields.0.contains_key("exit_code");
        state.ended.push(Span { end: now(), ..span });
        if ends_command && state.last_sent.elapsed() > INTERVAL {
            self.0.send(&mut state);
        }
        true
    }
}

impl Visit for Fields {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name(), Value::Number(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), Value::Text(value.into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
