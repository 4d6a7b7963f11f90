//! A list of any size, as a JSON object that is written while it is sent.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use harness_agent::Error;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use serde_json::Value;

use super::error::HttpError;

/// Items are gathered until they make this much.
const CHUNK_BYTES: usize = 16 << 10;

/// An object with `items` under `name`, and those of `fields` that have a value. A failure in its
/// first chunk is the response. A later one breaks the response off.
pub(super) async fn streamed_list<T: Serialize + Send + 'static>(
    name: &str,
    items: impl Stream<Item = Result<T, Error>> + Send + 'static,
    fields: &[(&str, Option<String>)],
) -> Result<Response, HttpError> {
    let mut chunk = b"{".to_vec();
    for (key, value) in fields {
        if let Some(value) = value {
            chunk.extend(format!(r#""{key}":{},"#, Value::from(&**value)).bytes());
        }
    }
    chunk.extend(format!(r#""{name}":["#).bytes());

    let mut list = List { items: Some(items.boxed()), has_item: false };
    let first = list.fill(chunk).await?;
    let body = match list.items {
        None => Body::from(first),
        Some(_) => {
            let rest = stream::try_unfold(list, async |mut list| match list.items {
                None => Ok::<_, Error>(None),
                Some(_) => Ok(Some((list.fill(Vec::new()).await?, list))),
            });
            let rest = rest.inspect_err(|error| tracing::warn!("a list broke off: {error}"));
            Body::from_stream(stream::iter([Ok(first)]).chain(rest))
        }
    };
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

struct List<T> {
    /// `None` once the end is written.
    items: Option<stream::BoxStream<'static, Result<T, Error>>>,
    has_item: bool,
}

impl<T: Serialize> List<T> {
    async fn fill(&mut self, mut chunk: Vec<u8>) -> Result<Vec<u8>, Error> {
        while let Some(items) = self.items.as_mut().filter(|_| chunk.len() < CHUNK_BYTES) {
            let Some(item) = items.try_next().await? else {
                chunk.extend(b"]}");
                self.items = None;
                break;
            };
            chunk.extend(std::mem::replace(&mut self.has_item, true).then_some(b','));
            serde_json::to_writer(&mut chunk, &item)
                .expect("a type with only string keys serialises");
        }
        Ok(chunk)
    }
}
