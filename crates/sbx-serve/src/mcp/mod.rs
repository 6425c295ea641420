//! The Model Context Protocol: one instance, as tools for a model.

mod catalog;
mod files;
#[cfg(target_os = "linux")]
mod held;
mod input;
mod jobs;
mod reply;
mod runner;
mod search;
mod tools;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, CustomRequest,
    CustomResult, ErrorCode, Implementation, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use sbx_config::Setting;
use sbx_exec::{Error, ErrorKind};
use sbx_project::{Project, Purpose};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tools::Tools;

/// How often a client that asks for it hears that a call is still running.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// The settings to open the project with, as [`sbx_project::Options::defaults`].
pub fn defaults() -> Vec<Setting> {
    // Of each stream: about 8,000 tokens.
    vec![Setting::MaxOutput(32 << 10)]
}

/// Starts the project's sandbox, and serves it on standard input and output until the client leaves.
pub fn serve(project: &Project) -> Result<(), Error> {
    let prepared = project.prepare(Purpose::Run)?;
    let instance = prepared.sandbox().start()?;
    let tools = Tools::new(project.context(), prepared.sandbox(), instance.clone())?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(failed)?;
    let served = runtime.block_on(session(Server(Arc::new(tools))));
    // A read of standard input cannot be interrupted, so nothing is waited for.
    runtime.shutdown_background();
    instance.stop()?;
    served
}

fn failed(cause: impl std::fmt::Display) -> Error {
    let hint = "start `sbx mcp` from an MCP client, on standard input and output";
    Error::new(ErrorKind::Setup, format!("cannot serve MCP: {cause}"), hint)
}

/// Standard input, with each request that cannot be read replaced.
fn requests() -> Result<DuplexStream, Error> {
    let (mut near, far) = tokio::io::duplex(64 << 10);
    let runtime = tokio::runtime::Handle::current();
    let relay = move || {
        while let Ok(Some(line)) = input::next_line(std::io::stdin().lock())
            && runtime.block_on(near.write_all(&line)).is_ok()
        {}
    };
    std::thread::Builder::new().spawn(relay).map(|_| far).map_err(failed)
}

async fn session(server: Server) -> Result<(), Error> {
    match server.serve((requests()?, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(cause) => Err(failed(cause)),
    }
}

struct Server(Arc<Tools>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sbx", env!("CARGO_PKG_VERSION")))
            .with_instructions(catalog::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = ListToolsResult::with_all_items(self.0.list());
        Ok(tools.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let reason = request.params.as_ref().and_then(|params| params["reason"].as_str());
        Err(match reason.filter(|_| request.method == input::REFUSED) {
            Some(reason) => ErrorData::invalid_request(reason.to_owned(), None),
            None => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None),
        })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.0.list().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params(
                format!("there is no tool named {:?}", request.name),
                None,
            ));
        }
        let (tools, cancellation) = (self.0.clone(), context.ct.clone());
        let mut reply = tokio::task::spawn_blocking(move || {
            let arguments = request.arguments.unwrap_or_default();
            tools.call(&request.name, arguments, &|| cancellation.is_cancelled())
        });
        let began = Instant::now();
        loop {
            if let Ok(reply) = tokio::time::timeout(PROGRESS_INTERVAL, &mut reply).await {
                let reply = reply.map_err(|it| ErrorData::internal_error(it.to_string(), None))?;
                return Ok(CallToolResult::from(reply).into());
            }
            if let Some(token) = context.meta.get_progress_token() {
                let seconds = began.elapsed().as_secs();
                let progress = ProgressNotificationParam::new(token, seconds as f64);
                let progress = progress.with_message(format!("running for {seconds} s"));
                let _ = context.peer.notify_progress(progress).await;
            }
        }
    }
}
