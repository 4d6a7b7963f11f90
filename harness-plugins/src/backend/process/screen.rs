//! Checks each line that a server writes, before rmcp parses it with no limit of its own.

use std::io::{self, Cursor};

use futures::stream;
use harness_core::json::{check_outline, offload};
use rmcp::model::ErrorCode;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

/// `output` with an error in place of each answer that could exhaust the host. A line over
/// `max_bytes` passes in pieces, since rmcp refuses that itself.
pub(super) fn screened(
    output: impl AsyncRead + Send + Unpin + 'static,
    max_bytes: usize,
) -> impl AsyncRead + Send + Unpin {
    let next = move |(mut output, was_cut): (BufReader<_>, bool)| async move {
        let mut piece = Vec::new();
        if (&mut output).take(max_bytes as u64 + 1).read_until(b'\n', &mut piece).await? == 0 {
            return io::Result::Ok(None);
        }
        let is_cut = piece.len() > max_bytes && !piece.ends_with(b"\n");
        if !was_cut && !is_cut {
            piece = offload(piece.len(), || screen(piece)).await;
        }
        Ok(Some((Cursor::new(piece), (output, is_cut))))
    };
    StreamReader::new(Box::pin(stream::try_unfold((BufReader::new(output), false), next)))
}

fn screen(line: Vec<u8>) -> Vec<u8> {
    #[derive(Deserialize)]
    struct Head {
        id: u64,
        method: Option<IgnoredAny>,
    }

    // rmcp's parser bounds the nesting that it can see.
    let Err(fault) = check_outline(&line, usize::MAX) else { return line };
    let Ok(Head { id, method: None }) = serde_json::from_slice(&line) else { return Vec::new() };
    let message = format!("the server's answer {fault}");
    let error = json!({ "code": ErrorCode::INTERNAL_ERROR, "message": message });
    format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "error": error })).into()
}
