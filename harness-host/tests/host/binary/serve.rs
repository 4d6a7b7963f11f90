//! `harness serve`: starting, who is let in, and stopping.

use std::{fs, os::unix::fs::PermissionsExt};

use futures::{SinkExt, StreamExt};
use http::Method;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};

use super::support::{Follower, Home, Mock, Point, Response, Signal, TOKEN, assert_has, patiently};

const TWO_TOKENS: &str = "
    [[token]]
    env = 'ALICE'
    actor = { id = 'alice', roles = ['chat'] }
    [[token]]
    env = 'BOB'
    actor = { id = 'bob', roles = ['chat', 'admin'] }";

#[tokio::test]
async fn the_first_line_gives_an_address_that_answers_at_once() {
    let host = Home::new().serve(&[]).await;
    let url = host.api.url().to_owned();
    assert!(url.starts_with("http://127.0.0.1:") && !url.ends_with(":0"), "{url}");
    assert_eq!(host.api.with_token("none").get("/health").await.ok()["status"], "ok");
    let link = format!("{url}/#token=the%2Doperators%2Dtoken");
    assert_eq!(host.stop().await.stdout, format!("listening on {url}\n{link}\n"));
}

#[tokio::test]
async fn the_link_and_the_cookie_are_the_public_ones_and_no_users_token_is_printed() {
    let home = Home::new().with("ALICE", "alices").with("BOB", "bobs");
    home.configure(&format!("server.public_url = 'https://agent.example/base'\n{TWO_TOKENS}"));
    let host = home.serve(&[]).await;
    let signed_in = host.api.post("/api/v1/login", json!({ "token": "bobs" })).await;
    assert_has(signed_in.headers["set-cookie"].to_str().unwrap(), "; Path=/base/;");
    assert_eq!(host.stop().await.stdout.lines().nth(1), Some("https://agent.example/base/"));
}

#[tokio::test]
async fn a_signal_closes_a_pages_socket_before_the_grace_period() {
    let mock = Mock::start().await;
    let mut host = Home::using(&mock, "agent.shutdown_grace_seconds = 600").serve(&[]).await;
    let hold = mock.hold_next(Point::BeforeHead);
    drop(host.api.begin("s", "1", "hello"));
    hold.reached().await;
    let mut request = format!("ws://{}/bridge", host.api.address()).into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
    let socket = TcpStream::connect(host.api.address()).await.unwrap();
    let (mut socket, _) = tokio_tungstenite::client_async(request, socket).await.unwrap();
    let hello = json!({ "protocol": "1", "type": "hello", "pageId": "p", "loaded": {} });
    socket.send(Message::text(hello.to_string())).await.unwrap();
    patiently("a reconcile", socket.next()).await.unwrap().unwrap();

    host.process.signal(Signal::TERM);
    let last = patiently("the socket to close", socket.next()).await.unwrap().unwrap();
    assert!(matches!(&last, Message::Close(Some(it)) if u16::from(it.code) == 1001), "{last:?}");
    hold.release();
    host.process.finish().await.ok();
}

#[cfg(feature = "web")]
#[tokio::test]
async fn the_sdk_is_exported_as_the_tarball_that_new_plugins_get_and_over_no_file() {
    let home = Home::new();
    assert_has(home.run(&["sdk", "export"]).await.ok(), "harness-bindings.tgz");
    home.run(&["sdk", "export", "--out", "named.tgz"]).await.ok();
    home.run(&["plugin", "new", "a.b", "--form", "client", "--out", "b"]).await.ok();
    let read = |name: &str| fs::read(home.path("current").join(name)).unwrap();
    assert!(read("named.tgz").starts_with(&[0x1f, 0x8b]));
    for copy in ["harness-bindings.tgz", "b/vendor/harness-bindings.tgz"] {
        assert!(read(copy) == read("named.tgz"), "{copy}");
    }

    home.write("current/mine.tgz", "mine");
    home.run(&["sdk", "export", "--out", "mine.tgz"]).await.assert_fails_saying(&["mine.tgz"]);
    assert_eq!(read("mine.tgz"), b"mine");
}

#[tokio::test]
async fn the_token_is_made_once_and_all_state_is_private() {
    let home = Home::new().without("HARNESS_TOKEN");
    let (first, second) = tokio::join!(home.serve(&[]), home.serve(&[]));
    let token = fs::read_to_string(home.state("token")).unwrap().trim().to_owned();
    assert_eq!(token.len(), 64);
    first.api.with_token(&token).invoke("s", "1", "hello").await.ok();
    second.client(&["sessions", "show", "s"]).await.ok();
    assert_eq!(first.api.get("/v1/models").await.status, 401);

    let files = fs::read_dir(home.state("")).unwrap().map(|file| file.unwrap().path());
    for path in files.chain([home.state("")]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert!(!first.stop().await.stderr.contains(&token));
    second.kill().await;
    assert_eq!(home.serve(&[]).await.api.with_token(&token).inputs("s").await, ["hello"]);
}

#[tokio::test]
async fn a_token_in_the_environment_replaces_the_file() {
    let home = Home::new();
    assert!(!home.serve(&[]).await.stop().await.stderr.contains(TOKEN));
    assert!(!home.state("token").exists());

    home.write(home.state("token"), "from-the-file");
    let host = home.serve(&[]).await;
    host.api.get("/v1/models").await.ok();
    assert_eq!(host.api.with_token("from-the-file").get("/v1/models").await.status, 401);
}

#[tokio::test]
async fn configured_tokens_are_the_only_ones_and_each_is_its_own_actor() {
    let home = Home::new().with("ALICE", "alices").with("BOB", "bobs");
    home.configure(TWO_TOKENS);
    let host = home.serve(&[]).await;
    let [alice, bob] = ["alices", "bobs"].map(|token| host.api.with_token(token));
    assert_eq!(host.api.get("/v1/models").await.status, 401);
    alice.invoke("s", "1", "hello").await.ok();
    assert_eq!(bob.get("/api/v1/sessions").await.ok()["sessions"], json!([]));

    let list = ["sessions", "list", "--json", "--actor", "alice", "--url", host.api.url()];
    let listed = home.with("HARNESS_TOKEN", "bobs").run(&list).await.json();
    assert_eq!(listed["sessions"][0]["sessionId"], "s");
    home.with("HARNESS_TOKEN", "alices").run(&list).await.assert_fails_saying(&["`admin`"]);
}

#[tokio::test]
async fn a_token_that_could_not_work_stops_the_start() {
    let home = Home::new();
    let failed = home.with("HARNESS_TOKEN", "pässword").fail_to_serve(&[]).await;
    failed.assert_fails_saying(&["HARNESS_TOKEN", "ASCII"]);
    failed.assert_never_shows("pässword");
    for (content, fault) in [("\n", "empty"), ("one\ntwo\n", "one line")] {
        home.write(home.state("token"), content);
        let failed = home.without("HARNESS_TOKEN").fail_to_serve(&[]).await;
        failed.assert_fails_saying(&["harness/token", fault]);
    }

    home.configure(TWO_TOKENS);
    for (bobs, fault) in [(" ", "not set"), ("alices", "same token"), ("böbs", "ASCII")] {
        let failed = home.with("ALICE", "alices").with("BOB", bobs).fail_to_serve(&[]).await;
        failed.assert_fails_saying(&["BOB", fault]);
    }
}

#[tokio::test]
async fn only_its_own_and_the_configured_hosts_and_origins_are_served() {
    let home = Home::new();
    home.configure(
        "[server]
        public_url = 'https://agent.example/base/'
        allowed_origins = ['https://app.example']",
    );
    let host = home.serve(&[]).await;
    let localhost = host.api.address().replace("127.0.0.1", "localhost");
    for (header, value, status) in [
        ("host", &*localhost, 200),
        ("host", "agent.example", 200),
        ("host", "other.example", 403),
        ("origin", host.api.url(), 200),
        ("origin", "https://agent.example", 200),
        ("origin", "https://app.example", 200),
        ("origin", "https://other.example", 403),
    ] {
        let request = host.api.request(Method::GET, "/v1/models").header(header, value);
        assert_eq!(Response::to(request).await.status, status, "{header}: {value}");
    }
}

#[tokio::test]
async fn a_head_that_never_ends_loses_its_connection_and_a_slow_answer_does_not() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "limits.head_seconds = 1").serve(&[]).await;
    let hold = mock.hold_next(Point::BeforeHead);
    let slow = host.api.begin("s", "1", "hello");
    hold.reached().await;

    let mut socket = TcpStream::connect(host.api.address()).await.unwrap();
    socket.write_all(b"GET /health HTTP/1.1\r\n").await.unwrap();
    let mut response = String::new();
    patiently("the host to hang up", socket.read_to_string(&mut response)).await.ok();
    assert!(response.is_empty() || response.starts_with("HTTP/1.1 408"), "{response}");

    let mut http2 = TcpStream::connect(host.api.address()).await.unwrap();
    http2.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    let mut frames = Vec::new();
    patiently("the host to refuse HTTP/2", http2.read_to_end(&mut frames)).await.ok();
    assert_eq!(frames, b"");

    hold.release();
    assert_eq!(slow.await.unwrap().unwrap().answer(), "You said hello");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_low_soft_limit_on_open_files_does_not_limit_connections() {
    use super::support::{Host, Process};

    let home = Home::new();
    let script = r#"ulimit -Sn 64 && exec "$0" serve --listen 127.0.0.1:0"#;
    let mut command = home.command("/bin/sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_harness")]);
    let host = Host::ready(&home, Process::spawn(&mut command)).await;
    host.api.invoke("s", "1", "hello").await.ok();

    let followers = (0..100).map(|_| Follower::start(&host.api, "s"));
    for follower in &mut futures::future::join_all(followers).await {
        follower.until("turn.finished", 1).await;
        assert_eq!(follower.of_type("turn.started")[0]["input"], "hello");
    }
}

#[tokio::test]
async fn a_signal_ends_open_event_streams_and_leaves_one_database_file() {
    for signal in [Signal::TERM, Signal::INT] {
        let home = Home::new();
        let mut host = home.serve(&[]).await;
        host.api.invoke("s", "1", "hello").await.ok();
        let _idle = TcpStream::connect(host.api.address()).await.unwrap();
        let mut follower = Follower::start(&host.api, "s").await;
        follower.until("turn.finished", 1).await;

        host.process.end_with(signal).await.ok();
        assert!(follower.drain().await, "the stream was cut");
        assert!(!home.state("harness.db-wal").exists());
    }
}

#[tokio::test]
async fn a_turn_that_ends_within_the_grace_period_is_answered() {
    let mock = Mock::start().await;
    let mut host = Home::using(&mock, "agent.shutdown_grace_seconds = 600").serve(&[]).await;
    let hold = mock.hold_next(Point::AfterFirstWord);
    let running = host.api.begin("s", "1", "hello");
    hold.reached().await;

    host.process.signal(Signal::TERM);
    host.process.stderr.wait_for("shutting down").await;
    hold.release();
    assert_eq!(running.await.unwrap().unwrap().answer(), "You said hello");
    host.process.finish().await.ok();
}

#[tokio::test]
async fn a_turn_that_outlasts_the_grace_period_is_finished_by_the_next_start() {
    let mock = Mock::start().await;
    // With this lease, only its release lets the next host in.
    let home = Home::using(&mock, "[agent]\nshutdown_grace_seconds = 0\nlease_seconds = 600");
    let (host, hold) = (home.serve(&[]).await, mock.hold_next(Point::AfterFirstWord));
    let running = host.api.begin("s", "1", "hello");
    hold.reached().await;
    host.stop().await;
    running.await.unwrap().unwrap().assert_error(503, "shutting down");

    let host = home.serve(&[]).await;
    let mut follower = Follower::start(&host.api, "s").await;
    follower.until("turn.finished", 1).await;
    assert_eq!(follower.texts(), ["You said hello"]);
    assert_eq!(host.api.invoke("s", "1", "hello").await.answer(), "You said hello");
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_the_grace_period() {
    let mock = Mock::start().await;
    let mut host = Home::using(&mock, "agent.shutdown_grace_seconds = 600").serve(&[]).await;
    let hold = mock.hold_next(Point::BeforeHead);
    drop(host.api.begin("s", "1", "hello"));
    hold.reached().await;

    host.process.signal(Signal::INT);
    host.process.stderr.wait_for("shutting down").await;
    assert_eq!(host.process.end_with(Signal::INT).await.code, Some(130));
}
