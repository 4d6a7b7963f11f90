import assert from "node:assert/strict";
import { test } from "node:test";
import { isOpen, type Call } from "../page/chat/calls.ts";
import { reduce, type Turn } from "../page/chat/transcript.ts";
import type { SessionEvent } from "../src/client/index.ts";

/** The parts of each turn, given the events that follow its start. */
function fold(...turns: object[][]) {
  const events = turns.flatMap((events, turn) =>
    [{ type: "turn.started", input: "" }, ...events].map((event) => ({ turnId: `${turn}`, ...event }) as SessionEvent),
  );
  return events.reduce<readonly Turn[]>(reduce, []).map((turn) => turn.parts);
}

const text = (delta: string) => ({ type: "text", delta });
const started = { type: "call.started", callId: "c", name: "pay", arguments: "{}" };
const finished = (data: string) => ({ type: "call.finished", callId: "c", result: { status: "ok", data } });

test("a summary keeps its place when the step after it is tried again", () => {
  assert.deepEqual(fold([text("lost"), { type: "discard" }, { type: "compacted" }, text("lost"), { type: "discard" }, text("kept")]), [
    [{ kind: "compacted" }, { kind: "text", text: "kept" }],
  ]);
});

test("a call's id may come again in a later turn, even beside that call's approved outcome", () => {
  const outcome = { status: "ok", data: "approved" };
  const turns = fold(
    [started, finished("first")],
    [started, { type: "approval.requested", callId: "c", approvalId: "a", approval: { id: "a" } }],
    [{ type: "approval.resolved", approvalId: "a", status: "consumed", outcome }, started, finished("last")],
  );
  const results = turns.flat().flatMap((part) => (part.kind === "call" && part.result?.status === "ok" ? [part.result.data] : []));
  assert.deepEqual(results, ["first", "approved", "last"]);
});

const requested = { type: "approval.requested", callId: "c", approvalId: "a", approval: { id: "a", status: "pending" } };
const held = { type: "call.finished", callId: "c", result: { status: "approval-required", approvalId: "a" } };

test("a call that waited behind another may share its id with a new call of the same turn", () => {
  const [parts = []] = fold([started, finished("behind"), started, finished("new")]);
  assert.deepEqual(parts.map((part) => part.kind === "call" && Object(part.result).data), ["behind", "new"]);
});

test("a call that is made again under the same approval takes over its progress", () => {
  const decided = { type: "approval.decided", approvalId: "a", status: "approved" };
  const progress = { type: "call.progress", callId: "c", message: "Half", turnId: "0" };
  const calls = fold([started, requested, held], [started, requested, held, decided, progress]).flat() as Call[];
  assert.deepEqual(calls.map(({ approval }) => approval?.status), ["approved", "approved"]);
  assert.deepEqual(calls.map((call) => isOpen(call) && call.progress), [false, "Half"]);
});

test("a steer keeps its place when the step after it is tried again", () => {
  assert.deepEqual(fold([{ type: "turn.steered", input: "Wait" }, text("lost"), { type: "discard" }]), [[{ kind: "steer", input: "Wait" }]]);
});

test("a plugin's event leaves the answer around it whole", () => {
  assert.deepEqual(fold([text("One "), { type: "plugin", name: "spent", data: 1 }, text("answer")]), [[{ kind: "text", text: "One answer" }]]);
});
