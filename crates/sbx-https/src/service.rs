//! The thread that serves every decrypted connection. It starts with the first.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use sbx_proxy::{Inspected, Inspector};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::shared::Shared;
use crate::{Authority, Secrets, connection, lock};

/// Reads the requests of one sandbox.
pub struct Service {
    shared: Arc<Shared>,
    state: Mutex<State>,
}

enum State {
    Idle,
    /// The thread ends when the sender is dropped.
    Running(Handle, oneshot::Sender<()>, JoinHandle<()>),
    Stopped,
}

impl Service {
    /// `trusted` holds the certificates that the host trusts, as PEM.
    pub fn new(authority: Arc<Authority>, trusted: Arc<[u8]>, secrets: Arc<Secrets>) -> Self {
        let shared = Shared::new(authority, trusted, secrets);
        Self { shared: Arc::new(shared), state: Mutex::new(State::Idle) }
    }
}

fn start() -> io::Result<State> {
    let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
    let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
    let thread = std::thread::Builder::new().name("sbx-https".into()).spawn(move || {
        let _ = runtime.block_on(stopped);
        // A secret's command may still be waiting for a password.
        runtime.shutdown_background();
    })?;
    Ok(State::Running(handle, stop, thread))
}

impl Inspector for Service {
    fn serve(&self, inspected: Inspected) -> io::Result<()> {
        let mut state = lock(&self.state);
        if let State::Idle = *state {
            *state = start()?;
        }
        let State::Running(runtime, ..) = &*state else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        runtime.spawn(connection::serve(Arc::clone(&self.shared), inspected));
        Ok(())
    }

    fn stop(&self) {
        let state = std::mem::replace(&mut *lock(&self.state), State::Stopped);
        if let State::Running(_, stop, thread) = state {
            drop(stop);
            let _ = thread.join();
        }
    }
}
