//! The adapter for Gemini's `generateContent`.

mod decode;
mod history;
mod names;
mod request;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use self::{decode::Parts, names::generation};
use crate::provider::{Adapter, Exchange, Outgoing, Protocol, schema::Form};

/// A model's name must not lead to another path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

/// A provider that speaks Gemini's protocol, at its base URL followed by
/// `/models/MODEL:streamGenerateContent?alt=sse`.
///
/// ```
/// use harness_agent::{gemini::Gemini, model::ModelRoute};
///
/// # let key = "example";
/// let gemini = Gemini::builder("https://generativelanguage.googleapis.com/v1beta");
/// let route = ModelRoute::new("gemini", "gemini-3-flash", gemini.api_key(key).build()?);
/// # Ok::<(), harness_agent::provider::InvalidProvider>(())
/// ```
pub type Gemini = Adapter<GeminiProtocol>;

/// The protocol of a [`Gemini`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GeminiProtocol;

impl Protocol for GeminiProtocol {
    const NAME: &str = "gemini";
    const KEY_HEADER: Option<&str> = Some("x-goog-api-key");
    const OWN_FIELDS: &[&str] = &["model", "systemInstruction", "contents", "tools", "stream"];
    const STALE_MARKS: &[&str] = &["thought signature", "thought_signature"];

    fn exchange(&self, outgoing: &Outgoing<'_>) -> Exchange {
        let model = outgoing.request.model.trim_start_matches("models/");
        let model = utf8_percent_encode(model, ESCAPED);
        let path = format!("models/{model}:streamGenerateContent?alt=sse");
        Exchange::new(path, &request::body(outgoing), Parts::default())
    }

    fn takes_output_schema(&self, Outgoing { request, .. }: &Outgoing<'_>, schema: &Value) -> bool {
        // It takes a recursive schema only if the fields on the way round are optional.
        let is_recursive = || Form::Bare.of(schema).to_string().contains(r#""$ref":"#);
        generation(&request.model).is_some_and(|it| it >= 3 || request.tools.is_empty())
            && !is_recursive()
    }
}
