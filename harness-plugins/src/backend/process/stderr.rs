//! A server's standard error, which goes to the log and explains a failed start.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStderr,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{log_quota::LogQuota, secrets::Secrets};

/// The rest of a longer line is dropped, since it could start with the second half of a secret.
const MAX_LINE_BYTES: u64 = 8 << 10;
/// Python ends with the cause, but Node puts a whole stack trace after it.
const KEPT_LINES: usize = 20;

pub(super) struct Stderr {
    copying: AbortOnDropHandle<()>,
    tail: Arc<Mutex<VecDeque<String>>>,
}

impl Stderr {
    pub(super) fn follow(stderr: ChildStderr, plugin_id: String, secrets: Secrets) -> Self {
        let tail = Arc::<Mutex<VecDeque<String>>>::default();
        let kept = Arc::clone(&tail);
        let copying = tokio::spawn(async move {
            let (mut stderr, mut line, mut is_rest) = (BufReader::new(stderr), Vec::new(), false);
            let mut quota = LogQuota::default();
            while let Ok(1..) =
                (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await
            {
                if !is_rest && !line.trim_ascii_end().is_empty() {
                    let mut text = secrets.mask(&String::from_utf8_lossy(line.trim_ascii_end()));
                    if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                        text.push('…');
                    }
                    if quota.admits(&plugin_id, &text) {
                        tracing::info!(target: harness_agent::CAUSES, plugin = plugin_id, "{text}");
                    }
                    let mut kept = kept.lock();
                    if kept.len() == KEPT_LINES {
                        kept.pop_front();
                    }
                    kept.push_back(text);
                }
                is_rest = !line.ends_with(b"\n");
                line.clear();
            }
        });
        Self { copying: AbortOnDropHandle::new(copying), tail }
    }

    /// Reads to the end, unless a process that left the group holds the pipe open.
    pub(super) async fn last_words(self) -> String {
        timeout(Duration::from_secs(1), self.copying).await.ok();
        match self.tail.lock().make_contiguous() {
            [] => "It wrote nothing to standard error.".to_owned(),
            lines => format!("Its standard error ends:\n{}", lines.join("\n")),
        }
    }
}
