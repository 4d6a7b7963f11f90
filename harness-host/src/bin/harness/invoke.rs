//! `harness invoke` and `harness cancel`: one job on a running host.

use std::{io, pin::pin, time::Duration};

use harness_agent::{
    Wait, WaitKind,
    model::{Attachment, FinishReason},
};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Result,
    args::{CancelArgs, InvokeArgs},
    attach,
    client::{Client, Failure},
    commands::text,
    piped,
    signals::Signals,
    terminal::{note, note_if_cut, print_line},
};

/// The host has its own limit, and this one only keeps a wrong path from filling the memory.
const MAX_ATTACHMENT_BYTES: usize = 256 << 20;

pub(crate) async fn invoke(args: InvokeArgs) -> Result {
    let (mut signals, client) = (Signals::catch()?, Client::new(&args.client)?);
    let id = args.id.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
    let invocation = Invocation { client, id };
    let reply = match &args.prompt {
        Some(prompt) => {
            let attachments = attach::read(&args.attach, MAX_ATTACHMENT_BYTES)?;
            let input = piped::message(prompt, &mut signals).await?;
            invocation.or_cancel(invocation.run(&input, &attachments, &args), signals).await?
        }
        // This command did not start the job, so leaving it does not stop that.
        None => tokio::select! {
            reply = invocation.end_of_job() => reply?,
            signal = signals.next() => return Err(signal.into()),
        },
    };
    Ok(print_reply(&invocation, &reply, &args).await?)
}

pub(crate) async fn cancel(args: CancelArgs) -> Result {
    let invocation = Invocation { client: Client::new(&args.client)?, id: args.id };
    invocation.client.send(invocation.request(Method::DELETE)).await?;
    Ok(match args.client.json {
        true => print_line(json!({ "invocationId": invocation.id })),
        false => print_line(format_args!("cancelled {}, unless it had ended", invocation.id)),
    }?)
}

struct Invocation {
    client: Client,
    id: String,
}

impl Invocation {
    fn request(&self, method: Method) -> RequestBuilder {
        self.client.request(method, &["agent", "invocations", &self.id])
    }

    async fn run(
        &self,
        input: &str,
        attachments: &[Attachment],
        args: &InvokeArgs,
    ) -> Result<Value, Failure> {
        let InvokeArgs { session, steer, tools, .. } = args;
        // `--tools ''` is one empty name, and means none.
        let tools = tools.as_ref().map(|names| {
            names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect::<Vec<_>>()
        });
        let mut body =
            json!({ "input": input, "sessionId": session, "steer": steer, "tools": tools });
        if !attachments.is_empty() {
            body["attachments"] = json!(attachments);
        }
        let reply = self.client.json(self.request(Method::POST).json(&body)).await?;
        if !args.wait || waits(&reply).is_empty() {
            return Ok(reply);
        }
        // It takes two requests, so that whoever is watching learns what to do meanwhile.
        note(text(&reply["message"]["content"]));
        self.note_waits(&reply).await;
        self.end_of_job().await
    }

    async fn note_waits(&self, reply: &Value) {
        for Wait { kind, id, .. } in waits(reply) {
            if kind == WaitKind::Approval {
                note(format_args!(
                    "· waiting for approval: harness approvals show|approve|reject {id}"
                ));
                continue;
            }
            // The reply has the question only if the model wrote no text of its own.
            let execution = self.client.request(Method::GET, &["executions", &id]);
            let envelope = self.client.json(execution).await.unwrap_or_default();
            let message = envelope["message"].as_str().unwrap_or_default();
            if !text(&reply["message"]["content"]).contains(message) {
                message.lines().for_each(|line| note(format_args!("? {line}")));
            }
            let session = text(&reply["sessionId"]);
            note(format_args!("· waiting for the result of {id}"));
            note(format_args!("· to answer a question: harness invoke --session {session} ANSWER"));
        }
    }

    async fn end_of_job(&self) -> Result<Value, Failure> {
        self.client.json(self.request(Method::GET).query(&[("wait", "job")])).await
    }

    /// Gives what `answered` does, and cancels the job on a signal.
    async fn or_cancel(
        &self,
        answered: impl Future<Output = Result<Value, Failure>>,
        mut signals: Signals,
    ) -> Result<Value> {
        let (mut answered, id) = (pin!(answered), &self.id);
        // Without the id, a second try would be a second turn.
        let rejoin =
            format!("the turn may go on; repeat the command with `--id {id}` to get its answer");
        let outcome = tokio::select! {
            outcome = &mut answered => outcome,
            signal = signals.next() => {
                // Only the turn's own outcome tells whether it was stopped in time.
                let outcome = tokio::select! {
                    outcome = &mut answered => outcome,
                    failure = self.insist_on_cancelling() => {
                        return Err(format!("cannot cancel: {failure}; {rejoin}").into());
                    }
                    again = signals.next() => {
                        note(format_args!("· {rejoin}"));
                        return Err(again.into());
                    }
                };
                if outcome.as_ref().is_err_and(|failure| failure.has_code("CANCELLED")) {
                    return Err(signal.into());
                }
                outcome
            }
        };
        outcome.map_err(|failure| match failure.leaves_doubt() {
            true => format!("{failure}; {rejoin}").into(),
            false => failure.into(),
        })
    }

    /// Ends only if the host does not take the cancellation.
    async fn insist_on_cancelling(&self) -> Failure {
        loop {
            match self.client.send(self.request(Method::DELETE)).await {
                Ok(_) => std::future::pending().await,
                // It has overtaken the request that it is to cancel.
                Err(failure) if failure.has_code("NOT_FOUND") => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Err(failure) => return failure,
            }
        }
    }
}

async fn print_reply(invocation: &Invocation, reply: &Value, args: &InvokeArgs) -> io::Result<()> {
    if args.client.json {
        return print_line(reply);
    }
    print_line(text(&reply["message"]["content"]))?;
    if let Ok(reason) = FinishReason::deserialize(&reply["finishReason"]) {
        note_if_cut(&reason);
    }
    for omission in reply["omissions"].as_array().into_iter().flatten() {
        note(format_args!("· {}", text(&omission["message"])));
    }
    if !waits(reply).is_empty() {
        let id = text(&reply["invocationId"]);
        invocation.note_waits(reply).await;
        note(format_args!("· to await the end: harness invoke --id {id} --wait"));
        note(format_args!("· to withdraw it: harness cancel {id}"));
    }
    if args.session.is_none() {
        note(format_args!("· to continue: --session {}", text(&reply["sessionId"])));
    }
    Ok(())
}

fn waits(reply: &Value) -> Vec<Wait> {
    Vec::deserialize(&reply["waitingFor"]).unwrap_or_default()
}
