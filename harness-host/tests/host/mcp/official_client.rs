//! The official TypeScript client, driven by `official_client.js`.

use serde_json::{Value, json};

use super::{
    client::{LEGACY, MODERN, WAYS, Way},
    fixture::{Host, Waiter, tool},
    node,
};
use crate::binary::support::{Home, Process, TOKEN};

fn play(home: &Home, scenario: &str, version: &str, server: &Value) -> Process {
    let script = "harness-host/tests/host/mcp/official_client.js";
    node::run(home, script, &[scenario, version, &server.to_string()])
}

fn play_against(host: &Host, home: &Home, scenario: &str, way: Way) -> Process {
    let (version, server) = match way {
        Way::Stdio(version) => (version, json!({ "port": host.stdio_address.port() })),
        Way::Http(version) => (version, json!({ "url": host.url(), "token": "guest" })),
    };
    play(home, scenario, version, &server)
}

/// Waits for the scenario's pause at `label`, and gives the rest of what it said there.
async fn paused_at(client: &mut Process, label: &str) -> String {
    client.stderr.wait_for(label).await;
    let said = client.stderr.wait_for(";\n").await;
    said.split_once(label).unwrap().1.split(';').next().unwrap().trim().to_owned()
}

async fn resume(client: &mut Process) {
    client.type_in("\n").await;
}

#[tokio::test]
async fn it_lists_calls_and_follows_an_approval_that_is_decided_on_the_command_line() {
    let home = Home::new();
    home.configure(
        "[[policy]]\nname = 'risky'\nids = ['echo']\ndecision = 'require-approval'\n\
         input = { properties = { text = { const = 'risky' } } }\nreason = 'It is risky.'",
    );
    let host = home.serve(&[]).await;
    for way in WAYS {
        let (version, server) = match way {
            Way::Stdio(version) => (version, json!({ "command": env!("CARGO_BIN_EXE_harness") })),
            Way::Http(version) => {
                (version, json!({ "url": format!("{}/mcp", host.api.url()), "token": TOKEN }))
            }
        };
        let mut client = play(&home, "tour", version, &server);
        let approval = paused_at(&mut client, "asked for").await;
        host.client(&["approvals", "approve", &approval]).await.ok();
        resume(&mut client).await;

        let expected = json!({
            "version": version,
            "tools": ["approval_status", "deferred_result", "echo", "now"],
            "echoed": { "isError": false, "status": "ok", "data": { "text": "hi" } },
            "invalid": [true, "INPUT_INVALID"],
            "asked": [false, "approval-required"],
            "before": "pending",
            "after": ["consumed", { "status": "ok", "data": { "text": "risky" } }],
        });
        assert_eq!(client.finish().await.json(), expected, "{way:?}");
    }
}

#[tokio::test]
async fn two_tokens_see_different_tools() {
    let home = Home::new().with("STAFF", "staffs-token").with("GUEST", "guests-token");
    home.configure(
        "[[token]]\nenv = 'STAFF'\nactor = { id = 'staff', roles = ['chat', 'staff'] }\n\
         [[token]]\nenv = 'GUEST'\nactor = { id = 'guest', roles = ['chat'] }\n\
         [[policy]]\nname = 'staff'\nids = ['now']\ndecision = 'hide'\nunless_roles = ['staff']",
    );
    let host = home.serve(&[]).await;
    for version in [LEGACY, MODERN] {
        let names = async |token: &str| {
            let server = json!({ "url": format!("{}/mcp", host.api.url()), "token": token });
            play(&home, "names", version, &server).finish().await.json()
        };
        assert_eq!(
            names("staffs-token").await,
            json!(["approval_status", "deferred_result", "echo", "now"])
        );
        assert_eq!(
            names("guests-token").await,
            json!(["approval_status", "deferred_result", "echo"])
        );
    }
}

#[tokio::test]
async fn its_abort_signal_reaches_the_handler() {
    for way in WAYS {
        let waiter = Waiter::default();
        let (host, home) = (Host::with([waiter.tool()]).await, Home::new());
        let mut client = play_against(&host, &home, "cancellation", way);
        paused_at(&mut client, "calling").await;
        waiter.assert_starts().await;
        resume(&mut client).await;

        paused_at(&mut client, "aborted").await;
        waiter.assert_is_cancelled().await;
        resume(&mut client).await;
        assert_eq!(client.finish().await.json(), "aborted", "{way:?}");
    }
}

#[tokio::test]
async fn it_hears_of_a_new_tool() {
    for way in WAYS {
        let (host, home) = (Host::with([tool("first")]).await, Home::new());
        let mut client = play_against(&host, &home, "changes", way);
        paused_at(&mut client, "listening").await;
        host.mount(tool("second")).await;
        resume(&mut client).await;

        let lists = json!([
            ["approval_status", "deferred_result", "first"],
            ["approval_status", "deferred_result", "first", "second"]
        ]);
        assert_eq!(client.finish().await.json(), lists, "{way:?}");
    }
}
