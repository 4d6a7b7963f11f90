//! The binary on SQLite, through curl.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(folder: &Path) -> Self {
        let process = Command::new(env!("CARGO_BIN_EXE_customer-support"))
            .args(["--listen", "127.0.0.1:0", "--database"])
            .arg(folder.join("support.db"))
            .stdout(Stdio::piped())
            .spawn();
        let mut server = Self { process: process.unwrap(), url: String::new() };
        let mut lines = BufReader::new(server.process.stdout.as_mut().unwrap()).lines();
        server.url = lines.next().unwrap().unwrap().strip_prefix("Open ").unwrap().to_owned();
        server
    }

    fn curl(&self, path: &str, arguments: &[&str]) -> String {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--max-time", "60", "--noproxy", "*"]).args(arguments);
        String::from_utf8(curl.arg(format!("{}{path}", self.url)).output().unwrap().stdout).unwrap()
    }

    fn post(&self, user: &str, path: &str, body: Value) -> Value {
        let token = format!("Authorization: Bearer demo-{user}");
        let accept = "Accept: application/json, text/event-stream";
        let json = "Content-Type: application/json";
        let text =
            self.curl(path, &["-H", &token, "-H", accept, "-H", json, "-d", &body.to_string()]);
        // MCP may answer with an event stream.
        let event = text.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        serde_json::from_str(event.unwrap_or(&text)).unwrap()
    }

    fn mcp(&self, user: &str, method: &str, params: Value) -> Value {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.post(user, "/agent/mcp", request)["result"].take()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[test]
fn the_applications_sign_in_is_the_agents_too() {
    let folder = TempDir::new().unwrap();
    let server = Server::start(folder.path());
    let jar = folder.path().join("cookies");
    let browser = ["-b", jar.to_str().unwrap(), "-c", jar.to_str().unwrap()];
    let get = |path| server.curl(path, &browser);
    let post = |path, form| server.curl(path, &[&browser[..], &["-d", form]].concat());

    assert!(server.curl("/agent/", &["--location"]).contains("Sign in as one of these"));
    assert_eq!(post("/sign-in", "user=nobody"), "There is no such user.");
    for way_out in ["/sign-out", "/agent/api/v1/logout"] {
        post("/sign-in", "user=gil");
        let home = get("/");
        assert!(home.contains("Telescope") && !home.contains("Rain jacket"), "{home}");
        assert!(get("/agent/api/v1/me").contains(r#""tenant":"globex""#));
        let cookies = std::fs::read_to_string(&jar).unwrap();
        assert!(!cookies.contains("demo-gil"), "{cookies}");
        post(way_out, "");
        std::fs::write(&jar, cookies).unwrap();
        assert!(get("/agent/api/v1/me").contains("UNAUTHENTICATED"));
    }
}

#[tokio::test]
async fn the_home_page_shows_markup_as_text() {
    let folder = TempDir::new().unwrap();
    let server = Server::start(folder.path());
    let url = format!("sqlite://{}/support.db", folder.path().display());
    let mut database = SqliteConnection::connect(&url).await.unwrap();
    sqlx::query("UPDATE customers SET name = '<b>Erin'").execute(&mut database).await.unwrap();

    let home = server.curl("/", &["--oauth2-bearer", "demo-sam"]);
    assert!(home.contains("<td>&lt;b&gt;Erin</td>"), "{home}");
}

#[test]
fn the_scripted_model_understands_all_that_its_help_lists() {
    let folder = TempDir::new().unwrap();
    let server = Server::start(folder.path());
    let say = |id: usize, input: &str| {
        let path = format!("/agent/api/v1/agent/invocations/{id}");
        let reply = server.post("sam", &path, json!({ "input": input }));
        reply["message"]["content"].as_str().unwrap().to_owned()
    };
    let help = say(0, "help");
    let sentences: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("- ")).collect();
    assert_eq!(sentences.len(), 10);
    for (id, sentence) in (1..).zip(sentences) {
        let answer = say(id, sentence);
        assert!(answer != help && !answer.contains("did not work"), "{sentence}: {answer}");
    }
}

#[test]
fn mcp_serves_the_organisations_reads_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let server = Server::start(folder.path());
    let listed = server.mcp("mia", "tools/list", json!({}));
    let names: Vec<_> = listed["tools"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    let reads = [
        "approval_status", // Harness's own
        "customers_get",
        "customers_search",
        "deferred_result", // Harness's own
        "orders_checkRefundEligibility",
        "orders_get",
        "orders_list",
    ];
    assert_eq!(names, reads);

    let call = |user, name: &str, arguments: Value| {
        let params = json!({ "name": name, "arguments": arguments });
        server.mcp(user, "tools/call", params)["structuredContent"].take()
    };
    let erin = json!({ "customerId": 1 });
    assert_eq!(call("mia", "customers_get", erin.clone())["data"]["email"], "e***@example.com");
    assert_eq!(call("gia", "customers_get", erin)["error"]["message"], "There is no customer 1.");
    let refund = call("mia", "orders_refund", json!({ "orderId": 1001, "amountCents": 1 }));
    assert_eq!(refund["error"]["code"], "CAPABILITY_NOT_FOUND");
    assert_eq!(server.post("nobody", "/agent/mcp", json!({}))["error"]["code"], "UNAUTHENTICATED");
}

#[test]
fn only_the_operator_changes_plugins() {
    let folder = TempDir::new().unwrap();
    let server = Server::start(folder.path());
    let list = |token| server.curl("/agent/api/control/v1/plugins", &["--oauth2-bearer", token]);
    assert!(list("demo-oli").contains(r#""state":"active""#));
    assert!(list("demo-mia").contains("FORBIDDEN"));
}

#[test]
fn two_processes_start_at_once_on_one_file_and_stop_cleanly() {
    let folder = TempDir::new().unwrap();
    let servers = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| Server::start(folder.path()))).map(|it| it.join().unwrap())
    });
    for mut server in servers {
        assert_eq!(server.curl("/", &[]).matches("Sam Sample").count(), 1);
        let terminate = format!("kill -TERM {}", server.process.id());
        Command::new("sh").args(["-c", &terminate]).status().unwrap();
        assert!(server.process.wait().unwrap().success());
    }
}
