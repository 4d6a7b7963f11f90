//! Users rate answers. After one that did not help, a stronger model takes over, and after three
//! the user is sent to a person. docs/extending.md explains it.
//!
//! ```sh
//! cargo run --example escalation
//! api() { curl -H 'Authorization: Bearer ada-token' "localhost:3000$1" "${@:2}"; }
//! api /api/v1/agent/invocations/1 --json '{"sessionId": "chat", "input": "Hello."}'
//! api /ratings/chat --json '{"helpful": false}'
//! api /api/v1/agent/invocations/2 --json '{"sessionId": "chat", "input": "Try again."}'
//! api /api/v1/sessions/chat    # The second turn ended on `strong`.
//! ```

use harness_host::{
    agent::{
        SessionState,
        hooks::{CHOOSE_ROUTE, Stop},
        model::RouteId,
    },
    kernel::Context,
    prelude::*,
};
use serde::{Deserialize, Serialize};

/// The entry, which is also the body of the route.
#[derive(Serialize, Deserialize)]
struct Rating {
    helpful: bool,
}

/// The state: how many answers in a row have not helped.
#[derive(Default, Serialize, Deserialize)]
struct Ratings {
    misses: u32,
}

impl SessionState for Ratings {
    const NAME: &str = "ratings";
    type Entry = Rating;

    fn apply(&mut self, rating: Rating) {
        self.misses = if rating.helpful { 0 } else { self.misses + 1 };
    }
}

async fn rate(request: HttpRequest) -> Result<HttpResponse, HttpError> {
    // A session of someone else's is not found.
    let session = request.agent().session(request.actor(), request.param("session")?).await?;
    session.append::<Ratings>(&request.json()?).await?;
    Ok(HttpResponse::json(&session.state::<Ratings>().await?))
}

async fn escalation(ctx: Context) -> Result<(), BoxError> {
    HttpRoute::post("/ratings/{session}", rate).register(&ctx)?;
    ctx.on_waterfall(&CHOOSE_ROUTE, |mut choice, next| async move {
        match choice.turn.log.state::<Ratings>()?.misses {
            0 => {}
            1 | 2 => choice.route = RouteId::new("offline", "strong"),
            _ => return Err(Stop::new("ASK_A_PERSON", "Please write to our support team.").into()),
        }
        Ok(next.run(choice).await?)
    })?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let harness = Harness::builder()
        .model(ModelRoute::new("offline", "cheap", Offline::default()))
        .model(ModelRoute::new("offline", "strong", Offline::default()))
        .plugin(harness_host::kernel::plugin("escalation", escalation))
        .start()
        .await?;
    let user = |id| Actor::user(id).with_roles([roles::CHAT]);
    let tokens = harness_host::Tokens::new().with("ada-token", user("ada"));
    let api = HttpApi::builder(harness.clone(), tokens.with("bob-token", user("bob")))
        .routes([Routes::Invocations, Routes::Sessions, Routes::Custom])
        .build();

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".to_owned());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, axum::Router::new().fallback_service(api)) => served?,
        stop = tokio::signal::ctrl_c() => stop?,
    }
    Ok(harness.shutdown().await?)
}
