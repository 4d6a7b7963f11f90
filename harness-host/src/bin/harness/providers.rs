//! Which models there are, from the file, the flags and the environment.

use std::{collections::HashSet, num::NonZeroU64, sync::Arc};

use harness_agent::{
    Offline,
    anthropic::Anthropic,
    gemini::Gemini,
    model::{Model, ModelRoute, RouteId},
    openai::{ChatCompletions, Dialect},
    provider::{AdapterBuilder, Protocol},
    responses::Responses,
};

use crate::{
    Result,
    args::HostArgs,
    config::{DialectName, Limits, ProtocolName, Provider, WebUrl, required_secret, secret, set},
    terminal::note,
};

pub(crate) const DEEPSEEK_KEY: &str = "DEEPSEEK_API_KEY";

/// The providers that `--model PROVIDER/NAME` needs no file for, each with the variable of its key.
const MAKERS: [(&str, ProtocolName, &str, &str); 3] = [
    ("anthropic", ProtocolName::Anthropic, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    ("openai", ProtocolName::Responses, "https://api.openai.com/v1", "OPENAI_API_KEY"),
    (
        "gemini",
        ProtocolName::Gemini,
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
    ),
];

/// Every route, the default first.
pub(crate) fn routes(
    mut providers: Vec<Provider>,
    args: &HostArgs,
    limits: &Limits,
) -> Result<Vec<ModelRoute>> {
    let mut names = HashSet::new();
    if let Some(Provider { name, .. }) = providers.iter().find(|each| !names.insert(&each.name)) {
        return Err(format!("provider `{name}`: another [[provider]] has the same name").into());
    }
    if asks_for_offline(&providers, args) {
        return Ok(vec![Offline::route()]);
    }
    if providers.is_empty() {
        match implied_provider(args)? {
            Some(provider) => providers.push(provider),
            None => return Ok(vec![Offline::route()]),
        }
    }
    apply_flags(&mut providers, args)?;

    let mut routes = Vec::new();
    for provider in &providers {
        let adapter = adapter(provider, limits);
        let adapter = adapter.map_err(|error| format!("provider `{}`: {error}", provider.name))?;
        for model in &provider.models {
            let route = ModelRoute::new(&provider.name, model, adapter.clone());
            let route =
                provider.context_window.into_iter().fold(route, ModelRoute::with_context_window);
            let route = if provider.text_only { route.text_only() } else { route };
            let limit = provider.output_limit.map(NonZeroU64::get);
            routes.push(limit.into_iter().fold(route, ModelRoute::with_output_limit));
        }
    }
    routes.iter().map(|route| with_fallback(route, &providers, &routes)).collect()
}

/// A misspelt name would show only in an outage, so it stops the start.
fn with_fallback(
    route: &ModelRoute,
    providers: &[Provider],
    routes: &[ModelRoute],
) -> Result<ModelRoute> {
    let provider = route.id().provider();
    let names = providers.iter().filter(|it| it.name == provider).flat_map(|it| &it.fallback);
    let found = names.map(|name| {
        find(name, routes)
            .map_err(|fault| format!("provider `{provider}`: fallback `{name}`: {fault}").into())
    });
    Ok(route.clone().with_fallback(found.collect::<Result<Vec<_>>>()?))
}

/// The route that `PROVIDER/NAME` stands for, or a `NAME` that only one provider has.
pub(crate) fn find(name: &str, routes: &[ModelRoute]) -> Result<RouteId> {
    let all = || routes.iter().map(ModelRoute::id);
    let qualified = all().find(|route| route.to_string() == name);
    let bare: Vec<_> = all().filter(|route| route.model() == name).collect();
    let (fault, choices) = match (qualified, &*bare) {
        (Some(route), _) | (None, &[route]) => return Ok(route.clone()),
        (None, []) => ("no provider lists that model", all().collect()),
        (None, _) => ("several providers have that model", bare),
    };
    let choices: Vec<_> = choices.iter().map(|route| format!("`{route}`")).collect();
    Err(format!("{fault}; use one of {}", choices.join(", ")).into())
}

pub(crate) fn asks_for_offline(providers: &[Provider], args: &HostArgs) -> bool {
    args.base_url.is_none()
        && args.model.as_ref().is_some_and(|name| {
            matches!(&**name, "offline" | "offline/offline")
                && !providers.iter().any(|provider| provider.models.contains(name))
        })
}

/// The provider that `--model` names by its maker. With a server of the user's own there is none,
/// since a gateway's models have such names too.
pub(crate) fn maker(providers: &[Provider], args: &HostArgs) -> Option<Provider> {
    let has_server = args.base_url.is_some() || !providers.is_empty();
    let (prefix, _) = args.model.as_ref().filter(|_| !has_server)?.split_once('/')?;
    let (name, protocol, base_url, key) = MAKERS.into_iter().find(|(name, ..)| *name == prefix)?;
    Some(Provider {
        name: name.to_owned(),
        protocol,
        base_url: base_url.to_owned(),
        api_key_env: Some(args.api_key_env.clone().unwrap_or(key.to_owned())),
        ..Provider::default()
    })
}

/// DeepSeek's key goes to no other server unasked, and no other key goes to DeepSeek.
fn implied_provider(args: &HostArgs) -> Result<Option<Provider>> {
    if args.base_url.is_some() {
        return Ok(Some(Provider { name: "default".to_owned(), ..Provider::default() }));
    }
    if let Some(provider) = maker(&[], args) {
        if let Some(key) = provider.api_key_env.as_ref().filter(|key| secret(key).is_none()) {
            let name = &provider.name;
            return Err(format!("--model {name}/NAME needs a key in {key}, or --base-url").into());
        }
        return Ok(Some(provider));
    }
    if args.protocol.is_some_and(|protocol| protocol != ProtocolName::Chat) {
        return Err("--protocol needs --base-url, to say which server speaks it".into());
    }
    if args.api_key_env.as_ref().is_some_and(|variable| variable != DEEPSEEK_KEY) {
        return Err("--api-key-env needs --base-url, to say whose key it is".into());
    }
    if secret(DEEPSEEK_KEY).is_none() {
        let wants_one = args.api_key_env.is_some() || args.model.is_some();
        let refusal = "there is no provider to use: pass --base-url, set DEEPSEEK_API_KEY, or name \
            the model as anthropic/NAME, openai/NAME or gemini/NAME";
        return if wants_one { Err(refusal.into()) } else { Ok(None) };
    }
    Ok(Some(Provider {
        name: "deepseek".to_owned(),
        base_url: "https://api.deepseek.com".to_owned(),
        models: vec!["deepseek-flash".to_owned()],
        api_key_env: Some(DEEPSEEK_KEY.to_owned()),
        context_window: Some(1_000_000),
        ..Provider::default()
    }))
}

/// `--model` moves its provider and itself to the front; the other flags change that provider.
fn apply_flags(providers: &mut [Provider], args: &HostArgs) -> Result {
    if let Some(name) = &args.model {
        let listed = providers.iter().position(|provider| provider.models.contains(name));
        let qualified = name.split_once('/').and_then(|(prefix, model)| {
            let at = providers.iter().position(|provider| provider.name == prefix)?;
            Some((at, model))
        });
        let (at, model) = listed.map(|at| (at, &**name)).or(qualified).unwrap_or((0, name));
        if model.is_empty() {
            return Err(format!("--model {name} needs a model's name after the `/`").into());
        }
        providers[..=at].rotate_right(1);
        providers[0].models.retain(|other| other != model);
        providers[0].models.insert(0, model.to_owned());
    }
    let provider = &mut providers[0];
    if let Some(base_url) = &args.base_url {
        let url = WebUrl::parse(base_url).map_err(|fault| format!("--base-url: {fault}"))?;
        if !WebUrl::parse(&provider.base_url).is_ok_and(|own| own.origin() == url.origin()) {
            withhold_credentials(provider, args);
        }
        provider.base_url.clone_from(base_url);
    }
    set(&mut provider.protocol, args.protocol);
    set(&mut provider.context_window, args.context_window);
    set(&mut provider.api_key_env, args.api_key_env.clone());
    Ok(())
}

/// The file's key and headers were meant for the file's server.
fn withhold_credentials(provider: &mut Provider, args: &HostArgs) {
    let had_key = provider.api_key_env.take().is_some() && args.api_key_env.is_none();
    let had_headers = !std::mem::take(&mut provider.headers).is_empty();
    if had_key || had_headers {
        note(format_args!(
            "· --base-url is another server, so it does not get the key or headers of provider \
             `{}`; --api-key-env gives it a key",
            provider.name
        ));
    }
}

fn adapter(provider: &Provider, limits: &Limits) -> Result<Arc<dyn Model>> {
    if provider.models.is_empty() {
        return Err("it has no model; pass --model, or list one in `models`".into());
    }
    let url = WebUrl::parse(&provider.base_url).map_err(|fault| format!("base URL: {fault}"))?;
    let Provider { base_url, dialect, send_reasoning, token_limit_field, .. } = provider;
    match provider.protocol {
        ProtocolName::Chat => {
            let adapter = ChatCompletions::builder(base_url);
            build(adapter.dialect(dialect_of(provider, &url)), provider, limits)
        }
        _ if dialect.is_some() || send_reasoning.is_some() || token_limit_field.is_some() => {
            Err("only the protocol `chat` has `dialect`, `send_reasoning` and `token_limit_field`"
                .into())
        }
        ProtocolName::Anthropic => build(Anthropic::builder(base_url), provider, limits),
        ProtocolName::Responses => build(Responses::builder(base_url), provider, limits),
        ProtocolName::Gemini => build(Gemini::builder(base_url), provider, limits),
    }
}

fn dialect_of(provider: &Provider, url: &WebUrl) -> Dialect {
    let mut dialect = match provider.dialect {
        None => Dialect::for_host(url.0.host_str().unwrap_or_default()),
        Some(DialectName::Generic) => Dialect::GENERIC,
        Some(DialectName::DeepSeek) => Dialect::DEEPSEEK,
        Some(DialectName::OpenAi) => Dialect::OPENAI,
        Some(DialectName::Gemini) => Dialect::GEMINI,
        Some(DialectName::Mistral) => Dialect::MISTRAL,
    };
    set(&mut dialect.send_reasoning, provider.send_reasoning);
    set(&mut dialect.echo_reasoning, provider.send_reasoning);
    set(&mut dialect.token_limit_field, provider.token_limit_field);
    dialect
}

fn build<P: Protocol>(
    mut adapter: AdapterBuilder<P>,
    provider: &Provider,
    limits: &Limits,
) -> Result<Arc<dyn Model>> {
    if let Some(variable) = &provider.api_key_env {
        adapter = adapter.api_key(required_secret("api_key_env", variable)?);
    }
    if let Some(timeout) = provider.idle_timeout_seconds {
        adapter = adapter.idle_timeout(timeout.into());
    }
    if let Some(timeout) = provider.output_timeout_seconds {
        adapter = adapter.output_timeout(timeout.into());
    }
    if let Some(bytes) = limits.provider_event_bytes {
        adapter = adapter.max_event_bytes(bytes.get());
    }
    for (name, value) in &provider.headers {
        adapter = adapter.header(name, value);
    }
    for (name, value) in &provider.body {
        adapter = adapter.body_field(name, value.clone());
    }
    for mark in &provider.overflow_marks {
        adapter = adapter.overflow_mark(mark);
    }
    Ok(Arc::new(adapter.build()?))
}
