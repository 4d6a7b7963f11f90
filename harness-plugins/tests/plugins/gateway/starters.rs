//! The starter packages, in a real repository and against a local server.

use harness_plugins::Gateway;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
};

use super::support::*;

const FAILED: &str = "EXECUTION_FAILED";

async fn with_starter(gateway: Gateway, name: &str) -> Host {
    let (_, source) = Gateway::STARTERS.iter().find(|it| it.0 == name).unwrap();
    let host = Host::start(gateway).await;
    host.define(&format!("scratch.{name}"), source).await.unwrap();
    host
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

#[tokio::test]
async fn repo_context_shows_searches_and_reads_within_bounds() {
    let repo = Repo::new();
    repo.git("init");
    for name in ["AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "README.md"] {
        repo.write(name, "long ".repeat(3000));
    }
    repo.write("src/AGENTS.md", "Nearest.");
    repo.write("src/a.txt", "one\r\nNeedle\r\nthree");
    repo.write("long.txt", "line\n".repeat(1000));
    repo.write("empty.txt", "");
    repo.write(".gitignore", "ignored");
    repo.write("ignored", "needle");
    repo.write(".env", "needle");
    let host = with_starter(repo.gateway(), "repo_context").await;
    let call = async |tool: &str, input| {
        host.invoke("scratch.repo_context", &format!("repo_context_{tool}"), input).await
    };

    let overview = call("get", json!({ "path": "src" })).await.unwrap();
    assert_eq!(overview["entries"], json!(["src/AGENTS.md", "src/a.txt"]));
    let nearest = json!({ "path": "src/AGENTS.md", "text": "Nearest.", "truncated": false });
    assert_eq!(overview["instructions"][1], nearest);
    assert!(overview.to_string().len() < 34_000);
    assert_eq!(call("get", json!({})).await.unwrap()["instructions"][0]["path"], "AGENTS.md");

    let found = call("search", json!({ "query": "needle", "ignore_case": true })).await.unwrap();
    assert_eq!(found["matches"], json!([{ "path": "src/a.txt", "line": 2, "text": "Needle" }]));

    for (input, expected) in [
        (json!({ "path": "src/a.txt", "start_line": 2, "end_line": 9 }), json!([3, 3, false])),
        (json!({ "path": "long.txt" }), json!([400, 1000, true])),
        (json!({ "path": "empty.txt" }), json!([0, 0, false])),
    ] {
        let read = call("read", input).await.unwrap();
        assert_eq!(json!([read["endLine"], read["totalLines"], read["truncated"]]), expected);
    }
    assert_fails(
        call("read", json!({ "path": "src/a.txt", "start_line": 4 })).await,
        FAILED,
        "has 3",
    );
    assert_fails(call("read", json!({ "path": ".env" })).await, FAILED, "not permitted");

    repo.git("remote add origin https://ada:SECRET@example.test/a.git");
    let config = call("read", json!({ "path": ".git/config" })).await.unwrap();
    assert_has(&config["text"], "https://[redacted]@example.test");

    repo.write("wide.txt", format!("{}\n", "😀\"".repeat(99)).repeat(500));
    for (tool, input) in [
        ("read", json!({ "path": "wide.txt" })),
        ("search", json!({ "query": "😀", "max_results": 500 })),
    ] {
        let cut = call(tool, input).await.unwrap();
        assert!((20_000..60_000).contains(&cut.to_string().len()) && cut["truncated"] == true);
    }
}

#[tokio::test]
async fn git_worktree_reads_its_own_folder_and_shows_no_secret() {
    let repo = Repo::new();
    repo.git("init -b main");
    repo.write("app/a.txt", "one\n");
    let host = with_starter(repo.gateway_in("app").allow_run("git").unwrap(), "git_worktree").await;
    let call = async |tool, input| host.invoke("scratch.git_worktree", tool, input).await;
    let unborn = call("git_snapshot", json!({})).await.unwrap();
    assert_eq!(json!([unborn["branch"], unborn["head"]]), json!(["main", null]));

    repo.commit("first");
    repo.write("app/a.txt", "two\n");
    repo.write("app/deep/.env.local", "SECRET=1\n");
    repo.write("beside.txt", "SECRET\n");
    repo.commit("second");
    repo.write("app/new é.txt", "");
    repo.write("beside.txt", "changed");
    let before = repo.files();
    let snapshot = call("git_snapshot", json!({})).await.unwrap();
    assert_eq!(snapshot["changes"], json!([{ "status": "??", "path": "new é.txt" }]));
    assert_eq!(each(&snapshot["commits"], "subject"), json!(["second", "first"]));

    let compared = call("git_compare", json!({ "base": "HEAD~1" })).await.unwrap();
    assert_eq!(each(&compared["files"], "path"), json!(["a.txt", "deep/.env.local"]));
    assert_has(&compared["patch"], "-one\n+two");
    assert!(!compared.to_string().contains("SECRET"), "{compared}");
    for base in ["--output=out", "HEAD:app/deep/.env.local", "absent"] {
        assert_fails(call("git_compare", json!({ "base": base })).await, FAILED, "not a commit");
    }
    assert_eq!(repo.files(), before);
}

#[tokio::test]
async fn network_probe_looks_up_connects_and_fetches() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (open, shut) = (server.local_addr().unwrap(), closed.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = server.accept().await {
            if let Ok(1..) = stream.read(&mut [0; 4096]).await {
                let head = "HTTP/1.1 302 Found\r\nlocation: /next\r\ncontent-length: 9000\r\n\r\n";
                stream.write_all((head.to_owned() + &"x".repeat(9000)).as_bytes()).await.ok();
            }
        }
    });
    let repo = Repo::new();
    let gateway = repo.gateway().allow_net("127.0.0.1").unwrap();
    let host = with_starter(gateway, "network_probe").await;
    let call = async |tool, input| host.invoke("scratch.network_probe", tool, input).await;

    let found = call("dns_lookup", json!({ "host": "127.0.0.1" })).await.unwrap();
    assert_eq!(found["addresses"], json!([{ "address": "127.0.0.1", "family": 4 }]));
    for (address, is_open) in [(open, true), (shut, false)] {
        let probed =
            call("tcp_probe", json!({ "host": "127.0.0.1", "port": address.port() })).await;
        assert_eq!(probed.unwrap()["open"], is_open);
    }
    let got = call("http_probe", json!({ "url": format!("http://{open}/") })).await.unwrap();
    assert_eq!(
        json!([got["status"], got["headers"]["location"], got["truncated"]]),
        json!([302, "/next", true])
    );
    assert_eq!(got["body"], "x".repeat(4096));
    let refused =
        call("http_probe", json!({ "url": format!("http://localhost:{}/", open.port()) })).await;
    assert_fails(refused, FAILED, "--allow-net localhost");
}
