use serde::Deserialize;

/// The ways in which servers that speak Chat Completions differ. Start from a preset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dialect {
    /// Send `reasoning_content` back on every assistant message, even when empty. DeepSeek
    /// demands that; Groq and Mistral refuse it.
    pub send_reasoning: bool,
    /// Send a model its own reasoning back, under the name that its server used for it.
    pub echo_reasoning: bool,
    /// Send a call's `extra_content` and a message's `reasoning_details` back. Gemini and
    /// OpenRouter demand their own; strict servers refuse another's.
    pub send_opaque_fields: bool,
    /// The name of the output limit.
    pub token_limit_field: TokenLimitField,
    /// Ask for usage with `stream_options`.
    pub request_usage: bool,
    /// Which call ids the server takes. Any other is sent as a short hash of itself.
    pub call_ids: CallIds,
    /// Give an answer's first call a stand-in for Gemini's signature, if it has none. Gemini
    /// demands one, also on a call that Harness or another model made.
    pub sign_calls: bool,
    /// When a typed answer is asked for with `response_format`.
    pub output_schemas: OutputSchemas,
}

/// When a server can hold an answer to a JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputSchemas {
    /// It cannot.
    Never,
    /// Only in a request with no tools. Its grammar would leave the model no way to call one.
    WithoutTools,
    /// Also beside tools.
    Always,
}

/// What a server demands of a call's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallIds {
    /// Nothing.
    Any,
    /// At most 40 characters, as OpenAI does.
    Short,
    /// Exactly nine letters or digits, as Mistral does.
    NineCharacters,
}

impl CallIds {
    pub(super) fn rule(self) -> fn(&str) -> bool {
        match self {
            Self::Any => |_| true,
            Self::Short => |id| id.len() <= 40,
            Self::NineCharacters => {
                |id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            }
        }
    }
}

/// The two names of a request's output limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TokenLimitField {
    /// `max_tokens`
    MaxTokens,
    /// `max_completion_tokens`
    MaxCompletionTokens,
}

impl Dialect {
    /// For llama.cpp, vLLM, Ollama, OpenRouter and most others.
    pub const GENERIC: Self = Self {
        send_reasoning: false,
        echo_reasoning: true,
        send_opaque_fields: true,
        token_limit_field: TokenLimitField::MaxTokens,
        request_usage: true,
        call_ids: CallIds::Any,
        sign_calls: false,
        output_schemas: OutputSchemas::WithoutTools,
    };
    /// For DeepSeek and Kimi.
    pub const DEEPSEEK: Self = Self {
        send_reasoning: true,
        send_opaque_fields: false,
        output_schemas: OutputSchemas::Never,
        ..Self::GENERIC
    };
    /// For OpenAI and Groq.
    pub const OPENAI: Self = Self {
        echo_reasoning: false,
        output_schemas: OutputSchemas::Always,
        send_opaque_fields: false,
        token_limit_field: TokenLimitField::MaxCompletionTokens,
        call_ids: CallIds::Short,
        ..Self::GENERIC
    };
    /// For Gemini.
    pub const GEMINI: Self = Self { sign_calls: true, ..Self::GENERIC };
    /// For Mistral.
    pub const MISTRAL: Self = Self {
        echo_reasoning: false,
        send_opaque_fields: false,
        request_usage: false,
        call_ids: CallIds::NineCharacters,
        ..Self::GENERIC
    };

    /// The preset for a provider's own host name, or [`GENERIC`](Self::GENERIC).
    pub fn for_host(host: &str) -> Self {
        match host {
            "api.deepseek.com" | "api.moonshot.ai" | "api.moonshot.cn" | "api.kimi.com" => {
                Self::DEEPSEEK
            }
            "api.openai.com" => Self::OPENAI,
            // Few of its models take a schema, and none beside tools.
            "api.groq.com" => Self { output_schemas: OutputSchemas::Never, ..Self::OPENAI },
            "generativelanguage.googleapis.com" => Self::GEMINI,
            "api.mistral.ai" => Self::MISTRAL,
            _ if host.ends_with(".openai.azure.com") => Self::OPENAI,
            _ => Self::GENERIC,
        }
    }
}
