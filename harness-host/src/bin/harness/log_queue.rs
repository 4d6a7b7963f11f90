//! Writes the log on a thread of its own, so that a reader who has stopped does not stop the host.

use std::{
    io::{self, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

const MAX_QUEUED_BYTES: usize = 4 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct LogQueue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    dropped: usize,
    is_writing: bool,
}

impl LogQueue {
    pub(crate) fn start(mut output: impl Write + Send + 'static) -> io::Result<Arc<Self>> {
        let queue = Arc::<Self>::default();
        let source = Arc::clone(&queue);
        thread::Builder::new().name("harness-log".to_owned()).spawn(move || {
            loop {
                // A log on a full disk is no reason to stop either.
                output.write_all(&source.next_lines()).ok();
            }
        })?;
        Ok(queue)
    }

    /// Waits, but not for long, until all lines so far are written.
    pub(crate) fn drain(&self) {
        let is_busy = |it: &mut State| it.is_writing || !it.lines.is_empty();
        drop(self.changed.wait_timeout_while(self.state(), FLUSH_TIMEOUT, is_busy));
    }

    fn next_lines(&self) -> Vec<u8> {
        let mut state = self.state();
        state.is_writing = false;
        self.changed.notify_all();
        let woken = self.changed.wait_while(state, |it| it.lines.is_empty());
        let writing = State { is_writing: true, ..State::default() };
        let State { mut lines, dropped, .. } =
            std::mem::replace(&mut *woken.unwrap_or_else(PoisonError::into_inner), writing);
        if dropped > 0 {
            writeln!(lines, "{dropped} lines were dropped, since nobody read the log").ok();
        }
        lines
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The subscriber writes each line whole.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.state();
        if state.lines.len() < MAX_QUEUED_BYTES {
            state.lines.extend_from_slice(line);
            self.changed.notify_all();
        } else {
            state.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn each_line_is_written_or_counted_though_nobody_reads_meanwhile() {
        let (reader, writer) = io::pipe().unwrap();
        let (queue, line) = (LogQueue::start(writer).unwrap(), "x".repeat(999) + "\n");
        (0..20_000).for_each(|_| (&*queue).write_all(line.as_bytes()).unwrap());

        let (mut lines, mut written, mut dropped) = (BufReader::new(reader).lines(), 0, 0);
        while written + dropped < 20_000 {
            match lines.next().unwrap().unwrap().split_once(" lines were dropped") {
                Some((count, _)) => dropped += count.parse::<usize>().unwrap(),
                None => written += 1,
            }
        }
        assert_eq!(written + dropped, 20_000);
        assert!((4000..9000).contains(&written), "{written}");
    }
}
