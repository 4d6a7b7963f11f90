//! Exports spans over OTLP/HTTP, as OpenTelemetry's own environment variables say.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use harness_agent::provider::{is_loopback, tls_config};
use hyper::HeaderMap;
use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::{self, SdkTracerProvider, SpanData},
};
use tracing::{Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

use crate::{
    Result,
    config::{WebUrl, secret},
};

const ENDPOINTS: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
const PROTOCOLS: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
/// For one export, and so for how long a collector that is down can hold up the exit.
const EXPORT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Exporter(SdkTracerProvider);

impl Exporter {
    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let says = |name, word| secret(name).is_some_and(|it| it.eq_ignore_ascii_case(word));
        if says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none") {
            return Ok(None);
        }
        let named = ENDPOINTS.into_iter().find_map(|name| Some((name, secret(name)?)));
        let Some((variable, endpoint)) = named else { return Ok(None) };
        if PROTOCOLS.into_iter().find_map(secret).is_some_and(|protocol| protocol == "grpc") {
            return Err("the collector is said to speak gRPC, and Harness speaks HTTP".into());
        }
        let WebUrl(url) =
            WebUrl::parse(&endpoint).map_err(|fault| format!("{variable}: {fault}"))?;

        let client =
            reqwest::blocking::Client::builder().tls_backend_preconfigured(tls_config(&url)?);
        let client = if is_loopback(&url) { client.no_proxy() } else { client };
        let client = client.timeout(EXPORT_TIMEOUT).build()?;
        let exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
        let exporter = Reporting { exporter, is_failing: AtomicBool::new(false) };
        let attribute = EnvResourceDetector::new().detect().get(&"service.name".into());
        let name = secret("OTEL_SERVICE_NAME").map(Into::into).or(attribute);
        let resource = Resource::builder().with_service_name(name.unwrap_or("harness".into()));
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        Ok(Some(Self(provider.with_batch_exporter(exporter).build())))
    }

    /// Harness's own spans, and no log line: those can hold what an application's error says.
    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("harness"));
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false);
        layer.with_filter(filter_fn(|it| it.is_span() && it.target().starts_with("harness")))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown_with_timeout(EXPORT_TIMEOUT) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

/// The SDK drops a batch that it cannot send without a word. This logs once for each outage.
#[derive(Debug)]
struct Reporting {
    exporter: SpanExporter,
    is_failing: AtomicBool,
}

impl trace::SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let is_failing = self.exporter.export(batch).await.is_err();
        // Without the cause, which quotes the URL and any key in it.
        if !self.is_failing.swap(is_failing, Ordering::Relaxed) && is_failing {
            tracing::warn!("spans are being lost: the collector does not take OTLP over HTTP");
        }
        Ok(())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

/// Makes `span` a child of the caller's, if the request names one.
pub(crate) fn continue_trace(span: &Span, headers: &HeaderMap) {
    if span.is_disabled() {
        return;
    }
    let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let carried: HashMap<_, _> =
        ["traceparent", "tracestate"].into_iter().filter_map(header).collect();
    // This fails only if nothing is exporting.
    span.set_parent(TraceContextPropagator::new().extract(&carried)).ok();
}
