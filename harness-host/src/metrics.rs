//! Counts what the agent's events say. No label holds anything that a caller or a model chose.

use std::future::ready;

use harness_agent::{
    AGENT, AuditKind, AuditRecord, ErrorCode,
    hooks::{AUDIT_LOST, AUDITED, POST_STEP, TURN_ENDED},
};
use harness_core::{BoxError, Context, Plugin, ServiceKey, ServiceName};
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, core::Collector,
    exponential_buckets,
};

pub(crate) const METRICS: ServiceKey<Registry> = ServiceKey::new("harness/metrics");

/// The plugin that provides [`METRICS`].
pub(crate) struct Metrics;

impl Plugin for Metrics {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let registry = Registry::new_custom(Some("harness".to_owned()), None)?;
        count_calls(&ctx, &registry)?;
        count_turns(&ctx, &registry)?;
        ctx.provide(&METRICS, registry.into())?;
        Ok(())
    }

    fn name(&self) -> &str {
        "metrics"
    }

    fn provides(&self) -> Vec<ServiceName> {
        vec![METRICS.name()]
    }
}

fn count_calls(ctx: &Context, registry: &Registry) -> Result<(), BoxError> {
    let labels = ["capability", "surface", "outcome"];
    let calls = counter(registry, "capability_calls_total", "Calls that have ended.", &labels)?;
    let labels = ["capability", "event"];
    let approvals =
        counter(registry, "approvals_total", "Requests for approval, and their ends.", &labels)?;
    let durations =
        histogram(registry, "capability_duration_seconds", "Time in handlers.", "capability")?;
    let services = ctx.clone();
    ctx.on(&AUDITED, move |record| {
        // Its names are a page's own choice, so there is no end to them.
        if record.kind == AuditKind::Rpc {
            return;
        }
        let capability = capability_label(&services, record);
        if let Some(event) = approval_event(record) {
            approvals.with_label_values(&[capability, event]).inc();
        }
        let has_ended = record.kind == AuditKind::Completed || record.code.is_some();
        if has_ended && record.kind != AuditKind::Discovered {
            let outcome = record.code.map_or("ok", |code| code.as_str());
            calls.with_label_values(&[capability, &record.surface.to_string(), outcome]).inc();
        }
        if let Some(micros) = record.duration_micros {
            durations.with_label_values(&[capability]).observe(micros as f64 / 1e6);
        }
    })?;

    let lost = IntCounter::new("audit_records_lost_total", "Records that a sink did not take.")?;
    let lost = registered(registry, lost)?;
    ctx.on(&AUDIT_LOST, move |count| lost.inc_by(*count))?;
    Ok(())
}

fn approval_event(record: &AuditRecord) -> Option<&'static str> {
    let is_undecided = record.approval_id.is_some() && record.approver.is_none();
    match record.kind {
        AuditKind::ApprovalRequested => Some("requested"),
        AuditKind::Approved => Some("approved"),
        AuditKind::Rejected => Some("rejected"),
        AuditKind::Cancelled if is_undecided => Some("withdrawn"),
        _ => (record.code == Some(ErrorCode::ApprovalExpired)).then_some("expired"),
    }
}

/// Until its input has been validated, a call's name may be anything that its caller made up.
fn capability_label<'a>(ctx: &Context, record: &'a AuditRecord) -> &'a str {
    let exists = |id: &&str| match record.reason.as_deref() {
        _ if record.input_hash.is_some() => true,
        Some("input_invalid" | "policy_denied" | "policy_failed") => true,
        // A call that an earlier one has stopped is never looked up.
        Some("not_started") => {
            let agent = ctx.lookup(&AGENT).ok().flatten();
            agent.is_some_and(|agent| agent.catalog().iter().any(|it| it.id == *id))
        }
        _ => false,
    };
    record.capability_id.as_deref().filter(exists).unwrap_or("unknown")
}

fn count_turns(ctx: &Context, registry: &Registry) -> Result<(), BoxError> {
    let durations =
        histogram(registry, "turn_duration_seconds", "Turns that have ended.", "status")?;
    ctx.on(&TURN_ENDED, move |ended| {
        let status = ended.status.to_string();
        durations.with_label_values(&[status]).observe(ended.duration.as_secs_f64());
    })?;

    let labels = ["provider", "model", "direction"];
    let tokens =
        counter(registry, "model_tokens_total", "Tokens that providers reported.", &labels)?;
    ctx.on_parallel(&POST_STEP, move |step| {
        let (route, usage) = (&step.route, step.answer.usage);
        for (direction, count) in [("input", usage.input), ("output", usage.output)] {
            tokens.with_label_values(&[route.provider(), route.model(), direction]).inc_by(count);
        }
        ready(Ok(()))
    })?;
    Ok(())
}

fn counter(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<IntCounterVec> {
    registered(registry, IntCounterVec::new(Opts::new(name, help), labels)?)
}

/// With buckets from a millisecond to four minutes.
fn histogram(
    registry: &Registry,
    name: &str,
    help: &str,
    label: &str,
) -> prometheus::Result<HistogramVec> {
    let options = HistogramOpts::new(name, help).buckets(exponential_buckets(0.001, 4.0, 10)?);
    registered(registry, HistogramVec::new(options, &[label])?)
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: C,
) -> prometheus::Result<C> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}
