//! JSON-RPC messages, one to a line.
//!
//! rmcp's own framing drops a line that it cannot read without a word, and tells nobody that the
//! client has left or why.

use std::{io, pin::Pin, sync::Arc};

use futures::{StreamExt, stream::BoxStream};
use rmcp::{
    ErrorData, RoleServer,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio_util::sync::CancellationToken;

use crate::json::{offload, parse_within};

pub(super) struct Lines {
    /// A stream, because rmcp drops `receive` halfway and a line must survive that.
    incoming: BoxStream<'static, ClientJsonRpcMessage>,
    pub(super) link: Arc<Link>,
}

/// What the two directions share.
pub(super) struct Link {
    output: tokio::sync::Mutex<Pin<Box<dyn AsyncWrite + Send>>>,
    failure: parking_lot::Mutex<Option<io::Error>>,
    /// The input has ended, or either direction has failed.
    pub(super) hung_up: CancellationToken,
}

impl Lines {
    pub(super) fn new(
        input: impl AsyncRead + Send + 'static,
        output: impl AsyncWrite + Send + 'static,
        limit: usize,
        tree_bytes: usize,
    ) -> Self {
        let link = Arc::new(Link {
            output: tokio::sync::Mutex::new(Box::pin(output)),
            failure: parking_lot::Mutex::default(),
            hung_up: CancellationToken::new(),
        });
        let state = (BufReader::new(Box::pin(input)), Arc::clone(&link));
        let incoming = futures::stream::unfold(state, move |(mut input, link)| async move {
            let reading = link.read(&mut input, limit, tree_bytes);
            match link.hung_up.run_until_cancelled(reading).await? {
                Ok(Some(message)) => return Some((message, (input, link))),
                Ok(None) => link.hung_up.cancel(),
                Err(error) => link.fail(error),
            }
            None
        });
        Self { incoming: incoming.fuse().boxed(), link }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let link = Arc::clone(&self.link);
        async move {
            link.write(message).await.map_err(|error| {
                let kind = error.kind();
                link.fail(error);
                kind.into()
            })
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.next().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Link {
    /// The first failure, if there was one.
    pub(super) fn outcome(&self) -> io::Result<()> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    fn fail(&self, error: io::Error) {
        self.failure.lock().get_or_insert(error);
        self.hung_up.cancel();
    }

    /// The next message. Each line before it that is none gets an error.
    async fn read(
        &self,
        input: &mut (impl AsyncBufRead + Unpin),
        limit: usize,
        tree_bytes: usize,
    ) -> io::Result<Option<ClientJsonRpcMessage>> {
        loop {
            let fault = match read_line(input, limit).await? {
                Line::End => return Ok(None),
                Line::TooLong => {
                    let message = format!(
                        "the message is over the limit of {limit} bytes (`request_body_bytes`)"
                    );
                    ErrorData::invalid_request(message, None)
                }
                Line::Whole(line) if line.trim_ascii().is_empty() => continue,
                Line::Whole(line) => {
                    match offload(line.len(), move || parse(&line, tree_bytes)).await {
                        Ok(message) => return Ok(Some(message)),
                        Err(fault) => fault,
                    }
                }
            };
            self.write(ServerJsonRpcMessage::error(fault, None)).await?;
        }
    }

    async fn write(&self, message: ServerJsonRpcMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(&message)?;
        line.push(b'\n');
        let mut output = self.output.lock().await;
        output.write_all(&line).await?;
        output.flush().await
    }
}

enum Line {
    Whole(Vec<u8>),
    /// It was skipped, and never held at once.
    TooLong,
    End,
}

async fn read_line(input: &mut (impl AsyncBufRead + Unpin), limit: usize) -> io::Result<Line> {
    let (mut line, mut was_cut) = (Vec::new(), false);
    loop {
        input.take((limit as u64).saturating_add(1)).read_until(b'\n', &mut line).await?;
        if line.len() <= limit || line.ends_with(b"\n") {
            return Ok(match line {
                _ if was_cut => Line::TooLong,
                line if line.is_empty() => Line::End,
                line => Line::Whole(line),
            });
        }
        line.clear();
        was_cut = true;
    }
}

fn parse(line: &[u8], tree_bytes: usize) -> Result<ClientJsonRpcMessage, ErrorData> {
    let invalid = |why: String| ErrorData::parse_error(format!("not valid JSON: {why}"), None);
    let text = str::from_utf8(line).map_err(|error| invalid(error.to_string()))?;
    parse_within(text, tree_bytes).map_err(|error| match error.is_data() {
        true => ErrorData::invalid_request("the line is not a JSON-RPC message", None),
        false => invalid(error.to_string()),
    })
}
