//! Runs JavaScript that holds no authority.
//!
//! The [`guest`] is a QuickJS runtime that can only exchange lines of JSON. A [`transport`] carries
//! them to a thread or a process, and a [`Runtime`] is the host's end. None of it knows what a
//! tool or a permission is.

mod driver;
mod guest;
mod link;
mod room;
mod runtime;
mod transport;
mod wire;
#[cfg(unix)]
mod worker;

use std::{path::PathBuf, time::Duration};

use self::wire::Budget;
pub(crate) use self::{
    link::{Failure, Host, Link, Performing},
    runtime::{Death, Runtime},
    wire::{Refusal, Sources, Thrown, decode},
};

/// Where scripts run, and what each may use. The default is [`thread`](Self::thread).
///
/// ```
/// use harness_plugins::{Plugins, Sandbox};
///
/// fn main() {
///     let sandbox = Sandbox::this_program().memory_bytes(128 << 20);
///     let plugins = Plugins::new().catalog("plugins").sandbox(sandbox);
///     // Start the runtime and the Harness.
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sandbox {
    worker: Option<PathBuf>,
    budget: Budget,
    pub(crate) load_timeout: Duration,
    pub(crate) storage_bytes: usize,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::thread()
    }
}

impl Sandbox {
    /// A thread for each script. It needs no set-up, and is for code that is merely buggy: a
    /// fault in the engine is a fault in your process, and a thread that will not stop is
    /// abandoned.
    pub fn thread() -> Self {
        let budget = Budget { memory: 64 << 20, stack: 1 << 20, slice: Duration::from_secs(1) };
        Self {
            worker: None,
            budget,
            load_timeout: Duration::from_secs(10),
            storage_bytes: 64 << 20,
        }
    }

    /// A process for each script, which is killed when it overruns. `worker` is the `harness`
    /// binary of this version, or any program that calls [`this_program`](Self::this_program).
    #[cfg(unix)]
    pub fn process(worker: impl Into<PathBuf>) -> Self {
        Self { worker: Some(worker.into()), ..Self::thread() }
    }

    /// A process for each script, made by starting this program again. Call it first in `main`:
    /// in such a process it runs the script, and never returns.
    #[cfg(unix)]
    pub fn this_program() -> Self {
        worker::serve_if_asked();
        Self::process(worker::own_path())
    }

    /// The heap of one script. 64 MiB by default, and at least 2 MiB. The inputs of its calls in
    /// flight may take half.
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.budget.memory = bytes.max(2 << 20);
        self
    }

    /// The stack of one script. 1 MiB by default, and from 128 KiB to 16 MiB.
    pub fn stack_bytes(mut self, bytes: usize) -> Self {
        self.budget.stack = bytes.clamp(128 << 10, 16 << 20);
        self
    }

    /// How much CPU time a script may use before it next waits for the host. 1 s by default, and
    /// at most an hour.
    pub fn time_slice(mut self, time: Duration) -> Self {
        self.budget.slice = time.min(Duration::from_secs(3600));
        self
    }

    /// How long a script's modules, and then its `apply`, may each take. 10 s by default.
    pub fn load_timeout(self, load_timeout: Duration) -> Self {
        Self { load_timeout, ..self }
    }

    /// How much one script may keep in its storage, on all hosts together. 64 MiB by default.
    pub fn storage_bytes(self, storage_bytes: usize) -> Self {
        Self { storage_bytes, ..self }
    }
}
