use std::{net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
};

use super::support::{Place, Script};

/// Keeps each request as text. `/307/URL` redirects, and an unknown path echoes the body.
struct Server {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = Arc::clone(&server.requests);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(BufReader::new(stream), Arc::clone(&requests)));
            }
        });
        server
    }

    fn fetch(&self, path: &str, options: &str) -> String {
        format!("(await ctx.fetch('http://{}{path}', {options}))", self.address)
    }

    fn last(&self) -> String {
        self.requests.lock().last().unwrap().clone()
    }
}

async fn answer(mut stream: BufReader<TcpStream>, requests: Arc<Mutex<Vec<String>>>) -> Option<()> {
    let mut head = String::new();
    while stream.read_line(&mut head).await.ok()? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    requests.lock().push(format!("{head}{}", String::from_utf8_lossy(&body)));
    let (status, more, body) = match &head.split(' ').nth(1)?[1..] {
        "silent" => std::future::pending().await,
        "loop" => ("302", "location: /loop".to_owned(), Vec::new()),
        "large" => ("200", "x-a: 1".to_owned(), vec![b'x'; (8 << 20) + 1]),
        "largest" => ("200", "x-a: 1".to_owned(), vec![b'x'; 8 << 20]),
        "absent" => ("404", "X-A: 1\r\nX-A: 2".to_owned(), br#"{"a":1}"#.to_vec()),
        path if path.starts_with("30") => (&path[..3], format!("location: {}", &path[4..]), body),
        _ => ("200", "x-a: 1".to_owned(), body),
    };
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n{more}\r\n\r\n"
    );
    stream.write_all(&[head.as_bytes(), &body].concat()).await.ok()
}

async fn granted(addresses: &[SocketAddr]) -> Script {
    Place::with(&[]).script(&format!("net = {}", json!(addresses))).await
}

#[tokio::test]
async fn a_server_that_is_not_granted_hears_nothing_even_by_redirect() {
    let (near, far) = (Server::start().await, Server::start().await);
    let script = granted(&[near.address]).await;
    let (remedy, port) = (format!("add \"{}\" to `net`", far.address), far.address.port());
    for code in [
        far.fetch("/", "{}"),
        near.fetch(&format!("/302/http://{}/", far.address), "{}"),
        near.fetch(&format!("/307//308///{}/", far.address), "{}"),
        format!("ctx.fetch('http://{}@{}/')", near.address, far.address),
        format!("ctx.net.probe('127.0.0.1', {port})"),
    ] {
        script.fails(&code, &remedy).await;
    }
    script.fails(&near.fetch("/302/data:,a", "{}"), "http://").await;
    script.fails(&near.fetch("/", "{ headers: { Host: 'other.test' } }"), "cannot be sent").await;
    assert_eq!(*far.requests.lock(), [""; 0]);

    let any_port = Place::with(&[]).script("net = ['127.0.0.1']").await;
    assert_eq!(any_port.get(&far.fetch("/", "{}")).await["status"], 200);
}

#[tokio::test]
async fn redirects_change_a_request_as_in_a_browser() {
    let (near, far) = (Server::start().await, Server::start().await);
    let script = granted(&[near.address, far.address]).await;
    for (status, method, after) in [
        (301, "post", "GET"),
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
        (307, "POST", "POST"),
        (308, "POST", "POST"),
    ] {
        let options = format!("{{ method: '{method}', body: 'sent' }}");
        let response = script.get(&near.fetch(&format!("/{status}//end"), &options)).await;
        assert_eq!(response["redirected"], true);
        assert_eq!(response["url"], format!("http://{}/end", near.address));
        let last = near.last();
        assert!(last.starts_with(&format!("{after} /end")), "{last}");
        assert_eq!([last.ends_with("sent"), last.contains("content-type")], [after != "GET"; 2]);
    }
    let secrets = "{ headers: { Authorization: 'secret', Cookie: 'secret' } }";
    script.get(&near.fetch("/302//end", secrets)).await;
    assert_eq!(near.last().matches("secret").count(), 2);
    script.get(&near.fetch(&format!("/302/http://{}/", far.address), secrets)).await;
    assert!(!far.last().contains("secret"));

    assert_eq!(script.get(&near.fetch("/302//end", "{ redirect: 'manual' }")).await["status"], 302);
    script.fails(&near.fetch("/302//end", "{ redirect: 'error' }"), "redirects").await;
    script.fails(&near.fetch("/loop", "{}"), "over 10 redirects").await;
}

#[tokio::test]
async fn bodies_are_text_or_bytes() {
    let server = Server::start().await;
    let script = granted(&[server.address]).await;
    let echo = |body: &str| server.fetch("/", &format!("{{ method: 'POST', body: {body} }}"));
    assert_eq!(script.get(&format!("{}.text()", echo("'né 😀'"))).await, "né 😀");
    let bytes = format!("[...await {}.bytes()]", echo("new Uint8Array([1, 0, 255]).subarray(1)"));
    assert_eq!(script.get(&bytes).await, json!([0, 255]));
    let form = format!("{}.text()", echo("new URLSearchParams({ a: 'b c' })"));
    assert_eq!(script.get(&form).await, "a=b+c");
    assert!(server.last().contains("x-www-form-urlencoded"));
    script.fails(&echo("{ a: 1 }"), "JSON.stringify").await;

    let absent = server.fetch("/absent", "undefined");
    let code = format!("[{absent}.ok, {absent}.headers.get('X-a'), await {absent}.json()]");
    assert_eq!(script.get(&code).await, json!([false, "1, 2", { "a": 1 }]));
}

#[tokio::test]
async fn a_response_is_bounded_in_size_and_time() {
    let server = Server::start().await;
    let script = granted(&[server.address]).await;
    script.fails(&server.fetch("/large", "{}"), "TOO_LARGE").await;
    let cut = server.fetch("/large", "{ maxBytes: 2 }");
    assert_eq!(
        script.get(&format!("[{cut}.truncated, await {cut}.text()]")).await,
        json!([true, "xx"])
    );
    script.fails(&server.fetch("/silent", "{ timeoutMs: 20 }"), "TIMEOUT").await;
    script
        .fails(&server.fetch("/silent", "{ signal: AbortSignal.timeout(20) }"), "TimeoutError")
        .await;
    assert_eq!(script.0.unload().await, [""; 0]);
}

#[tokio::test]
async fn a_probe_tells_open_from_closed() {
    // Bound and never listened on, so that no other test is given the port.
    let (server, closed) = (Server::start().await, TcpSocket::new_v4().unwrap());
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = closed.local_addr().unwrap();
    let script = granted(&[server.address, closed]).await;
    for (address, is_open) in [(server.address, true), (closed, false)] {
        let code = format!("ctx.net.probe('127.0.0.1', {})", address.port());
        assert_eq!(script.get(&code).await["open"], is_open);
    }
    script.fails(&format!("ctx.fetch('http://{closed}')"), "NETWORK_ERROR").await;
    let found = script.get("ctx.net.lookup('127.0.0.1')").await;
    assert_eq!(found, json!([{ "address": "127.0.0.1", "family": 4 }]));
    script.fails("ctx.net.lookup('localhost')", "PERMISSION_DENIED").await;
}

#[tokio::test]
async fn a_response_may_have_eight_mebibytes_and_come_after_ten_redirects() {
    let server = Server::start().await;
    let script = granted(&[server.address]).await;
    let largest = server.fetch("/largest", "{}");
    assert_eq!(script.get(&format!("(await {largest}.text()).length")).await, 8 << 20);
    script.fails(&server.fetch("/large", "{}"), "over 8388608 bytes").await;

    let after = |redirects| server.fetch(&("/302/".repeat(redirects) + "/end"), "{}");
    assert_eq!(script.get(&after(10)).await["status"], 200);
    script.fails(&after(11), "over 10 redirects").await;
}

#[tokio::test]
async fn by_default_a_request_has_30_seconds() {
    let server = Server::start().await;
    let (script, clock) = (granted(&[server.address]).await, crate::support::StoppedClock::new());
    let fetch = server.fetch("/silent", "{ signal: null }");
    script.get(&format!("void (globalThis.late = (async () => {fetch})())")).await;
    while server.requests.lock().is_empty() {
        tokio::task::yield_now().await;
    }
    clock.advance(std::time::Duration::from_millis(29_990)).await;
    script.get(&server.fetch("/", "{}")).await;
    assert_eq!(script.get("Promise.race([late, 'waiting'])").await, "waiting");
    clock.advance(std::time::Duration::from_millis(20)).await;
    script.fails("late", "TIMEOUT: no answer in 30s").await;
}
