//! The Model Context Protocol: one instance, as tools for a model.

mod catalog;
#[cfg(target_os = "linux")]
mod held;
mod input;
mod tools;

use std::sync::Arc;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, CustomRequest,
    CustomResult, ErrorCode, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use sbx_config::Setting;
use sbx_exec::{Error, ErrorKind};
use sbx_project::{Project, Purpose};
use serde_json::json;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tools::Tools;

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
        let call =
            json!({"name": request.name, "arguments": request.arguments.unwrap_or_default()});
        let tools = self.0.clone();
        let answer =
            tokio::task::spawn_blocking(move || tools.call(call, &|| context.ct.is_cancelled()));
        let answer =
            answer.await.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?;
        Ok(answer.map_or_else(CallToolResult::structured_error, CallToolResult::structured).into())
    }
}
