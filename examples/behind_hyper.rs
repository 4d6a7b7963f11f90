//! Harness under `/agent` in an application's own hyper server, behind its own sign-in.
//!
//! ```sh
//! cargo run --example behind_hyper
//! curl localhost:3000/agent/api/v1/agent/invocations/1 -b login=ada-cookie \
//!      --json '{"input": "/call orders.mine"}'
//! ```

use harness_host::prelude::*;
use hyper::{
    Request, Response,
    body::Incoming,
    header::COOKIE,
    http::request::Parts,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::net::TcpListener;

/// Stands for the application's table of signed-in users.
const LOGINS: [(&str, &str); 2] = [("login=ada-cookie", "ada"), ("login=bob-cookie", "bob")];

fn authenticate(head: &Parts) -> Result<Actor, Refusal> {
    let cookies =
        head.headers.get(COOKIE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let login = LOGINS.iter().find(|(cookie, _)| cookies.split("; ").any(|sent| sent == *cookie));
    let (_, user) = login.ok_or_else(|| Refusal::Unauthenticated("sign in first".to_owned()))?;
    Ok(Actor::user(*user).with_tenant("shop").with_roles([roles::CHAT]))
}

fn my_orders() -> Capability {
    // The handler asks the call who is acting, so the model cannot claim to be someone else.
    Capability::read("orders.mine", "List the user's orders.", |_: NoInput, call| async move {
        Ok([format!("a kettle for {}", call.actor().id())])
    })
    .risk(Risk::Low)
    .expose([Surface::Agent])
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let harness = Harness::builder().model(Offline::route()).plugin(my_orders()).start().await?;
    let api = HttpApi::builder(harness.clone(), authenticate)
        .prefix("/agent")
        .routes([Routes::Invocations, Routes::Sessions])
        .build();

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::select! {
        failed = serve(listener, api) => failed?,
        stop = tokio::signal::ctrl_c() => stop?,
    }
    Ok(harness.shutdown().await?)
}

async fn serve(listener: TcpListener, api: HttpApi) -> std::io::Result<()> {
    let api = TowerToHyperService::new(api);
    let app = service_fn(move |request: Request<Incoming>| {
        let api = api.clone();
        async move {
            match request.uri().path().starts_with("/agent/") {
                true => api.call(request).await,
                false => Ok(Response::new("The shop's own page.\n".to_owned().into())),
            }
        }
    });
    loop {
        let (socket, _) = listener.accept().await?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), app.clone()));
    }
}
