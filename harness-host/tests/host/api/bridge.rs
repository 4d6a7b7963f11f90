//! `/bridge` over a real WebSocket, and the files under `/plugins`.

use std::{fs, future::ready};

use axum::Router;
use futures::{SinkExt, StreamExt};
use harness_host::plugins::{
    Change, Plugins,
    bridge::{Limits, Rpc},
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Error, Message, client::ClientRequestBuilder},
};

use super::{
    client::{Client, soon},
    fixture::{Host, each},
    login::Browser,
};

const BUNDLE: &str = "export default () => {}";
const FRAME_BYTES: usize = 4096;
const ADA: (&str, &str) = ("authorization", "Bearer ada");

/// `test.all` is for the role `chat`, and `test.staff` for the default one.
async fn start() -> (Host, TempDir) {
    start_with(FRAME_BYTES).await
}

async fn start_with(frame_bytes: usize) -> (Host, TempDir) {
    let catalog = TempDir::new().unwrap();
    for (name, rest) in
        [("all", "roles = ['chat']\n[protocol]\nschema = 'api.json'"), ("staff", "")]
    {
        let manifest = format!(
            "[plugin]\nid = 'test.{name}'\nversion = '1'\nruntime_api = '1'\n[backend]\n\
             native = 'it'\n[client]\nbundle = 'client.js'\nplatform = 'web'\n{rest}"
        );
        fs::create_dir(catalog.path().join(name)).unwrap();
        for (file, text) in [("plugin.toml", &*manifest), ("client.js", BUNDLE), ("api.json", "{}")]
        {
            fs::write(catalog.path().join(name).join(file), text).unwrap();
        }
    }
    let mut limits = Limits::default();
    (limits.frame_bytes, limits.connections) = (frame_bytes, 2);
    let plugins = Plugins::new().catalog(catalog.path()).bridge_limits(limits);
    let plugins = plugins.native("it", |plugin| async move {
        let (who, wait) = (Rpc::<Value, _>::new("who"), Rpc::<Value, ()>::new("wait"));
        plugin.channel().rpc(&who, |_, page| ready(Ok(page.actor().id().to_owned())))?;
        plugin.channel().rpc(&wait, |_, _| std::future::pending())?;
        Ok(())
    });
    (Host::with([], |builder| builder.plugin(plugins)).await, catalog)
}

fn revision(host: &Host, id: &str) -> String {
    host.harness.plugins().unwrap().plugin(id).unwrap().revision
}

fn whole(client: &Client) -> Router {
    Router::new().fallback_service(client.api.clone())
}

struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    /// The error is the status of a refusal.
    async fn connect(app: Router, path: &str, headers: &[(&str, &str)]) -> Result<Self, u16> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let accepted = TokioIo::new(listener.accept().await.unwrap().0);
        let service = TowerToHyperService::new(app);
        tokio::spawn(http1::Builder::new().serve_connection(accepted, service).with_upgrades());

        let request = ClientRequestBuilder::new(format!("ws://own.example{path}").parse().unwrap());
        let request =
            headers.iter().fold(request, |it, (name, value)| it.with_header(*name, *value));
        match soon(tokio_tungstenite::client_async(request, socket)).await {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(Error::Http(refusal)) => Err(refusal.status().as_u16()),
            Err(other) => panic!("{other}"),
        }
    }

    async fn of(host: &Host, token: &str) -> Self {
        let header = ("authorization", &*format!("Bearer {token}"));
        Self::connect(whole(&host.ada), "/bridge", &[header]).await.unwrap()
    }

    /// The page `p`, which runs `test.all` already.
    async fn running(host: &Host) -> Self {
        let mut socket = Self::of(host, "ada").await;
        socket.hello("p", json!({ "test.all": revision(host, "test.all") })).await;
        socket
    }

    async fn send(&mut self, mut frame: Value) {
        frame.as_object_mut().unwrap().entry("protocol").or_insert("1".into());
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        let message = soon(self.0.next()).await.unwrap().unwrap();
        serde_json::from_str(message.to_text().unwrap()).unwrap()
    }

    /// Gives what is desired.
    async fn hello(&mut self, page_id: &str, loaded: Value) -> Value {
        self.send(json!({ "type": "hello", "pageId": page_id, "loaded": loaded })).await;
        self.next().await["desired"].take()
    }

    async fn ask(&mut self, frame: Value) -> Value {
        self.send(frame).await;
        self.next().await
    }

    async fn close_code(&mut self) -> u16 {
        match soon(self.0.next()).await.unwrap().unwrap() {
            Message::Close(Some(farewell)) => farewell.code.into(),
            other => panic!("{other:?}"),
        }
    }
}

fn call(host: &Host, id: &str, method: &str, padding: usize) -> Value {
    json!({
        "type": "rpc-call", "pageId": "p", "callId": method, "pluginId": id, "method": method,
        "revision": revision(host, id), "arguments": { "secret": "x".repeat(padding) },
    })
}

#[tokio::test]
async fn the_socket_needs_the_role_and_its_own_origin_by_header_or_sign_in() {
    let (host, _catalog) = start().await;
    let browser = Browser::sign_in(&host.ada, "ada").await;
    let [cookie, secret] = browser.socket_headers();
    let (own, foreign) = (("origin", "http://own.example"), ("origin", "https://other.example"));
    for (headers, refusal) in [
        (vec![], Some(401)),
        (vec![("authorization", "Bearer admin")], Some(403)),
        (vec![cookie, secret, foreign], Some(403)),
        (vec![ADA, foreign], Some(403)),
        (vec![cookie, secret, ("origin", "http://own.example:81")], Some(403)),
        (vec![cookie, own], Some(401)),
        (vec![secret, own], Some(401)),
        (vec![cookie, secret, own], None),
        (vec![ADA], None),
    ] {
        let outcome = Socket::connect(whole(&host.ada), "/bridge", &headers).await;
        assert_eq!(outcome.err(), refusal, "{headers:?}");
    }
    host.ada.get("/bridge").await.fails(400, "INVALID_REQUEST").naming("WebSocket");
    Host::playing([]).await.ada.get("/bridge").await.fails(404, "ROUTE_NOT_FOUND");
}

#[tokio::test]
async fn logout_closes_the_sockets_of_its_sign_in() {
    let (host, _catalog) = start().await;
    let browser = Browser::sign_in(&host.ada, "ada").await;
    let socket = Socket::connect(whole(&host.ada), "/bridge", &browser.socket_headers()).await;
    let mut socket = socket.unwrap();
    socket.hello("p", json!({})).await;
    browser.sign_out().await;
    assert_eq!(socket.close_code().await, 1008);
}

#[tokio::test]
async fn a_page_is_sent_and_can_call_only_the_plugins_of_its_roles() {
    let (host, _catalog) = start().await;
    let desired = Socket::of(&host, "chatting-admin").await.hello("q", json!({})).await;
    assert_eq!(each(desired, "pluginId"), ["test.all", "test.staff"]);

    let mut ada = Socket::of(&host, "ada").await;
    let claimed = ["test.all", "test.staff"].map(|id| (id, revision(&host, id)));
    assert_eq!(each(ada.hello("p", Value::from_iter(claimed)).await, "pluginId"), ["test.all"]);
    assert_eq!(ada.ask(call(&host, "test.all", "who", 0)).await["result"], "ada");
    assert_eq!(ada.ask(call(&host, "test.staff", "who", 0)).await["errorCode"], "stale_client");
}

#[tokio::test]
async fn urls_in_frames_are_those_that_the_browser_must_use() {
    let nested = |client: Client| Router::new().nest_service("/a", client.api);
    for (mount, prefix, stripped, path, public) in [
        ((|it| whole(&it)) as fn(Client) -> Router, "", "", "/bridge", ""),
        (|it| whole(&it), "/a", "", "/a/bridge", "/a"),
        (|it| whole(&it), "", "/proxy", "/bridge?x=1", "/proxy"),
        (nested, "/b", "/proxy", "/a/b/bridge", "/proxy/a/b"),
    ] {
        let (host, _catalog) = start().await;
        let app = mount(host.api(|api| api.prefix(prefix).stripped_prefix(stripped)));
        let desired = Socket::connect(app, path, &[ADA]).await.unwrap().hello("p", json!({})).await;
        let folder = format!("{public}/plugins/test.all/{}", revision(&host, "test.all"));
        assert_eq!(desired[0]["bundleUrl"], format!("{folder}/client.js"));
        assert_eq!(desired[0]["protocolSchemaUrl"], format!("{folder}/protocol.json"));
    }
}

#[tokio::test]
async fn each_way_to_end_has_its_close_code() {
    let (host, _catalog) = start().await;
    let text = |frame: Value| Message::text(frame.to_string());
    let cancel = |version, page| {
        text(json!({ "protocol": version, "type": "rpc-cancel", "pageId": page, "callId": "1" }))
    };
    for (message, code) in [
        (cancel("2", "p"), 1002),
        (Message::binary("{}"), 1003),
        (cancel("1", "another"), 1008),
        (Message::text("x".repeat(4 * FRAME_BYTES + 1)), 1009),
    ] {
        let mut socket = Socket::running(&host).await;
        socket.0.send(message).await.unwrap();
        assert_eq!(socket.close_code().await, code);
    }

    let (mut first, _second) = (Socket::running(&host).await, Socket::running(&host).await);
    assert_eq!(first.close_code().await, 4000);
    let mut bob = Socket::of(&host, "bob").await;
    bob.hello("q", json!({})).await;
    assert_eq!(Socket::of(&host, "ada").await.close_code().await, 1013);
    bob.0.close(None).await.unwrap();
    assert!(soon(bob.0.next()).await.unwrap().unwrap().is_close());
}

#[tokio::test]
async fn a_call_over_the_limit_or_a_bad_frame_costs_only_itself() {
    let (host, _catalog) = start().await;
    let mut socket = Socket::running(&host).await;
    let refusal = socket.ask(call(&host, "test.all", "who", FRAME_BYTES)).await;
    assert!(refusal["errorMessage"].as_str().unwrap().contains("`bridge_frame_bytes`"));
    socket.0.send(Message::text("{".repeat(4 * FRAME_BYTES))).await.unwrap();
    assert_eq!(socket.ask(call(&host, "test.all", "who", 0)).await["result"], "ada");
}

#[tokio::test]
async fn a_pages_calls_and_messages_count_towards_its_viewers_memory() {
    let (host, _catalog) = start_with(1 << 20).await;
    let mut socket = Socket::running(&host).await;
    let with_rows = |method, row: Value, count| {
        let mut frame = call(&host, "test.all", method, 0);
        frame["arguments"]["rows"] = vec![row; count].into();
        frame
    };
    let refusal = socket.ask(with_rows("who", json!({ "": 0 }), 140_000)).await;
    assert!(refusal["errorMessage"].as_str().unwrap().contains("once parsed"), "{refusal}");

    let budget = host.harness.agent().in_flight();
    let ada = harness_core::Actor::user("ada").with_tenant("acme");
    let mut other_work = vec![budget.take(&ada, 128 << 20).unwrap()];
    let heavy = |method| with_rows(method, json!({ "a": 1 }), 20_000);
    socket.send(heavy("wait")).await;
    let refusal = socket.ask(heavy("who")).await;
    assert!(refusal["errorMessage"].as_str().unwrap().contains("`in_flight_bytes`"), "{refusal}");
    socket.ask(json!({ "type": "rpc-cancel", "pageId": "p", "callId": "wait" })).await;
    assert_eq!(socket.ask(heavy("who")).await["result"], "ada");

    let mut second = Socket::of(&host, "ada").await;
    other_work.extend(std::iter::from_fn(|| budget.take(&ada, 16 << 10).ok()));
    second.0.send(Message::text("x".repeat(20 << 10))).await.unwrap();
    assert_eq!(second.close_code().await, 1013);
}

#[tokio::test]
async fn every_call_is_audited_however_it_ends_and_without_its_arguments() {
    let (host, _catalog) = start().await;
    let mut socket = Socket::running(&host).await;
    for (id, method) in [("test.all", "who"), ("test.all", "none"), ("test.staff", "who")] {
        socket.ask(call(&host, id, method, 1)).await;
    }
    socket.send(call(&host, "test.all", "wait", 1)).await;
    socket.ask(json!({ "type": "rpc-cancel", "pageId": "p", "callId": "wait" })).await;

    let records = host.user("admin").get("/api/v1/audit?actor=ada").await.ok()["events"].take();
    assert_eq!(each(&records, "type"), ["bridge.rpc"; 4]);
    let methods = ["test.all/who", "test.all/none", "test.staff/who", "test.all/wait"];
    assert_eq!(each(&records, "capabilityId"), methods);
    let reasons = json!([null, "method_unavailable", "stale_client", "cancelled"]);
    assert_eq!(json!(each(&records, "reason")), reasons);
    assert_eq!(records[0]["revision"], revision(&host, "test.all"));
    assert!(!records.to_string().contains("secret"));
}

#[tokio::test]
async fn shutdown_closes_the_sockets_and_one_that_has_closed_leaves_nothing() {
    let (host, _catalog) = start().await;
    let sockets = || {
        let tree = host.harness.kernel().inspect();
        tree.fibers().flat_map(|fiber| &fiber.effects).filter(|label| *label == "page").count()
    };
    let (mut replaced, mut socket) = (Socket::running(&host).await, Socket::running(&host).await);
    replaced.close_code().await;
    soon(async {
        while sockets() != 1 {
            tokio::task::yield_now().await;
        }
    })
    .await;
    socket.send(call(&host, "test.all", "wait", 0)).await;
    assert_eq!(socket.ask(call(&host, "test.all", "who", 0)).await["result"], "ada");

    soon(host.harness.shutdown()).await.unwrap();
    assert_eq!(socket.close_code().await, 1001);
}

#[tokio::test]
async fn a_file_comes_with_its_digest_and_may_be_kept_for_good() {
    let (host, _catalog) = start().await;
    let folder = format!("/plugins/test.all/{}", revision(&host, "test.all"));
    let (url, digest) = (format!("{folder}/client.js"), hex::encode(Sha256::digest(BUNDLE)));
    let (file, tag) = (host.ada.get(&url).await, format!("\"{digest}\""));
    let kept = host.ada.get(&url).header("if-none-match", &tag).await;
    for (answer, status) in [(&file, 200), (&kept, 304)] {
        assert_eq!((answer.status, answer.header("etag")), (status, Some(&*tag)));
        assert_eq!(answer.header("x-content-sha256"), Some(&*digest));
        assert_eq!(answer.header("cache-control"), Some("private, max-age=31536000, immutable"));
    }
    assert_eq!(file.header("cross-origin-resource-policy"), Some("same-origin"));
    assert_eq!(file.ok(), BUNDLE);
    assert_eq!(host.ada.get(&format!("{folder}/protocol.json")).await.ok(), json!({}));
}

#[tokio::test]
async fn any_other_revision_file_or_role_is_not_found() {
    let (host, catalog) = start().await;
    let url = |id, file| format!("/plugins/{id}/{}/{file}", revision(&host, id));
    let is_gone = async |client: &Client, url: &str| {
        let answer = client.get(url).header("if-none-match", "*").await.fails(404, "NOT_FOUND");
        assert_eq!((answer.header("location"), answer.header("cache-control")), (None, None));
    };
    let (staff, old) = (host.user("chatting-admin"), url("test.all", "client.js"));
    staff.get(&url("test.staff", "client.js")).await.ok();
    is_gone(&host.ada, &url("test.staff", "client.js")).await;
    for file in ["protocol.json", "plugin.toml", "api.json", "..%2Fclient.js", "%FF"] {
        is_gone(&staff, &url("test.staff", file)).await;
    }

    let manager = host.harness.plugins().unwrap();
    let change =
        |change| manager.change("test.all", change, (&manager.plugin("test.all").unwrap()).into());
    fs::write(catalog.path().join("all/client.js"), "// New.").unwrap();
    assert_eq!(host.ada.get(&old).await.ok(), BUNDLE);
    change(Change::Update).await.unwrap();
    is_gone(&host.ada, &old).await;
    assert_eq!(host.ada.get(&url("test.all", "client.js")).await.ok(), "// New.");
    change(Change::Disable).await.unwrap();
    is_gone(&host.ada, &url("test.all", "client.js")).await;
}
