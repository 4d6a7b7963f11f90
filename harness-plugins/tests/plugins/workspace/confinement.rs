//! What is kept from the agent, and from actors without the role.

use harness_agent::{CallRequest, ErrorCode};
use harness_core::Actor;
use serde_json::json;

use super::support::{Desk, worker};

const SECRETS: [&str; 6] =
    [".env", ".ENV.local", "sub/.env", ".envs/key", "state/token", "../outside"];

async fn with_secrets() -> Desk {
    let desk = Desk::new().await;
    SECRETS.iter().for_each(|path| desk.write(path, "KEY=SECRET\n"));
    desk
}

#[tokio::test]
async fn no_tool_or_preview_tells_what_a_secret_holds() {
    let desk = with_secrets().await;
    for secret in SECRETS {
        desk.link("link", secret);
        let whole = desk.path(secret).display().to_string();
        for path in [secret, &whole, &format!("sub/../{secret}"), "link"] {
            let edit = |old| json!({ "path": path, "oldText": old, "newText": "" });
            let refusals = [
                desk.refusal("files.read", json!({ "path": path })).await,
                desk.refusal("files.list", json!({ "path": path })).await,
                desk.refusal("files.search", json!({ "path": path, "query": "KEY" })).await,
                desk.refusal("files.write", json!({ "path": path, "content": "" })).await,
                desk.refusal("files.edit", edit("KEY=S")).await,
            ];
            assert!(!refusals.concat().contains("SECRET"), "{refusals:?}");
            // A right guess and a wrong one get the same answer.
            assert_eq!(refusals[4], desk.refusal("files.edit", edit("KEY=X")).await);
        }
    }
}

#[tokio::test]
async fn a_walk_passes_over_secrets_and_links_to_them() {
    let desk = with_secrets().await;
    desk.link("file", ".env");
    desk.link("folder", "state");
    let listed = desk.ok("files.list", json!({ "depth": 9 })).await;
    assert_eq!(listed["entries"], json!(["file", "folder", "sub/"]));
    for glob in [None, Some(".env*"), Some("**/token")] {
        let found = desk.ok("files.search", json!({ "query": "KEY", "glob": glob })).await;
        assert_eq!(found["matches"], json!([]));
    }
}

#[tokio::test]
async fn instructions_that_are_a_link_bring_no_secret_into_the_prompt() {
    let desk = with_secrets().await;
    for secret in SECRETS {
        desk.link("AGENTS.md", secret);
        let (prompt, _) = desk.offered(worker()).await;
        assert!(prompt.contains("cannot be read") && !prompt.contains("SECRET"), "{prompt}");
    }
    desk.write("docs/rules.md", "Use tabs.");
    desk.link("AGENTS.md", "docs/rules.md");
    assert!(desk.offered(worker()).await.0.ends_with("Use tabs."));
}

#[tokio::test]
async fn what_git_or_the_gateway_would_run_is_never_written() {
    let desk = Desk::new().await;
    for path in [".git/hooks/pre-commit", "sub/.git/config", ".harness/plugins/a.mjs", ".HARNESS/a"]
    {
        desk.write(path, "old");
        desk.link("link", path);
        for path in [path, "link", &format!("{path}.new")] {
            for (id, input) in [
                ("files.write", json!({ "path": path, "content": "new" })),
                ("files.edit", json!({ "path": path, "oldText": "old", "newText": "new" })),
            ] {
                assert_eq!(desk.call(id, input).await.code(), Some(ErrorCode::Forbidden), "{path}");
            }
        }
    }
}

#[tokio::test]
async fn an_actor_without_the_role_sees_none_of_it() {
    let desk = Desk::new().await;
    desk.write("AGENTS.md", "Use tabs.");
    let guest = || Actor::user("guest").with_roles(["chat", "admin"]);
    assert_eq!(desk.offered(guest()).await, (String::new(), 0));
    assert_eq!(desk.offered(worker()).await.1, 6);
    for capability in desk.agent.catalog() {
        let called = desk.agent.call(CallRequest::new(guest(), &capability.id, json!({}))).await;
        assert_eq!(called.unwrap().code(), Some(ErrorCode::CapabilityNotFound));
    }
}

#[tokio::test]
async fn the_file_that_an_env_link_leads_to_is_as_closed_as_the_link() {
    let desk = Desk::new().await;
    desk.write("config/local", "KEY=SECRET\n");
    desk.write("config/other", "KEY=plain\n");
    desk.link(".env.local", "config/local");
    desk.link("alias", "config/local");
    for path in ["config/local", "alias"] {
        let read = desk.refusal("files.read", json!({ "path": path })).await;
        let write = desk.refusal("files.write", json!({ "path": path, "content": "" })).await;
        assert!(read.contains("`.env` file links to") && write == read, "{read}; {write}");
    }
    let found = desk.ok("files.search", json!({ "query": "KEY" })).await.to_string();
    assert!(found.contains("plain") && !found.contains("SECRET"), "{found}");
}
