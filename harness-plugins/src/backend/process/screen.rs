//! Checks each line that a server writes, before rmcp parses it with no limit of its own.

use std::io::{self, Cursor};

use futures::TryStreamExt;
use harness_core::json::{check_outline, offload};
use rmcp::model::ErrorCode;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::io::AsyncRead;
use tokio_util::{
    codec::{AnyDelimiterCodec, FramedRead},
    io::StreamReader,
};

/// `output` with an error in place of each answer that could exhaust the host. A line over
/// `max_bytes` ends it.
pub(super) fn screened(
    output: impl AsyncRead + Send + 'static,
    max_bytes: usize,
) -> impl AsyncRead + Send + Unpin {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), max_bytes);
    let lines = FramedRead::new(output, codec).map_err(io::Error::other);
    let lines =
        lines.and_then(|line| async { Ok(offload(line.len(), || screen(line.into())).await) });
    StreamReader::new(Box::pin(lines))
}

fn screen(mut line: Vec<u8>) -> Cursor<Vec<u8>> {
    #[derive(Deserialize)]
    struct Head {
        id: u64,
        method: Option<IgnoredAny>,
    }

    // rmcp's parser bounds the nesting that it can see.
    if let Err(fault) = check_outline(&line, usize::MAX) {
        line = match serde_json::from_slice(&line) {
            Ok(Head { id, method: None }) => {
                let message = format!("the server's answer {fault}");
                let error = json!({ "code": ErrorCode::INTERNAL_ERROR, "message": message });
                json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string().into()
            }
            _ => return Cursor::default(),
        };
    }
    line.push(b'\n');
    Cursor::new(line)
}
