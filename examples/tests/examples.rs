//! Runs each example as its own documentation says to. `cargo test` builds them first.
#![allow(clippy::unwrap_used, reason = "a failed unwrap fails the test")]

#[path = "../native_plugin/glossary.rs"]
mod glossary;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use axum::{Json, Router, routing::post};
use base64::prelude::{BASE64_STANDARD, Engine};
use harness_host::plugins::{
    Plugins,
    testing::{Suite, TestPlugin},
};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, client::ClientRequestBuilder};

fn built(path: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(path)
}

fn example(name: &str) -> Command {
    Command::new(built("examples").join(name))
}

fn output_of(name: &str) -> String {
    let output = example(name).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_first_tool_is_short_and_counts() {
    assert!(include_str!("../first_tool.rs").lines().count() < 25);
    assert_eq!(
        output_of("first_tool"),
        "The tool returned:\n```json\n{\"status\":\"ok\",\"data\":3}\n```\n"
    );
}

#[test]
fn the_dependent_follows_the_swap() {
    let output = output_of("kernel_swap");
    let at = |text| output.find(text).unwrap_or_else(|| panic!("no `{text}` in {output}"));
    let story = [
        "reception: Pending, waits for greeter",
        "Hello, Ada!",
        "plugin `latin` failed to load: no dictionary",
        "Bonjour, Ada!",
        "french: Active, provides greeter",
        "french unloaded",
    ];
    assert!(story.map(at).is_sorted(), "{output}");
    assert!(at("english unloaded") < at("french: Active"));
}

#[test]
fn the_native_plugin_is_loaded_from_its_catalog() {
    assert!(output_of("native_plugin").contains("Who is acting."));
}

#[tokio::test]
async fn the_glossary_names_an_unknown_term_and_leaks_nothing() {
    let settings = Plugins::new().native("glossary", glossary::load);
    let builder = TestPlugin::builder("native_plugin/plugins/glossary").settings(settings);
    let plugin = builder.start().await.unwrap();

    let answer = plugin.invoke("glossary.define", json!({ "term": "gnu" })).await.unwrap();
    assert_eq!(answer.into_result().unwrap_err().message, "The glossary does not have `gnu`.");
    assert_eq!(plugin.unload().await, [""; 0]);
}

#[tokio::test]
async fn the_script_plugin_passes_its_own_tests() {
    let suite = Suite::new("plugins/todos", Plugins::new());
    suite.run(|test| assert!(test.has_passed(), "{test:?}")).await.unwrap();
}

#[test]
fn the_binary_serves_every_plugin_of_the_catalog() {
    let home = tempfile::tempdir().unwrap();
    let python = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools/python/bin");
    for (tool, answer) in [("notes.search", r#"{"notes":[]}"#), ("todos.list", r#"{"items":[]}"#)] {
        let mut harness = Command::new(built("harness"));
        harness.env_clear().env("HOME", home.path()).env("PATH", python);
        harness.args(["run", "--plugins", "plugins", &format!("/call {tool} {{}}")]);
        let output = harness.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(answer), "{output:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_receipt_is_sent_as_an_image_and_read_into_a_struct() {
    let image = BASE64_STANDARD.encode(include_bytes!("../receipt/cafe.png"));
    // The model forgets the total at first, and then puts it in quotes.
    let answer = async move |Json(request): Json<Value>| {
        let request = request.to_string();
        assert!(request.contains(&format!("data:image/png;base64,{image}")));
        assert!(request.contains("as it is printed"));
        let mut read = json!({ "shop": "Corner Cafe", "items": [{ "name": "Tea", "cents": 350 }] });
        if request.contains("is a required property") {
            read["total_cents"] = "750".into();
        }
        let message = json!({ "role": "assistant", "content": read.to_string() });
        Json(json!({ "choices": [{ "index": 0, "message": message, "finish_reason": "stop" }] }))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let provider = Router::new().route("/chat/completions", post(answer));
    tokio::spawn(axum::serve(listener, provider).into_future());

    let mut receipt = example("receipt");
    let output = receipt.env_clear().args([&url, "m", "receipt/cafe.png"]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(printed, "Corner Cafe\nTea: 3.50\nTotal: 7.50\n", "{output:?}");
}

struct Server(Child);

impl Server {
    /// With its address.
    fn start(name: &str) -> (Self, String) {
        let mut server =
            Self(example(name).arg("127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap());
        let output = BufReader::new(server.0.stdout.take().unwrap());
        let first_line = output.lines().next().unwrap().unwrap();
        (server, first_line.strip_prefix("listening on http://").unwrap().to_owned())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Gives the whole response.
fn send(address: &str, request: &str, header: &str, body: &str) -> String {
    let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    let head = format!("Host: {address}\r\n{header}\r\nContent-Length: {}", body.len());
    let more = "Content-Type: application/json\r\nConnection: close";
    socket
        .write_all(format!("{request} HTTP/1.1\r\n{head}\r\n{more}\r\n\r\n{body}").as_bytes())
        .unwrap();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_escalation_is_short_and_the_manual_shows_it_as_it_is() {
    let (source, manual) =
        (include_str!("../escalation.rs"), include_str!("../../docs/extending.md"));
    assert!(source.lines().count() < 100);
    assert!(source.contains(manual.split("```").nth(1).unwrap().strip_prefix("rust").unwrap()));
}

#[test]
fn ratings_bring_the_stronger_model_and_then_a_person() {
    let (_server, address) = Server::start("escalation");
    let api = |user: &str, request: &str, body: Value| {
        send(&address, request, &format!("Authorization: Bearer {user}-token"), &body.to_string())
    };
    let ask = |id: u32| {
        let body = json!({"sessionId": "chat", "input": "Hello."});
        api("ada", &format!("POST /api/v1/agent/invocations/{id}"), body)
    };
    let rate = |user, helpful: Value| api(user, "POST /ratings/chat", json!({"helpful": helpful}));
    let strong_steps =
        || api("ada", "GET /api/v1/sessions/chat", json!({})).matches("strong").count();

    assert!(ask(1).starts_with("HTTP/1.1 200") && strong_steps() == 0);
    assert!(rate("eve", json!(false)).starts_with("HTTP/1.1 401"));
    assert!(rate("bob", json!(false)).starts_with("HTTP/1.1 404"));
    assert!(rate("ada", json!("no")).starts_with("HTTP/1.1 400"));
    assert!(rate("ada", json!(false)).ends_with(r#"{"misses":1}"#));
    assert!(ask(2).starts_with("HTTP/1.1 200") && strong_steps() > 0);

    rate("ada", json!(false));
    rate("ada", json!(false));
    let stopped = ask(3);
    assert!(stopped.starts_with("HTTP/1.1 424") && stopped.contains("ASK_A_PERSON"), "{stopped}");
    assert!(rate("ada", json!(true)).ends_with(r#"{"misses":0}"#));
    assert!(ask(4).starts_with("HTTP/1.1 200"));
}

#[test]
fn the_application_decides_who_is_acting() {
    let (_server, address) = Server::start("behind_hyper");
    let post = |path: &str, cookie: &str| {
        let body = json!({"input": "/call orders.mine"}).to_string();
        send(&address, &format!("POST {path}"), &format!("Cookie: {cookie}"), &body)
    };

    let invocation = "/agent/api/v1/agent/invocations/1";
    assert!(post(invocation, "login=ada-cookie").contains("a kettle for ada"));
    assert!(post(invocation, "login=bob-cookie").contains("a kettle for bob"));
    assert!(post(invocation, "login=guess").starts_with("HTTP/1.1 401"));
    assert!(post("/agent/v1/chat/completions", "login=ada-cookie").starts_with("HTTP/1.1 404"));
    assert!(post("/", "").contains("The shop's own page."));
}

#[test]
fn the_bridge_alone_serves_a_page_as_the_applications_user() {
    let (_server, address) = Server::start("bridge_alone");
    let connect = |cookie: &str, origin: &str| {
        let request =
            ClientRequestBuilder::new(format!("ws://{address}/live/bridge").parse().unwrap());
        let request = request.with_header("cookie", cookie).with_header("origin", origin);
        tungstenite::client(request, TcpStream::connect(&address).unwrap()).ok()
    };
    let get = |path: &str, cookie: &str| {
        let (mut socket, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\nCookie: {cookie}\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    let own = format!("http://{address}");
    assert!(connect("login=guess", &own).is_none());
    assert!(connect("login=ada-cookie", "https://other.example").is_none());

    let (mut socket, _) = connect("login=ada-cookie", &own).unwrap();
    let mut exchange = |frames: &[Value]| -> Value {
        for mut frame in frames.iter().cloned() {
            frame["protocol"] = "1".into();
            socket.send(frame.to_string().into()).unwrap();
        }
        serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap()
    };
    let reconcile = exchange(&[json!({ "type": "hello", "pageId": "p", "loaded": {} })]);
    let plugin = &reconcile["desired"][0];
    let url = plugin["bundleUrl"].as_str().unwrap();
    assert!(
        url.starts_with("/live/plugins/") && get(url, "login=ada-cookie").contains("createPlugin")
    );
    assert!(get(url, "").starts_with("HTTP/1.0 401"));
    assert!(get("/", "").contains("The shop's own page."));

    let (id, revision) = (&plugin["pluginId"], &plugin["revision"]);
    let answer = exchange(&[
        json!({ "type": "plugin-result", "operationId": reconcile["operationId"], "pluginId": id,
            "revision": revision, "state": "loading", "error": null }),
        json!({ "type": "rpc-call", "pageId": "p", "callId": "1", "pluginId": id,
            "revision": revision, "method": "greet", "arguments": {} }),
    ]);
    assert_eq!(answer["result"], "Hello, ada.");
}
