use std::{
    collections::HashMap,
    io::{self, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use harness_host::{HttpApiBuilder, HttpLimits, Tokens, prelude::*};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::sleep};

use crate::{
    Result, actors,
    args::{HostArgs, ServeArgs},
    config::{Config, Token, WebUrl, bearer_token, required_secret, set, token_from_environment},
    connections::Server,
    setup,
    signals::Signals,
    state::StateFolder,
};

/// How long connections get to deliver their last responses, once the agent has stopped.
const FLUSH: Duration = Duration::from_secs(2);

pub(crate) async fn serve(args: ServeArgs) -> Result {
    let signals = Signals::catch()?;
    let mut config = Config::load(args.host.config.as_deref())?;
    let builder = actors::with_rights(setup::server(&args.host, &mut config)?, &config);
    let listener = TcpListener::bind(&args.listen).await.map_err(|error| {
        format!("cannot listen on {}: {error}; choose another address with --listen", args.listen)
    })?;
    let address = listener.local_addr()?;
    let (tokens, operators) = tokens(&args.host, &config)?;

    setup::with_harness(builder, &args.host, &config, signals, async |harness, mut signals| {
        let api = configure(HttpApi::builder(harness.clone(), tokens), &config, address).build();
        let server = Server::new(api, &config.limits);
        writeln!(io::stdout(), "listening on http://{address}")?;
        // Whoever reads only the first line may have closed the pipe.
        writeln!(io::stdout(), "{}", sign_in_link(&config, address, operators.as_ref())).ok();
        if let Some(OperatorToken { file: Some(file), .. }) = operators {
            tracing::info!("the bearer token is in {}", file.display());
        }

        let (closing, mut connections) = (watch::Sender::new(()), JoinSet::new());
        tokio::select! {
            _ = signals.next() => tracing::info!("shutting down; signal again to stop at once"),
            () = server.accept(listener, &closing, &mut connections) => {}
        }
        closing.send_replace(());
        // A page's socket would bring new calls all through the grace period.
        harness.plugins().iter().for_each(|plugins| plugins.bridge().close());
        let wind_down = async {
            harness.agent().shutdown().await;
            sleep(FLUSH).await;
        };
        tokio::select! {
            () = async { tokio::join!(closing.closed(), harness.agent().shutdown()); } => {}
            () = wind_down => {}
            // Whatever is cut short here is recovered as it would be after a crash.
            again = signals.next() => std::process::exit(again.exit_status().into()),
        }
        connections.shutdown().await;
        Ok(())
    })
    .await
}

fn configure(api: HttpApiBuilder, config: &Config, address: SocketAddr) -> HttpApiBuilder {
    let Config { server, limits, .. } = config;
    let mut http_limits = HttpLimits::default();
    set(&mut http_limits.request_body_bytes, limits.request_body_bytes);
    set(&mut http_limits.json_depth, limits.json_depth);
    set(&mut http_limits.body_timeout, limits.body_seconds);
    set(&mut http_limits.stall_timeout, limits.stall_seconds);
    set(&mut http_limits.event_streams, limits.event_streams);
    let origins = server.allowed_origins.iter().chain(&server.public_url).map(WebUrl::origin);
    // Whoever can change plugins can run code on this machine.
    let is_controllable = address.ip().is_loopback() || server.remote_control;
    let routes = Routes::all().filter(|group| *group != Routes::Control || is_controllable);
    let api =
        server.public_url.iter().map(|url| url.0.path()).fold(api, HttpApiBuilder::stripped_prefix);
    let api = api.routes(routes).limits(http_limits).allowed_origins(origins);
    if !address.ip().is_loopback() {
        return api;
    }
    let port = address.port();
    let own = [address.to_string(), format!("localhost:{port}")];
    // Clients leave the default port out.
    let bare = own.iter().filter_map(|host| host.strip_suffix(":80"));
    let public = server.public_url.iter().map(|url| url.0.authority());
    api.allowed_hosts(own.iter().map(String::as_str).chain(bare).chain(public))
}

/// The token is in the fragment, which a browser sends to no server. With several users there is
/// none, and the page asks.
fn sign_in_link(config: &Config, mut address: SocketAddr, token: Option<&OperatorToken>) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let public = config
        .server
        .public_url
        .as_ref()
        .map(|url| url.0.as_str().trim_end_matches('/').to_owned());
    let fragment =
        token.map(|it| format!("#token={}", utf8_percent_encode(&it.token, NON_ALPHANUMERIC)));
    format!("{}/{}", public.unwrap_or(format!("http://{address}")), fragment.unwrap_or_default())
}

struct OperatorToken {
    token: String,
    /// Unless it came from the environment.
    file: Option<PathBuf>,
}

fn tokens(args: &HostArgs, config: &Config) -> Result<(Tokens, Option<OperatorToken>)> {
    if config.token.is_empty() {
        let operators = match token_from_environment()? {
            Some(token) => OperatorToken { token, file: None },
            None => {
                let state = StateFolder::locate(args.state.as_deref())?;
                OperatorToken { token: state.read_or_make_token()?, file: Some(state.token_path()) }
            }
        };
        return Ok((Tokens::new().with(&operators.token, actors::operator()), Some(operators)));
    }
    let (mut tokens, mut variables) = (Tokens::new(), HashMap::new());
    for Token { env, actor } in &config.token {
        let token = required_secret(&format!("the token of `{}`", actor.id()), env)?;
        let token = bearer_token(token, env)?;
        tokens = tokens.with(&token, actor.clone());
        if let Some(other) = variables.insert(token, env) {
            return Err(format!("{other} and {env} hold the same token; give each its own").into());
        }
    }
    Ok((tokens, None))
}
