//! A gateway on the folder `current`, spoken to frame by frame.

use serde_json::{Value, json};

use crate::binary::support::{Home, Process, eventually};

/// Its tool `run` runs whatever code a test sends. `body` is on line 2, at the end of `apply`.
pub(super) fn module(body: &str) -> String {
    let start = r#"export async function apply(ctx) { const state = {};
        ctx.tool({ name: "run", description: "A test.", inputSchema: { type: "object", required: ["code"] } },
            ({ code }) => eval(`(async () => { ${code} })()`));"#;
    format!("{}\n{body}\n}}\n", start.replace('\n', " "))
}

/// The arguments of `cordis_invoke` that run `code` in a scratch package.
pub(super) fn running(package: &str, code: &str) -> Value {
    json!({ "scope": "scratch", "package": package, "tool": "run", "arguments": { "code": code } })
}

pub(super) struct Server {
    pub(super) process: Process,
    last_id: u64,
}

impl Server {
    pub(super) async fn start(home: &Home, flags: &[&str]) -> Self {
        Self::of(home.spawn(&[&["mcp", "--workspace", "."], flags].concat())).await
    }

    pub(super) async fn of(process: Process) -> Self {
        let mut server = Self { process, last_id: 0 };
        let client = json!({ "name": "test", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        server.request("initialize", params).await;
        server
    }

    async fn send(&mut self, method: &str, params: Value) -> String {
        self.last_id += 1;
        let id = format!("request {};", self.last_id);
        let frame = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.process.type_in(&format!("{frame}\n")).await;
        id
    }

    /// Every line that the server has printed must be a frame.
    pub(super) async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        eventually("a whole frame", async || {
            let output = self.process.stdout.wait_for(&id).await;
            let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            let mut frames = lines.map(|line| serde_json::from_str::<Value>(line).expect(line));
            frames.find(|frame| frame["id"] == id).map(|mut frame| frame["result"].take())
        })
        .await
    }

    /// Does not wait for the answer.
    pub(super) async fn begin(&mut self, tool: &str, input: Value) {
        self.send("tools/call", json!({ "name": format!("cordis_{tool}"), "arguments": input }))
            .await;
    }

    pub(super) async fn call(&mut self, tool: &str, input: Value) -> Value {
        let params = json!({ "name": format!("cordis_{tool}"), "arguments": input });
        let mut result = self.request("tools/call", params).await;
        let content = result["structuredContent"].take();
        let text: Value =
            serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!((&text, result["isError"] == true), (&content, content["error"].is_object()));
        assert!(content["catalogVersion"].is_u64(), "{content}");
        content
    }

    pub(super) async fn define(&mut self, name: &str, source: &str) {
        let defined = self.call("define", json!({ "name": name, "source": source })).await;
        assert_eq!(defined["running"], true, "{defined}");
    }

    /// Waits for a package that is still loading.
    pub(super) async fn invoke(&mut self, input: Value) -> Value {
        eventually("the package to load", async || {
            Some(self.call("invoke", input.clone()).await)
                .filter(|it| !it.to_string().contains("still loading"))
        })
        .await
    }
}
