//! The open connections by their targets, so that those to a withdrawn host can be cut.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, Weak};

use sbx_policy::egress::{Egress, Target};

use crate::sync::lock;

#[derive(Default)]
pub(crate) struct Tunnels(Mutex<Vec<(Target, Weak<TcpStream>)>>);

impl Tunnels {
    pub(crate) fn add(&self, target: &Target, client: &Arc<TcpStream>) {
        let mut all = lock(&self.0);
        if all.len() == all.capacity() {
            all.retain(|(_, client)| client.strong_count() > 0);
        }
        all.push((target.clone(), Arc::downgrade(client)));
    }

    pub(crate) fn cut_denied(&self, egress: &Egress) {
        for (target, client) in lock(&self.0).iter() {
            if let Some(client) = client.upgrade().filter(|_| !egress.decide(target).is_allowed()) {
                let _ = client.shutdown(Shutdown::Both);
            }
        }
    }
}
