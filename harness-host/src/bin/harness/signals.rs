use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C or SIGTERM. As an error it ends the program with the shell's usual code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Interrupted {
    #[error("cancelled")]
    CtrlC,
    #[cfg_attr(not(unix), expect(dead_code))]
    #[error("terminated")]
    Terminate,
}

impl Interrupted {
    pub(crate) fn exit_status(self) -> u8 {
        match self {
            Self::CtrlC => 130,
            Self::Terminate => 143,
        }
    }
}

/// Catches the signals from the moment it is made, so that none falls between two waits.
pub(crate) struct Signals {
    #[cfg(unix)]
    streams: [Signal; 2],
}

#[cfg(unix)]
impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self { streams: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] })
    }

    pub(crate) async fn next(&mut self) -> Interrupted {
        let [ctrl_c, terminate] = &mut self.streams;
        tokio::select! {
            _ = ctrl_c.recv() => Interrupted::CtrlC,
            _ = terminate.recv() => Interrupted::Terminate,
        }
    }
}

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {})
    }

    pub(crate) async fn next(&mut self) -> Interrupted {
        tokio::signal::ctrl_c().await.ok();
        Interrupted::CtrlC
    }
}
