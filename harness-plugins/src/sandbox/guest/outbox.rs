//! What a guest has to say, sent together when it has handled a message.

use std::{
    cell::{Cell, RefCell},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use rquickjs::Value;

use crate::sandbox::wire::{FromGuest, Level, Thrown, encode};

const BATCH_BYTES: usize = 64 << 10;
const MAX_LOG_BYTES: usize = 8 << 10;
/// For one message, so that a loop which prints cannot flood the host's log.
const MAX_LOGS: usize = 200;

pub(super) struct Outbox {
    send: Box<dyn Fn(String)>,
    batch: RefCell<String>,
    logs: Cell<usize>,
    /// By a hash of the promise: a value that Rust kept could outlive its runtime.
    rejections: RefCell<Vec<(u64, Thrown)>>,
    last_stack: RefCell<String>,
}

impl Outbox {
    pub(super) fn new(send: impl Fn(String) + 'static) -> Self {
        let (batch, logs, rejections, last_stack) = Default::default();
        Self { send: Box::new(send), batch, logs, rejections, last_stack }
    }

    pub(super) fn push(&self, message: &FromGuest) {
        self.push_line(&encode(message));
    }

    pub(super) fn push_line(&self, line: &str) {
        self.batch.borrow_mut().extend([line, "\n"]);
        if self.batch.borrow().len() > BATCH_BYTES {
            self.flush();
        }
    }

    pub(super) fn flush(&self) {
        (self.send)(self.batch.take());
    }

    /// Sent at once, since the line before a hang is the one that its author wants.
    pub(super) fn log(&self, level: Level, text: &str) {
        let (level, text) = match self.logs.replace(self.logs.get() + 1) {
            ..MAX_LOGS => (level, &text[..text.floor_char_boundary(MAX_LOG_BYTES)]),
            MAX_LOGS => (Level::Warn, "it logs too much; the rest of this burst is left out"),
            _ => return,
        };
        self.push(&FromGuest::Log { level, text: text.to_owned() });
        self.flush();
    }

    pub(super) fn report_uncaught(&self, thrown: &Thrown) {
        self.log(Level::Error, &format!("uncaught: {thrown}"));
    }

    /// With no reason, the promise has found a handler after all.
    pub(super) fn note_rejection(&self, promise: &Value<'_>, reason: Option<Thrown>) {
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(promise);
        let mut rejections = self.rejections.borrow_mut();
        match reason {
            None => rejections.retain(|(other, _)| *other != key),
            Some(reason) => {
                if reason.place().is_some() {
                    self.last_stack.replace(reason.stack.clone());
                }
                if rejections.len() < MAX_LOGS {
                    rejections.push((key, reason));
                }
            }
        }
    }

    /// Where the script last failed in this slice, which after an overrun is where it overran.
    pub(super) fn last_stack(&self) -> String {
        self.last_stack.take()
    }

    pub(super) fn beat(&self) {
        self.push(&FromGuest::Heartbeat);
        self.flush();
    }

    pub(super) fn idle(&self) {
        self.rejections.take().iter().for_each(|(_, reason)| self.report_uncaught(reason));
        self.logs.take();
        self.last_stack.take();
        self.push(&FromGuest::Idle);
        self.flush();
    }
}
