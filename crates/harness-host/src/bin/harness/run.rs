//! `harness run`: turns in the terminal, with no server.

use std::io::{self, IsTerminal, Write};

use harness_agent::{Agent, Turn, TurnRequest};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    Result,
    args::RunArgs,
    config::Config,
    setup,
    signals::{Interrupted, Signals},
    terminal::{self, TurnView},
};

pub(crate) async fn run(args: RunArgs) -> Result {
    let signals = Signals::catch()?;
    let mut config = Config::load(args.host.config.as_deref())?;
    let builder = setup::builder(&args.host, &mut config)?.take_over_turns(false);

    setup::with_harness(builder, &args.host, async |harness| {
        let (agent, session) = (harness.agent(), args.session.clone());
        let mut conversation = Conversation { agent, signals, session, json: args.json };
        let outcome = match &args.prompt {
            Some(prompt) => conversation.turn(prompt).await,
            None => conversation.converse().await,
        };
        if let (Ok(()), None, Some(id), false) =
            (&outcome, &args.session, conversation.session, args.json)
        {
            terminal::note(format_args!("· to continue: --session {id}"));
        }
        outcome
    })
    .await
}

struct Conversation<'a> {
    agent: &'a Agent,
    signals: Signals,
    session: Option<String>,
    json: bool,
}

impl Conversation<'_> {
    /// A turn for each line of standard input. A person carries on after a failure; a script stops.
    async fn converse(&mut self) -> Result {
        let is_person = io::stdin().is_terminal();
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        loop {
            if is_person {
                write!(io::stderr(), "> ")?;
            }
            let line = tokio::select! {
                line = lines.next_line() => line.map_err(|e| format!("standard input: {e}"))?,
                signal = self.signals.next() => if is_person { None } else { Err(signal)? },
            };
            let Some(line) = line else {
                if is_person {
                    terminal::note("");
                }
                return Ok(());
            };
            if line.trim().is_empty() {
                continue;
            }
            match self.turn(&line).await {
                Err(error)
                    if is_person && error.downcast_ref() != Some(&Interrupted::Terminate) =>
                {
                    terminal::report(&error);
                }
                outcome => outcome?,
            }
        }
    }

    async fn turn(&mut self, input: &str) -> Result {
        let mut request = TurnRequest::new(setup::operator(), input).attached();
        if let Some(session) = &self.session {
            request = request.session(session);
        }
        let request = if self.json { request } else { request.append_only() };
        let mut turn = self.agent.start(request).await?;
        self.session = Some(turn.session_id().to_owned());

        let mut view = TurnView::default();
        let followed = self.follow(&mut turn, &mut view).await;
        view.end_line()?;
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
        loop {
            tokio::select! {
                event = turn.next_event() => match event? {
                    Some(_) if self.json => {}
                    Some(event) => view.show(&event.kind)?,
                    None => return Ok(()),
                },
                signal = self.signals.next() => {
                    turn.cancel().await?;
                    return Err(signal.into());
                }
            }
        }
    }
}
