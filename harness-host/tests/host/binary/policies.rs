//! `[[policy]]`, `[approval.TYPE]`, and the keys of `[agent]` that govern calls.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::support::{Api, Home, Host, assert_has};

fn policy(name: &str, decision: &str, keys: &str) -> String {
    format!("[[policy]]\nname = '{name}'\ndecision = '{decision}'\n{keys}\n")
}

async fn serve_team(toml: &str) -> (Host, [Api; 3]) {
    let host = Home::with_team(toml).serve(&[]).await;
    let users = ["ada", "grace", "lin"].map(|id| host.api.with_token(id));
    (host, users)
}

async fn offered(api: &Api) -> Value {
    let listed = api.get("/api/v1/capabilities").await.ok();
    let each = listed["capabilities"].as_array().unwrap().iter();
    each.map(|it| (it["id"].as_str().unwrap(), it["requiresApproval"].clone())).collect()
}

#[tokio::test]
async fn a_policy_applies_where_every_key_that_it_gives_matches() {
    for (keys, echo_and_now) in [
        ("", [403, 403]),
        ("ids = ['e*o', 'other']", [403, 200]),
        ("ids = ['ech']", [200, 200]),
        ("tags = ['money']", [200, 200]),
        ("side_effects = ['read', 'write']", [200, 403]),
        ("risks = ['low']", [403, 403]),
        ("risks = ['medium', 'high']", [200, 200]),
        ("surfaces = ['direct']", [403, 403]),
        ("surfaces = ['agent', 'mcp']", [200, 200]),
        ("unless_roles = ['manager']", [403, 403]),
        ("unless_roles = ['manager', 'chat']", [200, 200]),
        ("input = { required = ['text'] }", [403, 200]),
        (r"input = { required = ['text'], properties.text.pattern = '^[\w-.]+$' }", [403, 200]),
        ("ids = ['echo']\nside_effects = ['read']", [200, 200]),
    ] {
        let (_host, [ada, ..]) = serve_team(&policy("p", "deny", keys)).await;
        let statuses = [ada.echo("hi").await.status, ada.call("now", json!({})).await.status];
        assert_eq!(statuses, echo_and_now, "{keys}");
    }
}

#[tokio::test]
async fn a_pattern_that_cannot_be_decided_counts_as_a_match() {
    let keys = r"input.properties.text.pattern = '^(a|a)*\1b'";
    let (_host, [ada, ..]) = serve_team(&policy("p", "deny", keys)).await;
    assert_eq!(ada.echo("x").await.status, 200);
    assert_eq!(ada.echo(&("a".repeat(30) + "!")).await.status, 403);
}

#[tokio::test]
async fn each_decision_shows_in_the_call_and_in_the_list() {
    for (decision, reason, status, said, list) in [
        ("deny", "reason = 'Not here.'", 403, "Not here.", json!({ "now": false })),
        ("deny", "", 403, "The policy `p` applies.", json!({ "now": false })),
        ("hide", "", 404, "no such capability", json!({ "now": false })),
        ("require-approval", "reason = 'Ask.'", 202, "Ask.", json!({ "echo": true, "now": false })),
    ] {
        let keys = format!("ids = ['echo']\n{reason}");
        let (_host, [ada, ..]) = serve_team(&policy("p", decision, &keys)).await;
        let response = ada.echo("hi").await;
        assert_eq!((response.status, offered(&ada).await), (status, list), "{decision}");
        assert_has(&response.text, said);
    }
}

#[tokio::test]
async fn a_long_text_waits_a_day_for_a_manager_and_a_short_one_runs() {
    let keys = "ids = ['echo']\ninput = { properties = { text = { minLength = 6 } } }
        reason = 'A manager reads long texts.'
        approval = { type = 'manager', expires_seconds = 86400 }
        [approval.manager]\nroles = ['manager']";
    let (_host, [ada, grace, lin]) = serve_team(&policy("long", "require-approval", keys)).await;
    assert_eq!(offered(&ada).await["echo"], false);
    ada.echo("short").await.ok();

    let id = ada.echo("longer").await.held();
    let approval = ada.approval(&id).await;
    let time = |field: &str| approval[field].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert_eq!(time("expiresAt").duration_since(time("createdAt")).as_secs(), 86_400);
    assert_eq!(approval["reasons"], json!(["A manager reads long texts."]));
    grace.approve(&id).await.assert_error(403, "`manager`");
    assert_eq!(lin.approve(&id).await.ok()["outcome"]["data"]["text"], "longer");

    lin.approve(&lin.echo("longest").await.held()).await.assert_error(403, "Someone else");
}

#[tokio::test]
async fn a_type_without_a_table_is_for_another_approver_and_a_table_can_allow_the_requester() {
    let toml = policy("a", "require-approval", "ids = ['echo']")
        + &policy("b", "require-approval", "ids = ['now']\napproval.type = 'confirm'")
        + "[approval.confirm]\nroles = []\nallow_requester = true";
    let (_host, [ada, grace, lin]) = serve_team(&toml).await;
    let echo = ada.echo("hi").await.held();
    lin.approve(&echo).await.assert_error(403, "`default`");
    grace.approve(&echo).await.ok();
    grace.approve(&grace.echo("hi").await.held()).await.assert_error(403, "Someone else");

    let now = ada.call("now", json!({})).await.held();
    grace.approve(&now).await.assert_error(403, "`confirm`");
    assert_eq!(ada.approve(&now).await.ok()["outcome"]["status"], "ok");
}

#[tokio::test]
async fn the_lone_operator_approves_its_own_of_any_type() {
    let (home, keys) = (Home::new(), "approval.type = 'm'\n[approval.m]\nroles = ['manager']");
    home.configure(&policy("p", "require-approval", keys));
    let host = home.serve(&[]).await;
    let id = host.api.echo("hi").await.held();
    assert_eq!(host.api.approve(&id).await.ok()["outcome"]["data"]["text"], "hi");
}

#[tokio::test]
async fn a_fault_in_a_later_policy_is_reported_on_its_own_line() {
    let home = Home::new();
    // The faulty table starts on line 5, and its other keys on line 8.
    for (name, decision, keys, line, fault) in [
        ("first", "deny", "", 6, "another policy has this name"),
        ("approve-high-risk", "deny", "", 6, "another policy has this name"),
        (" ", "deny", "", 6, "cannot be empty"),
        ("p", "allow", "", 7, "`require-approval`, `deny`, `hide`"),
        ("p", "hide", "input = {}", 7, "policy `p`: `hide` is decided before there is an input"),
        ("p", "deny", "approval = {}", 7, "needs the decision `require-approval`"),
        ("p", "deny", "id = ['echo']", 8, "`id`"),
        ("p", "deny", "ids = 'echo'", 8, "sequence"),
        ("p", "deny", "risks = ['severe']", 8, "`critical`"),
        ("p", "deny", "surfaces = ['http']", 8, "`direct`"),
        ("p", "deny", "side_effects = ['delete']", 8, "`destructive`"),
        ("p", "deny", "input = { type = 'text' }", 8, "not a JSON Schema"),
        ("p", "deny", "input = { '$ref' = 'other.json' }", 8, "not a JSON Schema"),
        ("p", "require-approval", "approval = { expires_seconds = 0 }", 8, "seconds, from"),
        ("p", "require-approval", "approval = { expires_seconds = 1e9 }", 8, "to 31622400"),
        ("p", "require-approval", "approval = { roles = [] }", 8, "`roles`"),
        ("p", "deny", "[approval.a]\nrole = []", 9, "`role`"),
        ("p", "deny", "[[policy]]\nname = 'q'", 8, "missing field `decision`"),
    ] {
        home.configure(&(policy("first", "deny", "") + &policy(name, decision, keys)));
        let place = format!("harness.toml, line {line}: ");
        home.fail_to_serve(&[]).await.assert_fails_saying(&[&place, fault]);
    }
}

#[tokio::test]
async fn a_name_that_refers_to_nothing_is_a_warning() {
    let (home, sound) = (Home::new(), "ids = ['echo']\napproval.type = 'manager'");
    home.configure(
        &(policy("sound", "require-approval", sound)
            + &policy("misspelled", "deny", "ids = ['ecoh']")
            + &policy("unexposed", "deny", "surfaces = ['workflow']")
            + "[approval.manager]\n[approval.default]\n[approval.manger]\n"
            + "[agent]\nrequired_policies = ['sound', 'approve-high-risk', 'gone']"),
    );
    let stderr = home.serve(&[]).await.stop().await.stderr;
    let warnings = stderr.lines().filter_map(|line| line.strip_prefix("harness: warning: "));
    let expected = [
        "the policy `misspelled` matches no capability",
        "the policy `unexposed` matches no capability",
        "no policy asks for the approval type `manger`",
        "the required policy `gone` is absent, so every call fails",
    ];
    assert_eq!(warnings.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn calls_fail_while_a_required_policy_is_absent() {
    let required = "[agent]\nrequired_policies = ['p', 'approve-high-risk']\n";
    let present = policy("p", "deny", "ids = ['now']");
    let (_host, [ada, ..]) = serve_team(&format!("{present}{required}")).await;
    ada.echo("hi").await.ok();
    for toml in [required.to_owned(), format!("{present}{required}approve_high_risk = false")] {
        let (_host, [ada, ..]) = serve_team(&toml).await;
        let refused = ada.echo("hi").await;
        assert_eq!(refused.status, 500);
        assert_has(&refused.text, "POLICY_FAILED");
        assert_has(&ada.invoke("s", "1", "/call echo").await.answer(), "POLICY_FAILED");
    }
}

#[tokio::test]
async fn with_strict_audit_a_start_is_on_record_however_soon_the_host_dies() {
    let home = Home::new();
    home.configure("agent.strict_audit = true");
    let host = home.serve(&[]).await;
    host.api.echo("hi").await.ok();
    host.kill().await;
    assert_eq!(home.serve(&[]).await.api.audited("echo").await[..2], ["requested", "started"]);
}
