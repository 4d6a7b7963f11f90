//! Images and PDFs, from a message or a result to the model and the store.

mod delivery;
mod keeping;
mod omissions;

use futures::TryStreamExt;
use harness_agent::{
    Capability, NoInput, Reply,
    model::{Attachment, ModelError, ModelErrorKind},
    testing::{Script, TestAgent},
};

use crate::{compaction::check_history, support::*};

/// A large GIF whose bytes are text that ends in `label`, which is its name too.
pub(crate) fn image(label: &str) -> Attachment {
    Attachment::new(format!("GIF89a~~~~~~ {label}")).unwrap().with_name(label)
}

fn pdf(label: &str) -> Attachment {
    Attachment::new(format!("%PDF-1.7 {label}")).unwrap().with_name(label)
}

/// A write that attaches `shot`.
pub(crate) fn camera(shot: Attachment) -> Capability {
    exposed(Capability::write("camera", "Take a picture.", move |_: NoInput, call| {
        std::future::ready(call.attach(shot.clone()).map(|()| "taken").map_err(Into::into))
    }))
}

pub(crate) fn refusal() -> Script {
    Script::error(ModelError::new(ModelErrorKind::BadRequest, "Could not process it."))
}

async fn show(agent: &TestAgent, attachment: Attachment) -> Reply {
    agent.ask(TestAgent::request("Look.").attach(attachment)).await.unwrap()
}

/// The label of each attachment in each request, read from the bytes that the model was sent.
fn all_seen(agent: &TestAgent) -> Vec<String> {
    let label = |it: &Attachment| {
        String::from_utf8_lossy(it.data()).rsplit(' ').next().unwrap_or_default().to_owned()
    };
    let requests = agent.model().requests().into_iter();
    let labels = requests.map(|request| {
        Vec::from_iter(request.messages.iter().flat_map(|it| it.attachments()).map(label)).join(" ")
    });
    labels.collect()
}

fn seen(agent: &TestAgent) -> String {
    all_seen(agent).pop().unwrap()
}

/// Asserts that a strict provider takes each request, and that the log gives back exactly those.
async fn check_requests(agent: &TestAgent) {
    let sent = agent.model().requests();
    sent.iter().for_each(|request| assert_eq!(check_history(&request.messages), Ok(())));
    let rebuilt: Vec<_> = session(agent).await.requests().try_collect().await.unwrap();
    assert_eq!(rebuilt, sent);
}
