//! `harness run`: turns in the terminal, with no server.

mod brief;
mod input;
mod keyboard;
mod last;
mod view;

use std::{pin::pin, time::Duration};

use harness_agent::{Agent, Approval, ApprovalDecision, ApprovalType, Turn, TurnRequest};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use self::{
    input::{Answer, Input},
    last::LastSession,
    view::TurnView,
};
use crate::{
    Result, actors,
    args::RunArgs,
    config::Config,
    piped, setup,
    signals::{Interrupted, Signals},
    terminal, workspace,
};

pub(crate) async fn run(args: RunArgs) -> Result {
    let mut signals = Signals::catch()?;
    let mut config = Config::load(args.host.config.as_deref())?;
    let (approver, questions) = terminal_approver();
    let builder = setup::builder(&args.host, &mut config)?.plugin(approver).take_over_work(false);
    let (message, input) = match &args.prompt {
        Some(prompt) => (Some(piped::message(prompt, &mut signals).await?), Input::for_answers()),
        None => (None, Input::standard()),
    };

    setup::with_harness(builder, &args.host, &config, signals, async |harness, signals| {
        setup::report_broken_plugins(harness);
        if args.host.gateway {
            workspace::report_broken_modules(harness).await;
        }
        let last = LastSession::of(harness, args.host.workspace.as_deref())?;
        let session =
            if args.r#continue { Some(last.resume(harness).await?) } else { args.session.clone() };
        let (agent, is_new) = (harness.agent(), session.is_none());
        let mut conversation =
            Conversation { agent, signals, input, questions, session, last, json: args.json };
        let outcome = match &message {
            Some(message) => conversation.turn(message).await,
            None => conversation.converse().await,
        };
        if let (Ok(()), true, Some(id), false) = (&outcome, is_new, conversation.session, args.json)
        {
            terminal::note(format_args!("· to continue: --continue, or --session {id}"));
        }
        outcome
    })
    .await
}

type Question = (Approval, oneshot::Sender<ApprovalDecision>);

/// Passes each approval to the conversation, which owns the terminal.
fn terminal_approver() -> (ApprovalType, mpsc::Receiver<Question>) {
    let (ask, questions) = mpsc::channel(1);
    let approver = actors::operators_rights().inline(move |approval| {
        let (ask, (answer, answered)) = (ask.clone(), oneshot::channel());
        async move {
            ask.send((approval, answer)).await?;
            Ok(answered.await?)
        }
    });
    (approver, questions)
}

struct Conversation<'a> {
    agent: &'a Agent,
    signals: Signals,
    input: Input,
    questions: mpsc::Receiver<Question>,
    session: Option<String>,
    last: LastSession,
    json: bool,
}

impl Conversation<'_> {
    /// A turn for each line of standard input. A person carries on after a failure; a script stops.
    async fn converse(&mut self) -> Result {
        let is_person = self.input.is_person();
        if is_person {
            terminal::note("· Ctrl-C stops a turn, and Ctrl-D leaves");
        }
        loop {
            let Some(line) = self.message().await? else { return Ok(()) };
            if line.trim().is_empty() {
                continue;
            }
            match self.turn(&line).await {
                Err(error) if is_person => match error.downcast_ref() {
                    Some(Interrupted::Terminate) => return Err(error),
                    Some(Interrupted::CtrlC) => terminal::note("· stopped"),
                    None => terminal::report(&error),
                },
                outcome => outcome?,
            }
        }
    }

    async fn message(&mut self) -> Result<Option<String>> {
        let is_person = self.input.is_person();
        let mut line = pin!(self.input.message());
        loop {
            tokio::select! {
                biased;
                // A second Ctrl-C, meant for the turn, can come before the editor has the keys.
                signal = self.signals.next() => if !is_person || signal != Interrupted::CtrlC {
                    return Err(signal.into());
                },
                line = &mut line => return line,
            }
        }
    }

    async fn turn(&mut self, input: &str) -> Result {
        let mut request = TurnRequest::new(actors::operator(), input).attached();
        if let Some(session) = &self.session {
            request = request.session(session);
        }
        let request = if self.json { request } else { request.append_only() };
        let mut turn = self.agent.start(request).await?;
        self.session = Some(turn.session_id().to_owned());
        self.last.set(turn.session_id()).await?;

        let mut view = TurnView::default();
        let followed = self.follow(&mut turn, &mut view).await;
        view.finish()?;
        followed?;
        let reply = turn.finish().await?;
        if self.json {
            terminal::print_line(serde_json::to_string(&reply)?)?;
        } else {
            terminal::note_if_cut(&reply.finish_reason);
        }
        Ok(())
    }

    async fn follow(&mut self, turn: &mut Turn, view: &mut TurnView) -> Result {
        let (mut is_queued, mut a_while) = (true, pin!(sleep(Duration::from_secs(2))));
        // An open question is kept until the turn is cancelled, or it would count as answered.
        let (signal, open_question) = loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => break (signal, None),
                // Before any question, so that what led up to it is on the screen.
                event = turn.next_event() => match event? {
                    Some(_) if self.json => is_queued = false,
                    Some(event) => {
                        is_queued = false;
                        view.show(&event.kind)?;
                    }
                    None => return Ok(()),
                },
                () = &mut a_while, if is_queued => {
                    is_queued = false;
                    // A turn's first event comes after its first hook, so the two look alike.
                    terminal::note(
                        "· waiting for a slow hook, or an earlier turn that may need `harness serve`",
                    );
                }
                Some((approval, mut answer)) = self.questions.recv() => {
                    view.end_line()?;
                    tokio::select! {
                        biased;
                        signal = self.signals.next() => {
                            terminal::note("");
                            break (signal, Some(answer));
                        }
                        () = answer.closed() => terminal::note(""),
                        decision = ask(&mut self.input, &approval) => drop(answer.send(decision?)),
                    }
                }
            }
        };
        turn.cancel().await?;
        if let Some(mut answer) = open_question {
            answer.closed().await;
        }
        Err(signal.into())
    }
}

async fn ask(input: &mut Input, approval: &Approval) -> Result<ApprovalDecision> {
    view::show_approval(approval);
    let operator = actors::operator();
    Ok(match input.answer("Allow it? [y/N, or say why not] ").await? {
        Answer::Yes => ApprovalDecision::approve(operator),
        Answer::No => ApprovalDecision::reject(operator),
        Answer::Reason(words) => ApprovalDecision::reject(operator).comment(words),
    })
}
