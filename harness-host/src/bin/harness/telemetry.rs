//! The log on standard error, and the span around each request.

use std::{io, sync::Arc};

use futures::future::BoxFuture;
use harness_host::{HttpApi, ResponseBody};
use hyper::{Request, Response, body::Incoming};
use tower_service::Service;
use tracing::{Instrument, field::Empty};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, filter_fn},
    fmt::writer::BoxMakeWriter,
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

#[cfg(feature = "otel")]
use crate::otlp::Exporter;
use crate::{args::Command, log_queue::LogQueue};

/// Any other method is the caller's own text.
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Whatever must be flushed when the program ends. Dropping it does that.
pub(crate) struct Telemetry {
    #[cfg(feature = "otel")]
    exporter: Option<Exporter>,
    queue: Option<Arc<LogQueue>>,
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // First, since it may have something to log.
        #[cfg(feature = "otel")]
        drop(self.exporter.take());
        self.queue.iter().for_each(|queue| queue.drain());
    }
}

pub(crate) fn start(command: &Command) -> io::Result<Telemetry> {
    let is_talkative = matches!(command, Command::Serve(_) | Command::Plugin(_));
    // In the terminal a failure is reported once, as the command's own error.
    let default = if is_talkative { "warn,harness=info" } else { "error" };
    let wanted = EnvFilter::try_from_env("HARNESS_LOG").unwrap_or_else(|_| default.into());
    // Spans are for the exporter. rmcp logs whole messages, and with them inputs and outputs.
    let is_fit = filter_fn(|line| line.is_event() && !line.target().starts_with("rmcp"));
    // The other commands write to standard error themselves, and their lines must stay in order.
    let is_server = matches!(command, Command::Serve(_) | Command::Mcp(_));
    let queue = is_server.then(|| LogQueue::start(io::stderr())).transpose()?;
    let writer = queue.clone().map_or_else(|| BoxMakeWriter::new(io::stderr), BoxMakeWriter::new);
    let log = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(writer)
        // Otherwise a log on a full disk would panic whichever task wrote to it.
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry().with(log.with_filter(is_fit.and(wanted)));

    #[cfg(feature = "otel")]
    {
        let has_spans = matches!(command, Command::Serve(_) | Command::Run(_) | Command::Mcp(_));
        let exporter = if has_spans { Exporter::from_environment() } else { Ok(None) };
        subscriber.with(exporter.iter().flatten().next().map(Exporter::layer)).init();
        // The variables are often set for other programs, so they must not stop this one.
        let exporter = exporter.inspect_err(|why| tracing::warn!("spans are not exported: {why}"));
        Ok(Telemetry { exporter: exporter.ok().flatten(), queue })
    }
    #[cfg(not(feature = "otel"))]
    {
        subscriber.init();
        Ok(Telemetry { queue })
    }
}

/// Serves a request in a span that ends with the response's head. A path can hold a user's words,
/// so it is left out.
pub(crate) fn traced(
    mut api: HttpApi,
    request: Request<Incoming>,
) -> BoxFuture<'static, Result<Response<ResponseBody>, std::convert::Infallible>> {
    let method = METHODS.into_iter().find(|known| request.method() == *known).unwrap_or("_OTHER");
    let span = tracing::info_span!(
        "http.request",
        otel.kind = "server",
        http.request.method = method,
        http.response.status_code = Empty,
        otel.status_code = Empty,
    );
    #[cfg(feature = "otel")]
    crate::otlp::continue_trace(&span, request.headers());
    Box::pin(async move {
        let Ok(response) = api.call(request).instrument(span.clone()).await;
        span.record("http.response.status_code", i64::from(response.status().as_u16()));
        span.record("otel.status_code", response.status().is_server_error().then_some("error"));
        Ok(response)
    })
}
