//! The adapter for Chat Completions, as DeepSeek, OpenAI and compatible servers speak it.

mod assemble;
mod dialect;
mod finish;
mod request;
mod wire;

use serde_json::Value;

use self::assemble::Assembler;
pub use self::dialect::{CallIds, Dialect, OutputSchemas, TokenLimitField};
pub use crate::provider::InvalidProvider;
use crate::provider::{Adapter, AdapterBuilder, Exchange, Outgoing, Protocol};

/// A provider that speaks Chat Completions, at its base URL followed by `/chat/completions`.
///
/// ```
/// use harness_agent::{model::ModelRoute, openai::ChatCompletions};
///
/// # let key = "sk-example";
/// let deepseek = ChatCompletions::builder("https://api.deepseek.com").api_key(key).build()?;
/// let route = ModelRoute::new("deepseek", "deepseek-flash", deepseek);
/// # Ok::<(), harness_agent::openai::InvalidProvider>(())
/// ```
pub type ChatCompletions = Adapter<ChatProtocol>;

/// The settings of a [`ChatCompletions`].
pub type ChatCompletionsBuilder = AdapterBuilder<ChatProtocol>;

/// The protocol of a [`ChatCompletions`].
#[derive(Clone, Debug, Default)]
pub struct ChatProtocol {
    dialect: Option<Dialect>,
}

impl ChatCompletionsBuilder {
    /// Overrides the dialect, which is otherwise [chosen by host](Dialect::for_host).
    pub fn dialect(self, dialect: Dialect) -> Self {
        self.protocol(ChatProtocol { dialect: Some(dialect) })
    }
}

impl ChatProtocol {
    fn dialect(&self, outgoing: &Outgoing<'_>) -> Dialect {
        self.dialect.unwrap_or_else(|| Dialect::for_host(outgoing.host))
    }
}

impl Protocol for ChatProtocol {
    const NAME: &str = "chat";
    const OWN_FIELDS: &[&str] = &["model", "messages", "tools", "stream", "n"];
    // A router passes on the words of the provider behind it.
    const STALE_MARKS: &[&str] = &[
        "bound to a different conversation",
        "thinking block",
        "`thinking` block",
        "encrypted content",
        "encrypted_content",
        "thought signature",
        "thought_signature",
    ];

    fn exchange(&self, outgoing: &Outgoing<'_>) -> Exchange {
        let body = request::body(outgoing, &self.dialect(outgoing));
        Exchange::new("chat/completions", &body, Assembler::default())
    }

    fn takes_output_schema(&self, outgoing: &Outgoing<'_>, schema: &Value) -> bool {
        schema["type"] == "object"
            && match self.dialect(outgoing).output_schemas {
                OutputSchemas::Never => false,
                OutputSchemas::WithoutTools => outgoing.request.tools.is_empty(),
                OutputSchemas::Always => true,
            }
    }
}
