//! Clients of `harness serve` that stop sending or reading.

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::support::{Home, Host, Mock, Point, TOKEN, assert_has, eventually, patiently};

async fn send(host: &Host, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(host.api.address()).await.unwrap();
    socket.write_all(text.as_bytes()).await.unwrap();
    socket
}

async fn rest(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    patiently("the host to hang up", socket.read_to_end(&mut bytes)).await.ok();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[tokio::test]
async fn unfinished_heads_make_way_for_new_ones_and_never_push_out_a_request() {
    let mock = Mock::start().await;
    let limits = "limits.idle_connections = 3\nlimits.head_seconds = 3600";
    let host = Home::using(&mock, limits).serve(&[]).await;
    let hold = mock.hold_next(Point::BeforeHead);
    let slow = host.api.begin("s", "1", "hello");
    hold.reached().await;

    // One that has had an answer counts again from then on.
    let health = format!("GET /health HTTP/1.1\r\nhost: {}\r\n", host.api.address());
    let mut sockets = vec![send(&host, &format!("{health}\r\n{health}")).await];
    sockets[0].read_u8().await.unwrap();
    for _ in 0..9 {
        sockets.push(send(&host, &health).await);
    }
    let mut newest = sockets.split_off(7);
    for socket in sockets {
        rest(socket).await;
    }
    newest[0].write_all(b"connection: close\r\n\r\n").await.unwrap();
    assert_has(&rest(newest.remove(0)).await, "200 OK");

    hold.release();
    assert_eq!(slow.await.unwrap().unwrap().answer(), "You said hello");
}

#[tokio::test]
async fn a_head_may_have_32_kib_unless_the_file_allows_more() {
    let mock = Mock::start().await;
    for (limits, kib, status) in
        [("", 31, "200"), ("", 32, "431"), ("limits.head_bytes = 100000", 90, "200")]
    {
        let home = Home::using(&mock, limits);
        let host = home.serve(&[]).await;
        let head = format!(
            "GET /health HTTP/1.1\r\nhost: {}\r\nconnection: close\r\nx-pad: {}\r\n\r\n",
            host.api.address(),
            "a".repeat(kib << 10),
        );
        assert_has(&rest(send(&host, &head).await).await, &format!("HTTP/1.1 {status}"));
    }
}

#[tokio::test]
async fn the_connection_of_a_reader_that_stalls_is_closed() {
    const BYTES: usize = 7 << 20;
    let mock = Mock::start().await;
    let limits = "limits.stall_seconds = 2\nlimits.tool_result_bytes = 8000000";
    let home = Home::using(&mock, limits);
    let host = home.serve(&[]).await;
    let body = json!({ "input": { "text": "a".repeat(BYTES) } }).to_string();
    let request = format!(
        "POST /api/v1/capabilities/echo HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {TOKEN}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        host.api.address(),
        body.len(),
    );
    let mut socket = send(&host, &request).await;
    let mut status = [0; 12];
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");

    // Only a write can tell that the other end has gone, without reading.
    eventually("the host to hang up", async || socket.write_all(b"\n").await.err()).await;
    assert!(rest(socket).await.len() < BYTES);
}
