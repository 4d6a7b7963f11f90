//! `harness run`: turns in the terminal, with no server.

mod brief;
mod input;
mod keyboard;
mod last;
mod question;
mod view;

use std::{collections::HashMap, pin::pin, time::Duration};

use harness_agent::{
    Agent, Approval, ApprovalDecision, ApprovalType, EventKind, Reply, Turn, TurnRequest,
    model::Attachment,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use self::{
    input::{Answer, Input},
    last::LastSession,
    question::Question,
    view::TurnView,
};
use crate::{
    Result, actors,
    args::RunArgs,
    attach,
    config::Config,
    piped, setup,
    signals::{Interrupted, Signals},
    terminal, workspace,
};

pub(crate) async fn run(args: RunArgs) -> Result {
    let mut signals = Signals::catch()?;
    let mut config = Config::load(args.host.config.as_deref())?;
    let (approver, approvals) = terminal_approver();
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
        let mut conversation = Conversation {
            agent,
            signals,
            input,
            approvals,
            questions: HashMap::new(),
            attachments: attach::read(&args.attach, agent.settings().attachment_bytes)?,
            session,
            last,
            json: args.json,
        };
        let outcome = match &message {
            Some(message) => conversation.job(message).await,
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

type Undecided = (Approval, oneshot::Sender<ApprovalDecision>);

/// Passes each approval to the conversation, which owns the terminal.
fn terminal_approver() -> (ApprovalType, mpsc::Receiver<Undecided>) {
    let (ask, approvals) = mpsc::channel(1);
    let approver = actors::operators_rights().inline(move |approval| {
        let (ask, (answer, answered)) = (ask.clone(), oneshot::channel());
        async move {
            ask.send((approval, answer)).await?;
            Ok(answered.await?)
        }
    });
    (approver, approvals)
}

struct Conversation<'a> {
    agent: &'a Agent,
    signals: Signals,
    input: Input,
    approvals: mpsc::Receiver<Undecided>,
    /// What the model has asked in this job, by the id of its call.
    questions: HashMap<String, Question>,
    /// For the next message.
    attachments: Vec<Attachment>,
    session: Option<String>,
    last: LastSession,
    json: bool,
}

impl Conversation<'_> {
    /// A job for each line of standard input. A person carries on after a failure; a script stops.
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
            match self.job(&line).await {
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

    /// A message's turn, and one more for each answer to a question of the model's.
    async fn job(&mut self, message: &str) -> Result {
        self.questions.clear();
        let mut reply = self.turn(message).await?;
        while let Some(wait) = reply.waiting_for.first()
            && let Some(question) = self.questions.remove(&wait.call_id)
        {
            let (answer, earlier) = (self.answer(&question, &reply).await?, reply);
            reply = self.turn(&answer).await?;
            reply.usage += earlier.usage;
            reply.omissions.splice(..0, earlier.omissions);
        }
        if self.json {
            terminal::print_line(serde_json::to_string(&reply)?)?;
        } else if !reply.waiting_for.is_empty() {
            // It waits for something that was asked elsewhere, in a session that `serve` shares.
            terminal::note(format_args!("· {}", reply.message.content));
        } else {
            terminal::note_if_cut(&reply.finish_reason);
        }
        Ok(())
    }

    /// Without an answer the question is withdrawn, or the next message would be taken for one.
    async fn answer(&mut self, question: &Question, waiting: &Reply) -> Result<String> {
        question.show();
        let failure = tokio::select! {
            biased;
            signal = self.signals.next() => {
                terminal::note("");
                signal.into()
            }
            typed = self.input.words(question.prompt()) => match typed {
                Ok(Some(typed)) => return Ok(question.answer(&typed).to_owned()),
                Ok(None) => "the question got no answer, and is withdrawn".into(),
                Err(error) => error,
            },
        };
        self.agent.cancel(&actors::operator(), &waiting.invocation_id).await?;
        Err(failure)
    }

    async fn turn(&mut self, input: &str) -> Result<Reply> {
        let mut request = TurnRequest::new(actors::operator(), input).attached();
        request = self.attachments.drain(..).fold(request, TurnRequest::attach);
        if let Some(session) = &self.session {
            request = request.session(session);
        }
        let request = if self.input.is_attended() { request } else { request.unattended() };
        let request = if self.json { request } else { request.append_only() };
        let mut turn = self.agent.start(request).await?;
        self.session = Some(turn.session_id().to_owned());
        self.last.set(turn.session_id()).await?;

        let mut view = TurnView::default();
        let followed = self.follow(&mut turn, &mut view).await;
        view.finish()?;
        followed?;
        Ok(turn.finish().await?)
    }

    async fn follow(&mut self, turn: &mut Turn, view: &mut TurnView) -> Result {
        let (mut is_queued, mut a_while) = (true, pin!(sleep(Duration::from_secs(2))));
        // An open approval is kept until the turn is cancelled, or it would count as answered.
        let (signal, undecided) = loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => break (signal, None),
                // Before any approval, so that what led up to it is on the screen.
                event = turn.next_event() => {
                    let Some(event) = event? else { return Ok(()) };
                    is_queued = false;
                    if let EventKind::CallStarted { call_id, name, arguments, .. } = &event.kind {
                        let asked = Question::of_call(name, arguments);
                        self.questions.extend(asked.map(|question| (call_id.clone(), question)));
                    }
                    if !self.json {
                        view.show(&event.kind)?;
                    }
                }
                () = &mut a_while, if is_queued => {
                    is_queued = false;
                    // A turn's first event comes after its first hook, so the two look alike.
                    terminal::note(
                        "· waiting for a slow hook, or an earlier turn that may need `harness serve`",
                    );
                }
                Some((approval, mut answer)) = self.approvals.recv() => {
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
        if let Some(mut answer) = undecided {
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
