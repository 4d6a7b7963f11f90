//! `harness approvals`, and how an approval is shown to whoever decides it.

use harness_agent::{Approval, ApprovalStatus, Envelope, ErrorCode};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    Result,
    args::{ApprovalsAction, ApprovalsArgs, DecisionArgs},
    client::Client,
    terminal::{fits_a_screen, print_line, print_table, spelled_out, without_padding},
};

pub(crate) async fn approvals(args: ApprovalsArgs) -> Result {
    let (client, as_json) = (Client::new(&args.client)?, args.client.json);
    let request = match &args.action {
        ApprovalsAction::List { status } => return list(&client, status, as_json).await,
        ApprovalsAction::Show { id } => client.request(Method::GET, &["approvals", id]),
        ApprovalsAction::Approve { which, input } => {
            decision(&client, which, "approve", input.as_ref())
        }
        ApprovalsAction::Reject(which) => decision(&client, which, "reject", None),
    };
    let body = client.json(request).await.map_err(|failure| match &args.action {
        ApprovalsAction::Approve { which, .. } | ApprovalsAction::Reject(which)
            if failure.leaves_doubt() =>
        {
            format!(
                "{failure}; it may have been decided, see `harness approvals show {}`",
                which.id
            )
        }
        _ => failure.to_string(),
    })?;
    let approval: Approval = serde_json::from_value(body.clone())?;
    match &args.action {
        _ if as_json => print_line(body)?,
        ApprovalsAction::Show { .. } => {
            print_line(format_args!("{}\n{}", describe(&approval), state(&approval)))?
        }
        _ => print_line(state(&approval))?,
    }
    match (&args.action, approval.outcome) {
        (ApprovalsAction::Approve { .. }, Some(Envelope::Error { error })) => {
            Err(format!("it was approved, but the call gave {}", error.code).into())
        }
        _ => Ok(()),
    }
}

fn decision(
    client: &Client,
    which: &DecisionArgs,
    verb: &str,
    input: Option<&Value>,
) -> reqwest::RequestBuilder {
    let request = client.request(Method::POST, &["approvals", &which.id, "decision"]);
    request.json(&json!({ "decision": verb, "comment": which.comment, "input": input }))
}

async fn list(client: &Client, status: &str, as_json: bool) -> Result {
    let filter = Vec::from_iter((status != "all").then_some(("status", status)));
    let listed = client.list("approvals", &filter).await?;
    if as_json {
        return Ok(print_line(json!({ "approvals": listed }))?);
    }
    let approvals: Vec<Approval> = serde_json::from_value(listed.into())?;
    let rows = approvals.into_iter().map(|it| {
        let (status, requester) = (it.status.to_string(), it.requester.id.to_string());
        [
            it.id.clone(),
            status,
            it.capability_id.clone(),
            requester,
            expiry(&it),
            it.input.to_string(),
        ]
    });
    Ok(print_table(["ID", "STATUS", "CAPABILITY", "REQUESTER", "EXPIRES", "INPUT"], rows)?)
}

/// All that a decider must see: the preview, or else the input. No blank space can push a part of
/// it off the screen, and if it is too long for the screen, its last line says so.
pub(crate) fn describe(approval: &Approval) -> String {
    let Approval { capability_id, requester, reasons, input, .. } = approval;
    let what = approval.preview.clone().unwrap_or_else(|| format!("{input:#}"));
    let (who, why, what) = (&requester.id, reasons.join(" "), what.trim_end_matches('\n'));
    let shown = spelled_out(&format!("{who} asks to call {capability_id}. {why}\n{what}"));
    let shown = without_padding(&shown);
    if fits_a_screen(&shown) {
        return shown;
    }
    let (lines, chars) = (what.lines().count(), what.chars().count());
    format!(
        "{shown}\n· this {capability_id} is long (lines: {lines}, characters: {chars}); read it from its start"
    )
}

fn state(approval: &Approval) -> String {
    let by = approval.approver.as_ref().map(|it| format!(" by {}", it.id)).unwrap_or_default();
    let comment = approval.comment.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let corrected = approval.corrected_input.as_ref().map(|input| format!(" as {input}"));
    let approved = format!("approved{by}{}{comment}", corrected.unwrap_or_default());
    match (approval.status, &approval.outcome) {
        (ApprovalStatus::Pending, _) => {
            let types = Vec::from_iter(approval.types.iter().map(String::as_str)).join(" and ");
            format!("pending until {}, for someone who may decide {types}", expiry(approval))
        }
        (ApprovalStatus::Rejected, _) => format!("rejected{by}{comment}"),
        (ApprovalStatus::Expired, Some(outcome))
            if outcome.code() == Some(ErrorCode::Cancelled) =>
        {
            "withdrawn".to_owned()
        }
        (ApprovalStatus::Expired, _) => "expired".to_owned(),
        (_, Some(Envelope::Ok { data, .. })) => format!("{approved}: {data}"),
        (_, Some(Envelope::Error { error })) => format!("{approved}: {error}"),
        _ if approval.approver.is_none() => "used, in a session that has been deleted".to_owned(),
        _ => format!("{approved}, with no outcome yet"),
    }
}

fn expiry(approval: &Approval) -> String {
    jiff::Timestamp::try_from(approval.expires_at())
        .map(|at| format!("{at:.0}"))
        .unwrap_or_default()
}
