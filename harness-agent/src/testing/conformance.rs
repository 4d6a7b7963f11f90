//! What every way of calling capabilities must do, whoever wrote it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use harness_core::{Actor, Mount};
use serde_json::{Value, json};

use crate::{
    Agent, ApprovalDecision, AuditKind, AuditQuery, Call, Capability, Decision, Demand,
    HandlerError, NoInput, Paging, Policy, Risk, Surface,
};

/// An adapter as its clients reach it, for [`Conformance`]. Its methods may panic.
pub trait Adapter {
    /// The tool names that it offers `actor`.
    fn list(&self, actor: &Actor) -> impl Future<Output = Vec<String>>;

    /// Calls the capability whose id and tool name are both `name`, and gives its envelope.
    fn call(&self, actor: &Actor, name: &str, input: Value) -> impl Future<Output = Value>;
}

/// The suite that each adapter passes. Mount its [`plugins`](Self::plugins) in an agent that
/// audits to its store, put the adapter in front, and [`run`](Self::run) it.
#[derive(Debug)]
pub struct Conformance {
    surface: Surface,
    payments: Arc<AtomicUsize>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Amount {
    amount: u32,
}

impl Conformance {
    /// For an adapter whose calls must arrive on `surface`.
    pub fn new(surface: Surface) -> Self {
        Self { surface, payments: Arc::default() }
    }

    /// The actors that the adapter must be able to act as: a member of staff, and a guest.
    pub fn actors() -> [Actor; 2] {
        let actor = |id| Actor::user(id).with_tenant("conformance").with_roles(["chat"]);
        [actor("staff").with_roles(["chat", "staff"]), actor("guest")]
    }

    /// The capabilities that the suite calls.
    pub fn plugins(&self) -> Vec<Mount> {
        let read =
            |name: &str| Capability::read(name, name, |it: Amount, _| async move { Ok(it.amount) });
        let whoami =
            |_: Value, call: Call| async move { Ok(json!([call.actor().id(), call.surface()])) };
        let fail = |it: Amount, _| async move {
            Err::<(), _>(if it.amount == 0 {
                HandlerError::public("Say more.")
            } else {
                "a secret".into()
            })
        };
        let payments = Arc::clone(&self.payments);
        let pay = move |_: Amount, call: Call| {
            payments.fetch_add(1, Ordering::SeqCst);
            async move { Ok(json!({ "payer": call.actor().id(), "card": "4242" })) }
        };
        let staff_only = Policy::discovery("staff-only", |call| {
            if call.actor().has_role("staff") { Decision::Allow } else { Decision::Hide }
        });
        let limits = Policy::new("limits", |call| match call.input()["amount"].as_u64() {
            Some(..=100) => Decision::Allow,
            Some(..=1000) => Demand::new("That is a lot.").into(),
            _ => Decision::deny("That is too much."),
        });

        let exposed = [
            Capability::pure("whoami", "whoami", whoami).input_schema(json!({ "type": "object" })),
            read("internal").policy(staff_only),
            Capability::read("fail", "fail", fail),
            Capability::read("stall", "stall", |_: NoInput, _| {
                std::future::pending::<Result<(), _>>()
            })
            .timeout(Duration::from_millis(1)),
            Capability::write("pay", "pay", pay)
                .policy(limits)
                .redact_output(|it| it["card"] = "…".into()),
        ];
        let all = [Surface::Agent, Surface::Mcp, Surface::Direct, Surface::Workflow];
        let elsewhere = read("elsewhere").expose(all.into_iter().filter(|it| *it != self.surface));
        let capabilities =
            exposed.into_iter().map(|it| it.expose([self.surface])).chain([elsewhere]);
        capabilities.map(|capability| capability.risk(Risk::Low).into()).collect()
    }

    /// # Panics
    /// At the first rule that the adapter breaks.
    pub async fn run(&self, agent: &Agent, adapter: &impl Adapter) {
        check_visibility(adapter).await;
        self.check_envelopes(adapter).await;
        self.check_governance(agent, adapter).await;
    }

    async fn check_envelopes(&self, adapter: &impl Adapter) {
        let [staff, _] = &Self::actors();
        let posing = json!({ "actor": "guest", "surface": "workflow" });
        let me = json!({ "status": "ok", "data": ["staff", self.surface] });
        assert_eq!(
            adapter.call(staff, "whoami", posing).await,
            me,
            "the adapter fixes actor and surface"
        );

        let invalid = adapter.call(staff, "pay", json!({ "amount": "all" })).await;
        assert_eq!(invalid["error"]["code"], "INPUT_INVALID");
        assert_eq!(invalid["error"]["details"][0]["path"], "/amount");

        let public = adapter.call(staff, "fail", json!({ "amount": 0 })).await;
        let error = json!({ "code": "EXECUTION_FAILED", "message": "Say more.", "retryable": false, "details": [] });
        assert_eq!(public, json!({ "status": "error", "error": error }));
        let private = adapter.call(staff, "fail", json!({ "amount": 1 })).await;
        assert_eq!(private["error"]["code"], "EXECUTION_FAILED");
        assert!(!private.to_string().contains("secret"), "a private error was passed on");

        assert_eq!(adapter.call(staff, "stall", json!({})).await["error"]["code"], "TIMEOUT");
    }

    async fn check_governance(&self, agent: &Agent, adapter: &impl Adapter) {
        let [_, guest] = &Self::actors();
        let pay = |amount: u32| adapter.call(guest, "pay", json!({ "amount": amount }));
        let paid = json!({ "status": "ok", "data": { "payer": "guest", "card": "…" } });
        assert_eq!(pay(100).await, paid, "the output is redacted");
        assert_eq!(pay(1001).await["error"]["code"], "POLICY_DENIED");

        let waiting = pay(1000).await;
        assert_eq!(waiting["status"], "approval-required");
        assert_eq!(pay(1000).await, waiting, "a repeated call gets the same approval");
        assert_eq!(self.payments.load(Ordering::SeqCst), 1, "only the allowed call has run");

        let manager = Actor::user("manager").with_tenant("conformance").with_roles(["approve"]);
        let id = waiting["approvalId"].as_str().expect("the envelope names its approval");
        let approval =
            agent.decide(id, ApprovalDecision::approve(manager)).await.expect("it can be decided");
        assert_eq!(json!(approval.outcome), paid, "it runs as its requester");
        assert_eq!(self.payments.load(Ordering::SeqCst), 2);

        let query = AuditQuery::default().capability("pay").actor("guest");
        let records =
            agent.audit(guest.tenant(), &query, Paging::first(100)).await.expect("a store").items;
        assert!(records.iter().all(|record| record.surface == self.surface));
        let count = |kind| records.iter().filter(|record| record.kind == kind).count();
        let kinds = [AuditKind::Requested, AuditKind::Denied, AuditKind::Completed];
        assert_eq!(kinds.map(count), [4, 1, 2], "every call is audited");
    }
}

async fn check_visibility(adapter: &impl Adapter) {
    let [staff, guest] = &Conformance::actors();
    let offered = async |actor| {
        let listed = adapter.list(actor).await;
        ["whoami", "internal", "elsewhere"].map(|name| listed.iter().any(|it| it == name))
    };
    assert_eq!(offered(staff).await, [true, true, false], "what staff are offered");
    assert_eq!(offered(guest).await, [true, false, false], "what a guest is offered");
    assert_eq!(adapter.call(staff, "internal", json!({ "amount": 7 })).await["data"], 7);

    let unknown = adapter.call(guest, "nothing", json!({})).await;
    assert_eq!(unknown["error"]["code"], "CAPABILITY_NOT_FOUND");
    for name in ["internal", "elsewhere"] {
        for input in [json!({ "amount": 7 }), json!({ "amount": "seven" })] {
            assert_eq!(
                adapter.call(guest, name, input).await,
                unknown,
                "`{name}` gives itself away"
            );
        }
    }
}
