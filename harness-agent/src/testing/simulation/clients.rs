//! Clients that repeat each request, on any host, until it is answered.

use futures::FutureExt;
use harness_core::Actor;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{follower::Follower, host::Host, model::Ledger};
use crate::{
    Agent, ApprovalDecision, ApprovalQuery, CallRequest, Error, Paging, TurnRequest,
    testing::TestAgent,
};

const AT_ONCE: usize = 10;
pub(super) const SESSIONS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug)]
pub(super) enum Request {
    Ask {
        session: &'static str,
        invocation: String,
        steers: bool,
    },
    AwaitJob {
        invocation: String,
    },
    Cancel {
        invocation: String,
    },
    /// Its nonce is its idempotency key too.
    Call {
        tool: &'static str,
        nonce: String,
    },
    ListPending,
    Decide {
        approval: String,
        approves: bool,
        correction: Option<Value>,
    },
    Complete {
        execution: String,
        result: String,
    },
}

/// A definite answer: what was given, or the code of a refusal that a repeat would get too.
pub(super) type Told = Result<Value, String>;

type Attempt = JoinHandle<Result<Value, Error>>;

impl Request {
    async fn send(self, agent: Agent) -> Result<Value, Error> {
        let (user, approver): (Actor, _) = (TestAgent::actor(), TestAgent::approver());
        Ok(match self {
            Self::Ask { session, invocation, steers } => {
                let request =
                    TurnRequest::new(user, &invocation).session(session).invocation(invocation);
                json!(agent.ask(if steers { request.steer() } else { request }).await?)
            }
            Self::AwaitJob { invocation } => {
                json!(agent.turn(&user, &invocation).await?.finish_job().await?)
            }
            Self::Call { tool, nonce } => {
                let request = CallRequest::new(user, tool, json!({ "nonce": nonce }));
                json!(agent.call(request.idempotency_key(nonce)).await?)
            }
            Self::Complete { execution, result } => {
                json!(agent.complete(&execution, Ok(result.into())).await?)
            }
            Self::Cancel { invocation } => json!(agent.cancel(&user, &invocation).await?),
            Self::ListPending => {
                let pending = ApprovalQuery::pending();
                json!(agent.approvals(&approver, &pending, Paging::default()).await?.items)
            }
            Self::Decide { approval, approves, correction } => {
                let decide =
                    if approves { ApprovalDecision::approve } else { ApprovalDecision::reject };
                let decision =
                    correction.into_iter().fold(decide(approver), ApprovalDecision::input);
                json!(agent.decide(&approval, decision).await?)
            }
        })
    }
}

pub(super) struct Answered {
    /// Its place in `sent`.
    pub(super) request: usize,
    pub(super) told: Told,
    /// How many requests had been sent by then.
    pub(super) sent: usize,
}

#[derive(Default)]
pub(super) struct Clients {
    pub(super) ledger: Ledger,
    /// Every request that was sent, since one that got no answer may have had its effect too.
    pub(super) sent: Vec<Request>,
    pub(super) told: Vec<Answered>,
    /// By their places in `sent`.
    pub(super) open: Vec<(usize, Option<Attempt>)>,
    /// One for each of the [`SESSIONS`].
    pub(super) followers: Vec<Follower>,
    /// How many of the ledger's starts have been looked at for a result to give.
    starts_seen: usize,
    is_closing: bool,
}

impl Clients {
    pub(super) fn new() -> Self {
        Self { followers: SESSIONS.map(Follower::new).into(), ..Self::default() }
    }

    pub(super) fn start_no_more(&mut self) {
        self.is_closing = true;
    }

    pub(super) fn are_done(&self, logs: &[Vec<Value>]) -> bool {
        self.open.is_empty()
            && self.followers.iter().zip(logs).all(|(it, log)| it.has_caught_up(log))
    }

    pub(super) fn step(&mut self, hosts: &[Host]) {
        if !self.is_closing && self.open.len() < AT_ONCE && fastrand::u8(..4) == 0 {
            let request = self.invent();
            self.begin(request);
        }
        self.give_results();
        self.followers.iter_mut().for_each(|follower| follower.step(hosts));
        for (request, task) in std::mem::take(&mut self.open) {
            let task = match task {
                Some(task) if !task.is_finished() => Some(task),
                Some(task) => match task.now_or_never() {
                    Some(Ok(Err(Error::Store(_) | Error::ShuttingDown))) => None,
                    Some(Ok(answer)) => {
                        self.hear(request, answer.map_err(|error| error.code().to_owned()));
                        continue;
                    }
                    Some(Err(death)) if death.is_panic() => {
                        panic!("{:?}: {death}", self.sent[request])
                    }
                    _ => None,
                },
                None => (fastrand::u8(..3) == 0).then(|| {
                    let host = &hosts[fastrand::usize(..hosts.len())];
                    host.serve(|agent| self.sent[request].clone().send(agent))
                }),
            };
            self.open.push((request, task));
        }
    }

    fn begin(&mut self, request: Request) {
        self.open.push((self.sent.len(), None));
        self.sent.push(request);
    }

    fn invent(&self) -> Request {
        let recent = fastrand::choice(&self.sent[self.sent.len().saturating_sub(12)..]);
        match (fastrand::u8(..14), recent) {
            (0, Some(Request::Ask { invocation, .. })) => {
                Request::Cancel { invocation: invocation.clone() }
            }
            (1, Some(Request::Ask { invocation, .. })) => {
                Request::AwaitJob { invocation: invocation.clone() }
            }
            (2..4, Some(again)) => again.clone(),
            (4..6, _) => {
                let tool = ["send", "put", "pay", "job"][fastrand::usize(..4)];
                Request::Call { tool, nonce: self.ledger.nonce() }
            }
            (6..12, _) => Request::ListPending,
            _ => {
                let session = SESSIONS[fastrand::usize(..SESSIONS.len())];
                Request::Ask {
                    session,
                    invocation: self.ledger.nonce(),
                    steers: fastrand::u8(..3) == 0,
                }
            }
        }
    }

    /// Some come before their handlers have returned, some race, and some never come.
    fn give_results(&mut self) {
        let start = self.ledger.0.lock().starts.get(self.starts_seen).cloned();
        let Some(start) = start.filter(|_| fastrand::u8(..3) == 0) else { return };
        self.starts_seen += 1;
        for _ in 0..if matches!(start.tool, "job" | "ask") { fastrand::u8(..3) } else { 0 } {
            let (execution, result) = (start.execution_id.clone(), self.ledger.nonce());
            self.begin(Request::Complete { execution, result });
        }
    }

    fn hear(&mut self, request: usize, told: Told) {
        let (Request::ListPending, Ok(Value::Array(pending))) = (&self.sent[request], &told) else {
            return self.told.push(Answered { request, told, sent: self.sent.len() });
        };
        // Two approvers race for each, not always of one mind. Some are left to expire.
        for approval in pending.iter().filter(|_| fastrand::u8(..3) == 0) {
            for approves in [fastrand::u8(..4) > 0, fastrand::u8(..4) > 0] {
                let corrected = json!({ "nonce": approval["input"]["nonce"], "corrected": true });
                let correction = (approves && fastrand::u8(..5) == 0).then_some(corrected);
                let approval = approval["id"].as_str().unwrap_or_default().to_owned();
                self.begin(Request::Decide { approval, approves, correction });
            }
        }
    }
}
