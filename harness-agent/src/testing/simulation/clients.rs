//! Clients that repeat each request, on any host, until it is answered.

use futures::FutureExt;
use harness_core::Actor;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{host::Host, model::Ledger};
use crate::{
    Agent, ApprovalDecision, ApprovalQuery, Error, Paging, TurnRequest, testing::TestAgent,
};

const AT_ONCE: usize = 8;
pub(super) const SESSIONS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug)]
pub(super) enum Request {
    Ask { session: &'static str, invocation: String },
    Cancel { invocation: String },
    ListPending,
    Decide { approval: String, approves: bool },
}

/// A definite answer: what was given, or the code of a refusal that a repeat would get too.
pub(super) type Told = Result<Value, &'static str>;

type Attempt = JoinHandle<Result<Value, Error>>;

impl Request {
    async fn send(self, agent: Agent) -> Result<Value, Error> {
        let (user, approver): (Actor, _) = (TestAgent::actor(), TestAgent::approver());
        Ok(match self {
            Self::Ask { session, invocation } => {
                let request = TurnRequest::new(user, &invocation).session(session);
                json!(agent.ask(request.invocation(invocation)).await?)
            }
            Self::Cancel { invocation } => json!(agent.cancel(&user, &invocation).await?),
            Self::ListPending => {
                let pending = ApprovalQuery::pending();
                json!(agent.approvals(&approver, &pending, Paging::default()).await?.items)
            }
            Self::Decide { approval, approves } => {
                let decide =
                    if approves { ApprovalDecision::approve } else { ApprovalDecision::reject };
                json!(agent.decide(&approval, decide(approver)).await?)
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Clients {
    pub(super) ledger: Ledger,
    /// Every request that was sent, since one that got no answer may have had its effect too.
    pub(super) sent: Vec<Request>,
    pub(super) told: Vec<(Request, Told)>,
    pub(super) open: Vec<(Request, Option<Attempt>)>,
    is_closing: bool,
}

impl Clients {
    pub(super) fn start_no_more(&mut self) {
        self.is_closing = true;
    }

    pub(super) fn are_done(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn step(&mut self, hosts: &[Host]) {
        if !self.is_closing && self.open.len() < AT_ONCE && fastrand::u8(..4) == 0 {
            let request = self.invent();
            self.begin(request);
        }
        for (request, task) in std::mem::take(&mut self.open) {
            let task = match task {
                Some(task) if !task.is_finished() => Some(task),
                Some(task) => match task.now_or_never() {
                    Some(Ok(Err(Error::Store(_) | Error::ShuttingDown))) => None,
                    Some(Ok(answer)) => {
                        self.hear(request, answer.map_err(|error| error.code()));
                        continue;
                    }
                    Some(Err(death)) if death.is_panic() => panic!("{request:?}: {death}"),
                    _ => None,
                },
                None => (fastrand::u8(..3) == 0).then(|| {
                    let host = &hosts[fastrand::usize(..hosts.len())];
                    host.serve(|agent| request.clone().send(agent))
                }),
            };
            self.open.push((request, task));
        }
    }

    fn begin(&mut self, request: Request) {
        self.sent.push(request.clone());
        self.open.push((request, None));
    }

    fn invent(&self) -> Request {
        let recent = fastrand::choice(&self.sent[self.sent.len().saturating_sub(12)..]);
        match (fastrand::u8(..10), recent) {
            (0, Some(Request::Ask { invocation, .. })) => {
                Request::Cancel { invocation: invocation.clone() }
            }
            (1, Some(again)) => again.clone(),
            (2..6, _) => Request::ListPending,
            _ => {
                let session = SESSIONS[fastrand::usize(..SESSIONS.len())];
                Request::Ask { session, invocation: self.ledger.nonce() }
            }
        }
    }

    fn hear(&mut self, request: Request, told: Told) {
        if let (Request::ListPending, Ok(Value::Array(pending))) = (&request, &told) {
            // Two approvers race for each, not always of one mind. Some are left to expire.
            for approval in pending.iter().filter(|_| fastrand::u8(..3) == 0) {
                for approves in [fastrand::u8(..4) > 0, fastrand::u8(..4) > 0] {
                    let approval = approval["id"].as_str().unwrap_or_default().to_owned();
                    self.begin(Request::Decide { approval, approves });
                }
            }
        } else {
            self.told.push((request, told));
        }
    }
}
