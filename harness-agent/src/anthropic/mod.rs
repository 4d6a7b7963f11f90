//! The adapter for Anthropic's Messages.

mod decode;
mod history;
mod models;
mod prefix;
mod request;

use serde_json::Value;

use self::{decode::Blocks, history::History, models::Claude};
use crate::provider::{Adapter, Exchange, Outgoing, Protocol, schema::Closed};

/// Anthropic refuses to compile a schema with more than these.
const MAX_OPTIONAL_FIELDS: usize = 24;
const MAX_UNIONS: usize = 16;

/// A provider that speaks Anthropic's Messages, at its base URL followed by `/messages`.
///
/// ```
/// use harness_agent::{anthropic::Anthropic, model::ModelRoute};
///
/// # let key = "sk-ant-example";
/// let anthropic = Anthropic::builder("https://api.anthropic.com/v1").api_key(key).build()?;
/// let route = ModelRoute::new("anthropic", "claude-sonnet-5", anthropic);
/// # Ok::<(), harness_agent::provider::InvalidProvider>(())
/// ```
pub type Anthropic = Adapter<AnthropicProtocol>;

/// The protocol of an [`Anthropic`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AnthropicProtocol;

impl Protocol for AnthropicProtocol {
    const NAME: &str = "anthropic";
    const KEY_HEADER: Option<&str> = Some("x-api-key");
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];
    const OWN_FIELDS: &[&str] = &["model", "system", "messages", "tools", "stream"];
    const STALE_MARKS: &[&str] = &[
        "bound to a different conversation",
        "thinking block",
        "`thinking` block",
        "redacted_thinking",
        "srvtoolu_",
        "mcptoolu_",
    ];
    const PAUSES: bool = true;

    fn exchange(&self, outgoing: &Outgoing<'_>) -> Exchange {
        let history = History::of(outgoing);
        let decoder = Blocks::after(history.prefix.hash());
        Exchange::new("messages", &request::body(outgoing, history), decoder)
    }

    fn takes_output_schema(&self, outgoing: &Outgoing<'_>, schema: &Value) -> bool {
        Claude::named(&outgoing.request.model).is_some_and(Claude::takes_schemas)
            && Closed::of(schema)
                .is_some_and(|it| it.optional <= MAX_OPTIONAL_FIELDS && it.unions <= MAX_UNIONS)
    }
}
