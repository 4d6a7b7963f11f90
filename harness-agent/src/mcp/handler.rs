//! What rmcp calls to answer a request, on either transport.

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, ConstString, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
        SubscriptionsListenRequestMethod,
    },
    service::{RequestContext, SubscriptionContext},
};
use tokio_util::sync::CancellationToken;

use super::{caller::Caller, changes::ToolWatch};

/// Answers one request.
#[derive(Clone)]
pub(super) struct Handler {
    caller: Caller,
    subscription: Option<ToolWatch>,
    /// Ends a subscription when the transport can tell that its client has left.
    hung_up: CancellationToken,
}

impl Handler {
    pub(super) async fn new(method: &str, caller: Caller, hung_up: CancellationToken) -> Self {
        // rmcp acknowledges a subscription before it calls `listen`. A watch that began only there
        // would miss a change in between.
        let subscription = match method {
            SubscriptionsListenRequestMethod::VALUE => Some(ToolWatch::start(caller.clone()).await),
            _ => None,
        };
        Self { caller, subscription, hung_up }
    }
}

pub(super) fn server_info(caller: &Caller) -> ServerConfig {
    let offers = ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
    ServerConfig::new(offers)
        .with_server_info(Implementation::new("harness", env!("CARGO_PKG_VERSION")))
        .with_instructions(caller.face.instructions())
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        server_info(&self.caller)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.caller.tools().await.map(ListToolsResult::with_all_items)
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.caller.call(params, context.ct).await.map(Into::into)
    }

    /// rmcp narrows it to what [`server_info`] offers.
    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let wants_tools = context.accepted().tools_list_changed == Some(true);
        let Some(mut watch) = self.subscription.clone().filter(|_| wants_tools) else {
            return Ok(());
        };
        let announce = async {
            while watch.changed().await.is_some()
                && context.sink().notify_tool_list_changed().await.is_ok()
            {}
        };
        tokio::select! {
            () = announce => {}
            () = context.cancelled() => {}
            () = self.hung_up.cancelled() => {}
        }
        Ok(())
    }
}
