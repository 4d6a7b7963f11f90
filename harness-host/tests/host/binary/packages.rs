//! `harness plugin keygen`, `pack` and `install`, and the route that takes a package.

use std::{
    convert::Infallible,
    fs,
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::UnixListener,
    },
    sync::{Arc, Mutex},
};

use axum::response::{IntoResponse, Redirect};
use harness_agent::testing::ScratchSchema;
use http::{Method, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use super::support::{Finished, Home, Host, Response, TOKEN, assert_has, eventually};

const ID: &str = "test.notes";
const FILE: &str = "notes.hpkg";
const MORE: &str = "[permissions]\nenv = ['NOTES_TOKEN']\nhooks = true";

/// A home with the key `author.key`, which its hosts trust, and that key's public half.
async fn home(more: &str) -> (Home, String) {
    let home = Home::new();
    let made = home.run(&["plugin", "keygen", "--out", "author.key"]).await;
    let key = made.ok().trim().to_owned();
    home.configure(&format!("[plugins]\ntrusted_keys = ['{key}']\n{more}"));
    (home, key)
}

async fn pack(home: &Home, key: &str, out: &str) -> Finished {
    home.run(&["plugin", "pack", "notes", "--key", key, "--out", out]).await
}

/// Packs a script whose tool `notes.say` gives `expression`.
async fn release(home: &Home, expression: &str, more: &str) -> Vec<u8> {
    let manifest = format!(
        "[plugin]\nid = '{ID}'\nversion = '1.0.0'\nruntime_api = '1'
        [backend]\nscript = 'main.mjs'\n{more}"
    );
    let script = format!(
        "export const apply = (ctx) => {{ ctx.tool({{
            name: 'say', description: 'Say it.', inputSchema: {{ type: 'object' }},
            expose: ['direct'], sideEffect: 'none', risk: 'low',
        }}, () => {expression}) }}"
    );
    home.write("current/notes/plugin.toml", manifest);
    home.write("current/notes/main.mjs", script);
    pack(home, "author.key", FILE).await.ok();
    fs::read(home.path("current").join(FILE)).unwrap()
}

async fn install(host: &Host, source: &str) -> Finished {
    host.client(&["plugin", "install", source]).await
}

/// Null if there is no such tool.
async fn said(host: &Host) -> Value {
    let response = host.api.call("notes.say", json!({})).await;
    if response.status == 404 { Value::Null } else { response.ok()["data"].take() }
}

#[tokio::test]
async fn keygen_writes_a_private_file_and_overwrites_nothing() {
    let home = Home::new();
    let (args, path) = (["plugin", "keygen", "--out", "k", "--json"], home.path("current/k"));
    let made = home.run(&args).await;
    assert_has(made.json()["publicKey"].as_str().unwrap(), "ed25519:");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let secret = fs::read_to_string(&path).unwrap();
    let seed = secret.trim().split_once(':').unwrap().1;
    made.assert_never_shows(seed);

    home.run(&args).await.assert_fails_saying(&["k: ", "exists"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), secret);
    assert_eq!(fs::read_dir(home.path("current")).unwrap().count(), 1);

    home.configure(&format!("[plugins]\ntrusted_keys = ['{}']", secret.trim()));
    let refused = home.fail_to_serve(&[]).await;
    assert_has(&refused.stderr, "this is a private key");
    refused.assert_never_shows(seed);
}

#[tokio::test]
async fn pack_takes_a_key_however_it_was_saved_and_replaces_only_a_package() {
    let (home, public) = home("").await;
    let read = |name| fs::read(home.path("current").join(name)).unwrap();
    let package = release(&home, "1", "").await;
    let secret = String::from_utf8(read("author.key")).unwrap();
    for saved in ["KEY", "KEY\r\n", "\n\nKEY \n\n", "\u{feff}KEY\r\n\r\n"] {
        home.write("current/copy.key", saved.replace("KEY", secret.trim()));
        assert_has(pack(&home, "copy.key", "again").await.ok(), &public);
        assert_eq!(read("again"), package);
    }
    home.write("current/public", &public);
    pack(&home, "public", FILE).await.assert_fails_saying(&["public: expected a private key"]);

    let socket = home.path("current/socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    for other in ["author.key", "notes", "socket"] {
        pack(&home, "author.key", other).await.assert_fails_saying(&[other, "left alone"]);
    }
    assert_eq!(read("author.key"), secret.as_bytes());
    assert!(fs::metadata(socket).unwrap().file_type().is_socket());
}

#[tokio::test]
async fn a_file_is_installed_updated_with_consent_and_rolled_back() {
    let (home, key) = home("").await;
    let host = home.serve(&[]).await;
    install(&host, FILE).await.assert_fails_saying(&[FILE, "no such file"]);
    release(&home, "1", "").await;
    assert_has(install(&host, FILE).await.ok(), "test.notes is active");
    assert_has(host.client(&["plugin", "show", ID]).await.ok(), &key);
    host.client(&["plugin", "update", ID]).await.assert_fails_saying(&["its new package"]);

    release(&home, "2", MORE).await;
    let refused = install(&host, FILE).await;
    for part in ["\n  - env \"NOTES_TOKEN\"\n  - hooks", "--accept-permissions"] {
        assert_has(&refused.stderr, part);
    }
    assert_eq!((refused.code, said(&host).await), (Some(1), json!(1)));
    host.client(&["plugin", "install", FILE, "--accept-permissions"]).await.ok();

    release(&home, "(", MORE).await;
    let broken = install(&host, FILE).await;
    assert_has(&broken.stderr, "main.mjs, line 4");
    assert_eq!((broken.code, said(&host).await), (Some(1), json!(2)));
    host.client(&["plugin", "rollback", ID]).await.ok();
    assert_eq!(said(&host).await, 1);
}

#[tokio::test]
async fn a_restart_runs_a_package_only_while_its_key_is_listed() {
    let (home, key) = home("").await;
    release(&home, "1", "").await;
    let host = home.serve(&[]).await;
    install(&host, FILE).await.ok();
    host.stop().await;

    home.configure("");
    let host = home.serve(&[]).await;
    assert_eq!(said(&host).await, Value::Null);
    install(&host, FILE).await.assert_fails_saying(&[&key, "trusted_keys"]);
    assert_has(&host.stop().await.stderr, "not in `trusted_keys`");

    home.configure(&format!("[plugins]\ntrusted_keys = ['{key}']"));
    assert_eq!(said(&home.serve(&[]).await).await, 1);
}

#[tokio::test]
async fn a_url_is_followed_and_is_never_sent_the_hosts_token() {
    let (home, _) = home("").await;
    let (package, host) = (release(&home, "1", "").await, home.serve(&[]).await);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let (heads, mut server) = (Arc::new(Mutex::new(String::new())), JoinSet::<()>::new());
    let seen = Arc::clone(&heads);
    let service = service_fn(move |request: http::Request<Incoming>| {
        *seen.lock().unwrap() += &format!("{} {:?}\n", request.uri(), request.headers());
        std::future::ready(Ok::<_, Infallible>(match request.uri().path() {
            "/latest" => Redirect::temporary("v1/notes").into_response(),
            "/v1/notes" => package.clone().into_response(),
            path if path.starts_with("/hop/") => Redirect::permanent(&path[4..]).into_response(),
            "/page" => "<html>\n".into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        }))
    });
    server.spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            let socket = TokioIo::new(listener.accept().await.unwrap().0);
            connections.spawn(http1::Builder::new().serve_connection(socket, service.clone()));
        }
    });

    let after = |redirects: usize| "hop/".repeat(redirects - 1) + "latest";
    for (path, why) in
        [("gone", "404"), (&after(11), "more than 10 times"), ("page", "not a package")]
    {
        install(&host, &format!("{base}/{path}")).await.assert_fails_saying(&[why]);
    }
    install(&host, &format!("{base}/{}", after(10))).await.ok();
    assert_eq!(said(&host).await, 1);
    let heads = heads.lock().unwrap().clone();
    assert!(heads.contains("/v1/notes") && !heads.contains(TOKEN), "{heads}");
}

#[tokio::test]
async fn the_route_says_why_it_refuses_and_has_its_own_size_limit() {
    let (home, key) = home("[limits]\nrequest_body_bytes = 64\nplugin_bytes = 2000").await;
    let (package, host) = (release(&home, "1", MORE).await, home.serve(&[]).await);
    let send = async |query: &str, body: &[u8]| {
        let request = host.api.request(Method::POST, &format!("/api/control/v1/packages{query}"));
        let Response { status, text, .. } = Response::to(request.body(body.to_vec())).await;
        (status, serde_json::from_str::<Value>(&text).unwrap())
    };
    let accept = "?acceptPermissions=true";
    for (query, body, status, code) in [
        ("", &package[..], 403, "PERMISSIONS_NOT_ACCEPTED"),
        ("?acceptPermissions=false", &package[..], 403, "PERMISSIONS_NOT_ACCEPTED"),
        ("?acceptPermissions=no", &package[..], 400, "INVALID_REQUEST"),
        (accept, &package[..package.len() - 1], 400, "PACKAGE_SIGNATURE_INVALID"),
        (accept, &[][..], 400, "PACKAGE_INVALID"),
        (accept, &[0; 2000][..], 400, "PACKAGE_INVALID"),
        (accept, &[0; 2001][..], 413, "BODY_TOO_LARGE"),
    ] {
        let (got, answer) = send(query, body).await;
        assert_eq!((got, answer["error"]["code"].as_str()), (status, Some(code)), "{answer}");
    }
    assert_eq!(send("", &package).await.1["asked"][0], "env \"NOTES_TOKEN\"");
    assert_eq!(host.api.get("/api/control/v1/plugins").await.ok()["plugins"], json!([]));

    let plugin = send(accept, &package).await.1["plugin"].take();
    assert_eq!(
        json!([plugin["state"], plugin["root"], plugin["signer"]]),
        json!(["active", null, key])
    );
}

#[tokio::test]
async fn a_file_that_is_refused_while_it_is_still_being_sent_gets_the_reason() {
    let (home, _) = home("").await;
    home.write("current/large", vec![0; 40 << 20]);
    let host = home.serve(&[]).await;
    install(&host, "large").await.assert_fails_saying(&["`plugin_bytes`"]);
    let mut stranger = host.spawn_client_as("another", &["plugin", "install", "large"]);
    stranger.finish().await.assert_fails_saying(&["HARNESS_TOKEN"]);
}

#[tokio::test]
async fn a_package_reaches_every_host_on_postgres_and_outlives_them_all() {
    let (schema, (home, _)) = (ScratchSchema::create().await, home("").await);
    let flags = ["--database", schema.url()];
    let (first, second) = (home.serve(&flags).await, home.serve(&flags).await);
    for (version, here, there) in [(1, &first, &second), (2, &second, &first)] {
        release(&home, &version.to_string(), "").await;
        install(here, FILE).await.ok();
        eventually("the other host", async || (said(there).await == version).then_some(())).await;
    }
    first.kill().await;
    second.stop().await;
    fs::remove_dir_all(home.path("current/notes")).unwrap();
    assert_eq!(said(&home.serve(&flags).await).await, 2);
}

#[tokio::test]
async fn consent_is_to_the_package_that_was_shown() {
    let (home, _) = home("").await;
    let host = home.serve(&[]).await;
    let accept = async || host.client(&["plugin", "install", FILE, "--accept-permissions"]).await;
    release(&home, "1", "[permissions]\nread = ['docs']").await;
    assert_has(&install(&host, FILE).await.stderr, "read \"docs\"");

    release(&home, "2", MORE).await;
    let refused = accept().await;
    assert_has(&refused.stderr, "not the package that you were shown");
    assert_has(&refused.stderr, "env \"NOTES_TOKEN\"");
    assert_eq!((refused.code, said(&host).await), (Some(1), Value::Null));
    accept().await.ok();
    assert_eq!(said(&host).await, 2);
}
