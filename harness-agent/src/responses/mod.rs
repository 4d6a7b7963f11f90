//! The adapter for OpenAI's Responses.

mod decode;
mod history;
mod request;

use serde_json::Value;

use self::decode::Output;
use crate::provider::{Adapter, Exchange, Outgoing, Protocol};

/// A provider that speaks OpenAI's Responses, at its base URL followed by `/responses`. It asks the
/// provider to store nothing, since the session's log is the truth.
///
/// ```
/// use harness_agent::{model::ModelRoute, responses::Responses};
///
/// # let key = "sk-example";
/// let openai = Responses::builder("https://api.openai.com/v1").api_key(key).build()?;
/// let route = ModelRoute::new("openai", "gpt-5.6", openai);
/// # Ok::<(), harness_agent::provider::InvalidProvider>(())
/// ```
pub type Responses = Adapter<ResponsesProtocol>;

/// The protocol of a [`Responses`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ResponsesProtocol;

impl Protocol for ResponsesProtocol {
    const NAME: &str = "responses";
    const OWN_FIELDS: &[&str] = &[
        "model",
        "instructions",
        "input",
        "tools",
        "stream",
        "store",
        "background",
        "conversation",
        "previous_response_id",
    ];
    const STALE_MARKS: &[&str] = &[
        "encrypted_content",
        "encrypted content",
        "item with id",
        "provided without its required",
    ];

    fn exchange(&self, outgoing: &Outgoing<'_>) -> Exchange {
        Exchange::new("responses", &request::body(outgoing), Output::default())
    }

    /// The servers of open models ignore the schema, or hold a model so that it can call no tool.
    fn takes_output_schema(&self, outgoing: &Outgoing<'_>, schema: &Value) -> bool {
        let name = request::bare_name(&outgoing.request.model);
        let is_known = ["gpt-4o", "gpt-4.1", "gpt-5", "gpt-6", "o1", "o3", "o4", "grok-4"]
            .iter()
            .any(|family| name.starts_with(family));
        let is_openai =
            ["api.openai.com", ".openai.azure.com"].map(|it| outgoing.host.ends_with(it));
        let is_old = name.starts_with("gpt-3") || name == "gpt-4" || name.starts_with("gpt-4-");
        schema["type"] == "object" && (is_known || (is_openai.contains(&true) && !is_old))
    }
}
