//! Starting and ending one guest.

use std::{io, sync::Arc};

use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Sandbox,
    driver::Driver,
    link::Link,
    transport::Transport,
    wire::{Boot, Budget, Overrun, Sources, Thrown, encode},
};
use crate::secrets::Secrets;

/// Why a guest is no more.
#[derive(Clone, Debug)]
pub(crate) struct Death {
    pub(crate) code: &'static str,
    pub(crate) thrown: Thrown,
}

impl Death {
    pub(super) fn stopped() -> Self {
        Self::crashed("it was unloaded")
    }

    pub(super) fn crashed(why: impl Into<String>) -> Self {
        Self { code: "SCRIPT_CRASHED", thrown: Thrown::new(why) }
    }

    pub(super) fn overran(overrun: Overrun, budget: Budget, stack: String) -> Self {
        let Budget { memory, slice, .. } = budget;
        let (code, message) = match overrun {
            Overrun::Time => (
                "SCRIPT_TIMEOUT",
                format!("it computed for over {slice:?} without a pause (`script_slice_seconds`)"),
            ),
            Overrun::Memory => (
                "SCRIPT_MEMORY",
                format!("it needed over {memory} bytes of memory (`script_memory_bytes`)"),
            ),
        };
        Self { code, thrown: Thrown { message, stack, public: false } }
    }
}

/// What is known once a guest has ended.
pub(crate) struct Ending {
    pub(crate) death: Death,
    pub(crate) had_calls: bool,
    /// Its thread would not stop, and runs on.
    pub(crate) is_abandoned: bool,
}

/// Owns a guest. Dropping it ends the guest without waiting.
pub(crate) struct Runtime {
    pub(crate) link: Arc<Link>,
    driver: JoinHandle<Ending>,
    stop: DropGuard,
}

/// Ends the guest also when its driver is dropped with the Tokio runtime. An open link and its host
/// hold each other, and would keep the guest's thread waiting for ever.
struct Closing(Arc<Link>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close(&Death::stopped());
        // A thread that waits for a message has to be given one to learn of its end.
        self.0.send_line(String::new());
    }
}

impl Runtime {
    /// `name` is for the log. `secrets` are masked in what the guest logs or throws.
    pub(crate) fn start(
        sandbox: &Sandbox,
        name: &str,
        sources: &Sources,
        secrets: Secrets,
    ) -> io::Result<Self> {
        let ((outbox, inbox), budget) = (mpsc::unbounded_channel(), sandbox.budget);
        let mut transport = Transport::open(sandbox, inbox)?;
        let (link, stop) = (Arc::new(Link::new(outbox, budget.memory)), CancellationToken::new());
        link.send_line(encode(&Boot { budget, sources }));

        let (driver, stopped) =
            (Driver::new(Arc::clone(&link), name, secrets, budget), stop.clone());
        let closing = Closing(Arc::clone(&link));
        let driver = tokio::spawn(async move {
            let death = stopped.run_until_cancelled(driver.run(&mut transport.lines)).await;
            let death = death.unwrap_or_else(Death::stopped);
            let had_calls = closing.0.close(&death);
            drop(closing);
            Ending { death, had_calls, is_abandoned: !transport.end().await }
        });
        Ok(Self { link, driver, stop: stop.drop_guard() })
    }

    /// Waits for the guest to end by itself. Once this has completed, only drop the runtime.
    pub(crate) async fn ended(&mut self) -> Ending {
        (&mut self.driver).await.unwrap_or_else(|panic| {
            let death = Death::crashed(panic.to_string());
            Ending { had_calls: self.link.close(&death), death, is_abandoned: false }
        })
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.driver.await.ok();
    }
}
