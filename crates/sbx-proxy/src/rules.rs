//! The rules as they stand: the policy's, and what the user has allowed or withdrawn since.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use sbx_policy::egress::{AllowRule, Egress, Target};

use crate::report::Denial;
use crate::sync::lock;

pub(crate) type Ask = Box<dyn Fn(&AllowRule) -> bool + Send + Sync>;

pub(crate) struct Rules {
    egress: Mutex<Arc<Egress>>,
    pub(crate) ask: OnceLock<Ask>,
    /// Locked during a question, so that there is one at a time.
    declined: Mutex<HashSet<AllowRule>>,
}

impl Rules {
    pub(crate) fn new(egress: Egress) -> Self {
        Self {
            egress: Mutex::new(Arc::new(egress)),
            ask: OnceLock::new(),
            declined: Mutex::default(),
        }
    }

    pub(crate) fn current(&self) -> Arc<Egress> {
        Arc::clone(&lock(&self.egress))
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Egress) -> T) -> T {
        change(Arc::make_mut(&mut lock(&self.egress)))
    }

    /// The rule that the user would be asked for.
    pub(crate) fn question(&self, target: &Target) -> Option<AllowRule> {
        self.ask.get().and_then(|_| self.current().rule_to_ask_for(target))
    }

    /// Decides on a connection, and waits for the user where that is for them to do.
    pub(crate) fn check(&self, target: &Target) -> Result<(), Denial> {
        let is_asked = self.question(target).is_some();
        if let Some(ask) = self.ask.get().filter(|_| is_asked) {
            let mut declined = lock(&self.declined);
            // An answer that was given meanwhile counts for this connection too.
            match self.question(target).filter(|rule| !declined.contains(rule)) {
                Some(rule) if ask(&rule) => self.change(|egress| _ = egress.allow_host(rule)),
                rule => declined.extend(rule),
            }
        }
        let decision = self.current().decide(target);
        if decision.is_allowed() {
            return Ok(());
        }
        Err(Denial::connect(target, &decision).known_to_user(is_asked))
    }
}
