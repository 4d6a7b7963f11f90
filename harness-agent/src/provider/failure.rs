//! The errors that a provider reports, and those that are found in what it sends.

use std::{
    error::Error,
    fmt::Display,
    time::{Duration, SystemTime},
};

use http::HeaderMap;
use serde_json::Value;

use super::endpoint::Options;
use crate::{
    json::parse_foreign,
    model::{ModelError, ModelErrorKind},
};

/// In lower case. Each is looked for in an error's code, type and message. An overflow in other
/// words is still found by trying a shorter request, which costs more.
pub(super) const OVERFLOW_MARKS: [&str; 15] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "context window",
    "exceed context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "range of input length",
    "reduce the length of the messages",
    "than the context length",
    "than the model's context length",
];

/// Gemini and xAI refuse a key with a 400, which would pass for a fault in the user's input.
const BAD_KEY_MARKS: [&str; 3] = ["api_key_invalid", "api key not valid", "incorrect api key"];
/// Anthropic says some of these with a 400 too.
const NO_CREDIT_MARKS: [&str; 5] = [
    "insufficient_quota",
    "billing_error",
    "spend_limit_reached",
    "credit balance is too low",
    "specified api usage limits",
];

/// An error inside a 200 response may have no number. Then a part of its code or type stands for one.
const STATUS_OF_LABEL: [(&str, u16); 12] = [
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("rate_limit", 429),
    ("timeout_error", 408),
    ("not_found", 404),
    ("request_too_large", 413),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
    ("invalid_encrypted_content", 400),
    ("image", 400),
    ("_policy", 400),
];

const MAX_MESSAGE_BYTES: usize = 1000;

/// Why one exchange failed.
pub(super) struct Failure {
    pub(super) error: ModelError,
    /// The provider refuses the items that it was given back, and may take the request without them.
    pub(super) is_over_items: bool,
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self { error, is_over_items: false }
    }
}

/// An error body, whichever of its usual shapes it has.
struct Report {
    message: String,
    /// Its codes, type and reasons, in lower case.
    labels: String,
    status: Option<u16>,
    /// Gemini gives this in place of a header.
    wait: Option<Duration>,
}

impl Report {
    fn read(body: &str) -> Self {
        // A proxy's web page says nothing that the status does not.
        let is_page = |text: &&str| {
            text.strip_prefix('<')
                .is_some_and(|tag| !tag.starts_with(|it: char| it.is_ascii_digit()))
        };
        let plain = || Value::from(Some(body.trim()).filter(|it| !is_page(it)).unwrap_or_default());
        let json = parse_foreign(body).unwrap_or_else(|_| plain());
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let field =
            |name: &str| error.get(name).or(json.get(name)).filter(|v| !v.is_null()).map(text);

        let (code, kind) = (field("code").unwrap_or_default(), field("type").unwrap_or_default());
        let mut message = field("message").unwrap_or_else(|| text(error));
        // OpenRouter keeps the words of the provider behind it here.
        message.extend(error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}")));
        let details = error["details"].as_array().into_iter().flatten();
        let mut labels = vec![&*code, &*kind];
        let codes = [&error["error_code"], &error["details"]["error_code"]];
        let reasons = details.clone().map(|it| &it["reason"]);
        labels.extend(reasons.chain(codes).filter_map(Value::as_str));
        let mut delays = details.filter_map(|it| it["retryDelay"].as_str()?.strip_suffix('s'));
        Self {
            message,
            wait: delays.find_map(parse_retry_after),
            labels: labels.join(" ").to_lowercase(),
            status: code.parse().ok().filter(|status| (400..600).contains(status)),
        }
    }
}

/// Whether `body` is an object with an `error`, or an array that begins with one.
pub(super) fn holds_error(body: &str) -> bool {
    parse_foreign::<Value>(body).is_ok_and(|body| !body.get(0).unwrap_or(&body)["error"].is_null())
}

/// `status` is absent for an error inside a 200 response, whose own numeric code then stands in.
pub(super) fn classify(
    status: Option<u16>,
    retry_after: Option<Duration>,
    body: &str,
    options: &Options,
) -> Failure {
    use ModelErrorKind::*;

    let report = Report::read(body);
    let all_text = format!("{} {}", report.labels, report.message.to_lowercase());
    let says = |marks: &[&str]| marks.iter().any(|mark| all_text.contains(mark));
    let no_credit = says(&NO_CREDIT_MARKS);
    let (status, retry_after) = (status.or(report.status), retry_after.or(report.wait));
    let labelled = STATUS_OF_LABEL.iter().find(|(label, _)| report.labels.contains(label));
    let (kind, what) = match status.or(labelled.map(|(_, status)| *status)) {
        _ if no_credit => (RateLimit, "the provider is limiting this account"),
        Some(401 | 403) => (Auth, "the provider refused the API key"),
        Some(400) if says(&BAD_KEY_MARKS) => (Auth, "the provider refused the API key"),
        // This one request is over OpenAI's allowance for a whole minute, so no wait can help.
        Some(429) if all_text.contains("tokens must be reduced") => {
            (ContextOverflow, "the request is over the account's allowance of tokens")
        }
        Some(402 | 429) => (RateLimit, "the provider is limiting this account"),
        _ if options.overflow_marks.iter().any(|mark| all_text.contains(mark)) => {
            (ContextOverflow, "the request does not fit the model's context")
        }
        Some(408) => (Timeout, "the provider timed out"),
        Some(300..400) => (BadRequest, "the provider redirects; correct the base URL"),
        Some(400..500) => (BadRequest, "the provider refused the request"),
        _ => (Unavailable, "the provider failed"),
    };

    let mut message = what.to_owned();
    message.extend(status.map(|status| format!(" (HTTP {status})")));
    if !report.message.is_empty() {
        message = format!("{message}: {}", report.message);
    }
    let mut error = ModelError::new(kind, message);
    if no_credit || (status == Some(402) && retry_after.is_none()) {
        error = error.with_retryable(false);
    }
    if let Some(wait) = retry_after.filter(|_| error.is_retryable()) {
        error = error.with_retry_after(wait);
    }
    Failure { error, is_over_items: kind == BadRequest && says(options.stale_marks) }
}

/// The wait that a response's head asks for. OpenAI and Azure give a finer one beside the standard.
pub(super) fn wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let millis = header("retry-after-ms").and_then(|value| value.trim().parse::<f64>().ok());
    let fine = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok());
    fine.or_else(|| parse_retry_after(header("retry-after")?))
}

/// A `Retry-After` value: seconds, or a date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    let seconds = value.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
    seconds.or_else(|| {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

pub(super) fn malformed(why: impl Display) -> ModelError {
    let message = format!("the provider did not send a valid answer: {why}");
    ModelError::new(ModelErrorKind::Malformed, message)
}

pub(super) fn too_large(what: &str, limit: usize) -> ModelError {
    let message = format!("the provider sent {what} over {limit} bytes (`provider_event_bytes`)");
    ModelError::new(ModelErrorKind::Malformed, message)
}

pub(super) fn truncated(how: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Truncated, format!("{how} before the answer was complete"))
}

pub(super) fn silent(limit: Duration) -> ModelError {
    let message = format!("the provider sent nothing for {limit:?} (`idle_timeout_seconds`)");
    ModelError::new(ModelErrorKind::Timeout, message)
}

pub(super) fn stalled(limit: Duration) -> ModelError {
    let message =
        format!("the provider sent only keep-alives for {limit:?} (`output_timeout_seconds`)");
    ModelError::new(ModelErrorKind::Timeout, message)
}

/// The innermost cause, since the outer ones only say that a request failed.
pub(super) fn root_cause(mut error: &dyn Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

pub(super) fn shorten(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push('…');
    }
    message
}
