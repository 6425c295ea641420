//! The server's life: a thread for each request, until the client goes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::getppid;
use sbx_exec::{Error, ErrorKind};
use serde_json::Value;

use super::call::Call;
use super::client::Client;
use super::fault::{Code, Fault};
use super::message::{self, Message, Request};
use super::methods::{self, Cancel};
use super::sandboxes::Sandboxes;
use super::sync::in_thread;
use crate::lock::lock;

const MAX_CALLS: usize = 4096;
/// How soon the caller's death is noticed where another process has inherited its pipe.
const PARENT_CHECK: Duration = Duration::from_millis(250);

struct Server {
    sandboxes: Sandboxes,
    /// By the JSON of their ids.
    calls: Mutex<HashMap<String, Arc<Call>>>,
}

/// Serves standard input and output until they close or the parent dies, and ends every sandbox.
pub fn serve() -> Result<(), Error> {
    let failed = |cause: io::Error| {
        let hint = "start `sbx serve` with pipes as its standard input and output";
        Error::new(ErrorKind::Setup, format!("cannot serve: {cause}"), hint)
    };
    let parent = getppid();
    // Each sandbox takes about ten descriptors.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most);
    }
    let input = File::from(io::stdin().as_fd().try_clone_to_owned().map_err(failed)?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(failed)?);
    let sandboxes = Sandboxes::new(Client::new(output));
    let server = Arc::new(Server { sandboxes, calls: Mutex::default() });

    let (reader, (done, ended)) = (server.clone(), mpsc::channel());
    let read = move || done.send(reader.read(BufReader::with_capacity(1 << 20, input)));
    std::thread::Builder::new().name("sbx".into()).spawn(read).map_err(failed)?;
    let served = loop {
        match ended.recv_timeout(PARENT_CHECK) {
            Err(RecvTimeoutError::Timeout) if getppid() == parent => {}
            ended => break ended.unwrap_or(Ok(())),
        }
    };
    server.sandboxes.close_all();
    served.map_err(failed)
}

impl Server {
    fn read(self: Arc<Self>, mut input: BufReader<File>) -> io::Result<()> {
        let client = &self.sandboxes.client;
        while let Some(message) = message::next(&mut input)? {
            let refusal = match message {
                Message::Request(Request { id: None, method, params, .. })
                    if method == "cancel" =>
                {
                    let cancel = methods::parse(params.as_deref()).ok();
                    let id = cancel.map(|Cancel { id }| id.to_string()).unwrap_or_default();
                    lock(&self.calls).get(&id).inspect(|call| call.cancel());
                    continue;
                }
                Message::Request(request) => {
                    let id = request.id.clone();
                    let Err(fault) = self.begin(request) else { continue };
                    id.map(|id| (id, fault))
                }
                Message::Response { id, result } => {
                    client.take_answer(&id, &result);
                    continue;
                }
                Message::Unreadable(id, fault) => Some((id, fault)),
            };
            refusal.into_iter().for_each(|(id, fault)| client.refuse(&id, &fault));
        }
        Ok(())
    }

    /// The call is noted before the next line is read, which may cancel it.
    fn begin(
        self: &Arc<Self>,
        Request { id, method, params, attachment }: Request,
    ) -> Result<(), Fault> {
        let (method, call) = (methods::find(&method)?, Arc::new(Call::new(attachment)));
        // Each running call has the server, and so have the main thread and this one.
        if Arc::strong_count(self) > MAX_CALLS + 1 && !method.ends_calls() {
            let hint = "wait for some to end";
            return Err(Fault::over_limit("the number of calls at once", MAX_CALLS, hint));
        }
        let key = id.as_ref().map(Value::to_string);
        if let Some(key) = &key {
            let mut calls = lock(&self.calls);
            if calls.contains_key(key) {
                return Err(Fault::protocol(Code::InvalidRequest, "a running call has this id"));
            }
            calls.insert(key.clone(), call.clone());
        }
        let server = self.clone();
        let started = in_thread(move || {
            let result = (method.perform)(params, &server.sandboxes, &call);
            if let Some(id) = id {
                lock(&server.calls).remove(&id.to_string());
                let client = &server.sandboxes.client;
                match result {
                    Ok(result) => client.respond(&id, &result, lock(&call.attached).take()),
                    Err(fault) => client.refuse(&id, &fault),
                }
            }
        });
        started.inspect_err(|_| _ = key.map(|key| lock(&self.calls).remove(&key)))
    }
}
