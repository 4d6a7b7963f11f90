//! What is published about hosted models, from the data that the crate `genai-prices` embeds.

use url::Url;

/// How many tokens `model` can read, if `address` is a well-known provider's and this is one of its
/// models. It makes no request. Without the feature `known-models`, no model is known.
pub(super) async fn known_window(address: &Url, model: &str) -> Option<u64> {
    // The data is decoded at its first use, which a local server has no need of.
    let base_url = Some(address).filter(|url| url.scheme() == "https")?.to_string();
    let model = model.to_owned();
    tokio::task::spawn_blocking(move || window(&base_url, &model)).await.ok()?
}

#[cfg(feature = "known-models")]
fn window(base_url: &str, model: &str) -> Option<u64> {
    use genai_prices::{Calculator, PriceRequest, Usage};

    let (data, nothing) = (Calculator::bundled(), Usage::new());
    // Only a request for a price matches aliases and dated names.
    let find = |request: PriceRequest<'_>| {
        let found = data.calculate(&request).ok()?;
        let provider = data.providers().find(|it| it.id() == found.provider_id)?;
        Some(provider.models().find(|it| it.id() == found.model_id))
    };
    let request = || PriceRequest::new(model, &nothing);
    // A reseller, such as Azure, leaves most of its models to their makers' lists.
    find(request().with_provider_api_url(base_url))?.or_else(|| find(request())?)?.context_window()
}

#[cfg(not(feature = "known-models"))]
fn window(_: &str, _: &str) -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_model_is_known_only_at_an_address_that_serves_it() {
        let table = [
            ("https://api.anthropic.com/v1", "claude-haiku-4-5-20251001", Some(200_000)),
            ("https://api.openai.com/v1", "gpt-4o-mini", Some(128_000)),
            ("https://acme.openai.azure.com/openai/v1", "gpt-4o", Some(128_000)),
            (
                "https://generativelanguage.googleapis.com/v1beta",
                "gemini-2.5-flash",
                Some(1_048_576),
            ),
            ("https://api.openai.com/v1", "not-a-model", None),
            ("https://models.example/v1", "gpt-4o", None),
            ("http://localhost:11434/v1", "gpt-oss-20b", None),
        ];
        for (url, model, window) in table {
            let address = url.parse().unwrap();
            let window = window.filter(|_| cfg!(feature = "known-models"));
            assert_eq!(known_window(&address, model).await, window, "{model} at {url}");
        }
    }
}
