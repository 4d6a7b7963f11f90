use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// What is kept of one stream of a program's: its start, and perhaps its end.
pub(super) struct Output {
    start: Vec<u8>,
    start_bytes: usize,
    end: VecDeque<u8>,
    end_bytes: usize,
    left_out: usize,
}

impl Output {
    pub(super) fn new(start_bytes: usize, end_bytes: usize) -> Self {
        Self { start: Vec::new(), start_bytes, end: VecDeque::new(), end_bytes, left_out: 0 }
    }

    /// Reads on past the limits, so that the program is not held up.
    pub(super) async fn drain(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 32 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let (start, end) =
                buffer[..length].split_at(length.min(self.start_bytes - self.start.len()));
            self.start.extend_from_slice(start);
            self.end.extend(end);
            self.left_out += self.end.drain(..self.end.len().saturating_sub(self.end_bytes)).len();
        }
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.left_out > 0
    }

    pub(super) fn into_text(mut self) -> String {
        if self.is_truncated() && self.end_bytes > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into()
    }
}
