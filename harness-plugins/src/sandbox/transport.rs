//! Carries lines to and from a guest, on a thread or in a process.

use std::{io, sync::Arc, time::Duration};

use futures::{
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    Sandbox,
    guest::{self, Halt},
};

type Inbox = mpsc::UnboundedReceiver<String>;

/// How long a thread has to free its heap and end.
const THREAD_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Transport {
    /// Each item is one or more whole lines.
    pub(super) lines: BoxStream<'static, String>,
    end: BoxFuture<'static, bool>,
}

impl Transport {
    pub(super) fn open(sandbox: &Sandbox, inbox: Inbox) -> io::Result<Self> {
        match &sandbox.worker {
            #[cfg(unix)]
            Some(worker) => Self::process(worker, inbox).map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", worker.display()))
            }),
            _ => Self::thread(sandbox, inbox),
        }
    }

    /// False if the guest could not be made to end.
    pub(super) async fn end(self) -> bool {
        drop(self.lines);
        self.end.await
    }

    fn thread(sandbox: &Sandbox, mut inbox: Inbox) -> io::Result<Self> {
        let ((outbox, mut batches), (running, exited)) =
            (mpsc::channel(64), oneshot::channel::<()>());
        let halt = Arc::<Halt>::default();
        let (halted, halt) = (Arc::clone(&halt), HaltOnDrop(halt));
        guest::thread(sandbox.budget).spawn(move || {
            let _running = running;
            let send = move |batch| drop(outbox.blocking_send(batch));
            guest::run(std::iter::from_fn(|| inbox.blocking_recv()), send, halted);
        })?;
        Ok(Self {
            lines: Box::pin(stream::poll_fn(move |cx| batches.poll_recv(cx))),
            end: Box::pin(async move {
                drop(halt);
                timeout(THREAD_GRACE, exited).await.is_ok()
            }),
        })
    }

    #[cfg(unix)]
    fn process(worker: &std::path::Path, mut inbox: Inbox) -> io::Result<Self> {
        use futures::StreamExt;
        use tokio::io::AsyncWriteExt;
        use tokio_util::{
            codec::{FramedRead, LinesCodec},
            task::AbortOnDropHandle,
        };

        let mut child = super::worker::spawn(worker)?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let writing = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut lines = Vec::new();
            while inbox.recv_many(&mut lines, 64).await > 0 {
                let batch = std::mem::take(&mut lines).join("\n") + "\n";
                if input.write_all(batch.as_bytes()).await.is_err() {
                    break;
                }
            }
        }));
        let codec = LinesCodec::new_with_max_length(super::wire::MAX_MESSAGE_BYTES);
        let lines = FramedRead::new(output, codec);
        Ok(Self {
            lines: Box::pin(lines.scan((), |(), line| std::future::ready(line.ok()))),
            end: Box::pin(async move {
                drop(writing);
                child.kill().await.ok();
                true
            }),
        })
    }
}

struct HaltOnDrop(Arc<Halt>);

impl Drop for HaltOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}
