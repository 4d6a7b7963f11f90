//! What is piped to a command that also has a prompt, as in `git diff | harness run "Review this."`

use std::{
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use tokio::{io::AsyncReadExt, time::timeout};

use crate::{Result, signals::Signals, terminal::note};

/// As much as a host takes in one request by default.
const MAX_BYTES: usize = 8 << 20;
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// The prompt, and after it all of standard input, unless that is a terminal.
///
/// A slow producer looks the same as a pipe that nobody will ever close, so this waits for either
/// and says that it does.
pub(crate) async fn message(prompt: &str, signals: &mut Signals) -> Result<String> {
    if io::stdin().is_terminal() {
        return Ok(prompt.to_owned());
    }
    let reading = async {
        let mut reading = pin!(read_text());
        if let Ok(read) = timeout(QUIET_WAIT, &mut reading).await {
            return read;
        }
        note(
            "· waiting for the end of standard input, which is part of the message; \
             if there is none, add </dev/null",
        );
        reading.await
    };
    let piped = tokio::select! {
        piped = reading => piped.map_err(|fault| format!("standard input: {fault}"))?,
        signal = signals.next() => return Err(signal.into()),
    };
    Ok(if piped.trim().is_empty() { prompt.to_owned() } else { format!("{prompt}\n\n{piped}") })
}

async fn read_text() -> Result<String> {
    let mut bytes = Vec::new();
    tokio::io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MAX_BYTES {
        return Err(format!("it has more than {MAX_BYTES} bytes").into());
    } else if bytes.contains(&0) {
        return Err("it has a NUL byte, and so is not text".into());
    }
    // One file in another encoding must not stop the review of a whole diff.
    Ok(String::from_utf8_lossy(&bytes).into())
}
