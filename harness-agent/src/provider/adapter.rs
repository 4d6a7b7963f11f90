use std::{fmt, mem::take, pin::pin, sync::Arc};

use async_stream::try_stream;
use futures::{StreamExt, future::BoxFuture};
use serde_json::{Map, Value};

use super::{
    AdapterBuilder, Outgoing, PartialAnswer, Protocol, endpoint::Endpoint, response,
    window::Windows,
};
use crate::{
    json,
    model::{FinishReason, Model, ModelEvent, ModelRequest, ModelStream, Usage},
};

/// An answer that has paused this often is given as it is, and marked as in doubt.
const MAX_PAUSES: u32 = 8;

/// A provider that speaks the protocol `P`. Clones share their connections.
///
/// It speaks HTTP/1.1, and HTTP/2 where TLS offers that. The usual proxy variables apply, and
/// redirects are not followed. No error that it gives holds a credential.
pub struct Adapter<P>(Arc<Provider<P>>);

struct Provider<P> {
    protocol: P,
    endpoint: Endpoint,
    /// Stands for the address in the log, which those may read who may not know the address.
    address_hash: String,
    fields: Map<String, Value>,
    windows: Windows,
}

impl<P: Protocol> Adapter<P> {
    /// The protocol's path is appended to that of `base_url`, whose query is kept.
    pub fn builder(base_url: impl Into<String>) -> AdapterBuilder<P> {
        AdapterBuilder::new(base_url.into())
    }

    pub(super) fn new(protocol: P, endpoint: Endpoint, fields: Map<String, Value>) -> Self {
        let address = endpoint.address.as_str().trim_end_matches('/');
        let (address_hash, windows) = (json::sha256(address)[..12].to_owned(), Windows::default());
        Self(Arc::new(Provider { protocol, endpoint, address_hash, fields, windows }))
    }
}

impl<P: Protocol> Provider<P> {
    fn origin(&self, request: &ModelRequest) -> String {
        format!("{}/{}@{}", P::NAME, request.model, self.address_hash)
    }

    /// `answer` is what has come so far.
    fn outgoing<'a>(
        &'a self,
        request: &'a ModelRequest,
        answer: &'a PartialAnswer,
    ) -> Outgoing<'a> {
        let (host, fields) = (self.endpoint.host(), &self.fields);
        Outgoing { request, host, answer, fields, own_fields: P::OWN_FIELDS }
    }
}

impl<P: Protocol> Model for Adapter<P> {
    /// It takes more than one exchange if the provider pauses, or refuses its own items.
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let provider = Arc::clone(&self.0);
        let mut answer = PartialAnswer::new(provider.origin(request));
        let outgoing = provider.outgoing(request, &answer);
        let mut exchange = provider.protocol.exchange(&outgoing);
        let mut may_start_afresh = outgoing.has_items();
        let request = (P::PAUSES || may_start_afresh).then(|| Box::new(request.clone()));

        Box::pin(try_stream! {
            let (mut spent, mut pauses) = (Usage::default(), 0);
            loop {
                let failure = {
                    let response = response::stream(&provider.endpoint, exchange, &mut answer);
                    let mut response = pin!(response);
                    loop {
                        match response.next().await {
                            Some(Ok(chunk)) => yield ModelEvent::Chunk(chunk),
                            end => break end.and_then(Result::err),
                        }
                    }
                };
                spent += take(&mut answer.usage);
                match failure {
                    // Once something has been passed on, the answer cannot begin again.
                    Some(it) if it.is_over_items && may_start_afresh && !answer.has_output() => {
                        (may_start_afresh, answer.is_fresh_start) = (false, true);
                    }
                    Some(failure) => Err(provider.endpoint.clean(failure.error))?,
                    None if answer.is_paused && pauses < MAX_PAUSES => pauses += 1,
                    None => break,
                }
                let Some(request) = &request else { break };
                exchange = provider.protocol.exchange(&provider.outgoing(request, &answer));
                (answer.is_paused, answer.finish_reason) = (false, None);
            }
            if answer.is_paused {
                answer.finish_reason = Some(FinishReason::Unknown);
            }
            answer.usage = spent;
            yield ModelEvent::Answer(answer.finish());
        })
    }

    fn context_window(&self, model: &str) -> BoxFuture<'static, Option<u64>> {
        let (provider, model) = (Arc::clone(&self.0), model.to_owned());
        Box::pin(async move { provider.windows.get(&provider.endpoint, &model).await })
    }

    fn takes_output_schema(&self, request: &ModelRequest, schema: &Value) -> bool {
        let answer = PartialAnswer::default();
        self.0.protocol.takes_output_schema(&self.0.outgoing(request, &answer), schema)
    }
}

impl<P> Clone for Adapter<P> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<P: Protocol> fmt::Debug for Adapter<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter")
            .field("protocol", &P::NAME)
            .field("url", &self.0.endpoint.address.as_str())
            .finish_non_exhaustive()
    }
}
