import { computed, effect, signal, untracked } from "@preact/signals";
import { HarnessError, type Invocation, type SessionEvent } from "../../src/client/index.ts";
import { randomId } from "../../src/id.ts";
import { api, codeOf, describe } from "../state/api.ts";
import { visible } from "../state/environment.ts";
import { pendingApprovals, sessions } from "../state/lists.ts";
import { recall, remember } from "../state/storage.ts";
import { isGranted, questionOf } from "./calls.ts";
import { Feed } from "./feed.ts";
import { ModelChoice } from "./model-choice.ts";
import { openCalls } from "./transcript.ts";

/** A message that has not been seen to start a turn, or to join one. */
export interface Outgoing {
  invocationId: string;
  body: Invocation;
  failure?: unknown;
}

const TURN_ERRORS = ["PROVIDER_ERROR", "PROVIDER_TIMEOUT", "STEP_LIMIT", "HOOK_FAILED", "TURN_ABANDONED"];
/** After these the host may have the message. The same id then keeps it from running twice. */
const DOUBTS = ["UNREACHABLE", "BAD_RESPONSE", "SHUTTING_DOWN", "STORE_UNAVAILABLE"];

/** Whether it comes from a turn that ran, so that the feed will show it. A 424 has a hook's own code. */
function isOfTurn(failure: unknown): boolean {
  return failure instanceof HarnessError && (failure.status === 424 || TURN_ERRORS.includes(failure.code));
}

/** A message that a reload overtook. The host may have it or not. */
function restore(stored: string): Outgoing | undefined {
  try {
    const { invocationId, body } = JSON.parse(stored) as Outgoing;
    const error = { code: "UNREACHABLE", message: "The host had not confirmed it when the page was reloaded." };
    return { invocationId, body, failure: new HarnessError(0, { error }) };
  } catch {
    return undefined;
  }
}

/**
 * One session, and what the user sends to it.
 *
 * A browser has six connections to a host for all its tabs. So the feed is followed only while it
 * is looked at or awaited, and a message's request is dropped once its turn has started.
 */
export class Conversation {
  readonly sessionId: string;
  readonly feed: Feed;
  readonly model: ModelChoice;
  readonly isShown = signal(false);
  readonly outgoing = signal<Outgoing | undefined>(undefined);
  readonly isStopping = signal(false);
  readonly stopProblem = signal<string | undefined>(undefined);
  readonly isSending = computed(() => this.outgoing.value !== undefined && !this.outgoing.value.failure);
  readonly isBusy = computed(() => this.isSending.value || this.#running() !== undefined);
  /** Whether a turn or an approved call is running, or a message is on its way. */
  readonly canStop = computed(() => this.#stoppable() !== undefined);
  /** A message that failed to go must be retried or taken back first, or it would be lost. */
  readonly takesMessages = computed(() => !this.outgoing.value && this.model.isReady.value);
  #request: AbortController | undefined;

  constructor(sessionId: string, state: "unborn" | "loading") {
    this.sessionId = sessionId;
    this.feed = new Feed(sessionId, (events) => this.#notice(events));
    this.feed.state.value = { name: state };
    this.model = new ModelChoice(sessionId, this.feed);
    const key = `outgoing.${sessionId}`;
    this.outgoing.value = restore(recall("sessionStorage", key));
    this.outgoing.subscribe((outgoing) =>
      remember("sessionStorage", key, outgoing ? JSON.stringify({ ...outgoing, failure: undefined }) : ""),
    );
    const needsFeed = computed(() => {
      const state = this.feed.state.value.name;
      if (state === "missing" || state === "failed") return false;
      return this.isSending.value || (state !== "unborn" && this.isShown.value && visible.value);
    });
    effect(() => {
      if (!needsFeed.value) return;
      const following = new AbortController();
      void untracked(() => this.feed.follow(following.signal));
      return () => following.abort();
    });
  }

  /** While a turn runs, the message steers it. It still names the chat's model, in case it comes too late for that. */
  send(input: string): void {
    this.model.claim();
    const steer = this.#running() ? true : undefined;
    void this.#post({ invocationId: randomId(), body: { input, sessionId: this.sessionId, route: this.model.route.value, steer } });
  }

  /** Tries the message that failed to go. */
  resend(): void {
    const outgoing = this.outgoing.value;
    if (!outgoing) return;
    if (DOUBTS.includes(codeOf(outgoing.failure) ?? "")) void this.#post({ ...outgoing, failure: undefined });
    else this.send(outgoing.body.input);
  }

  async stop(): Promise<void> {
    const invocationId = this.#stoppable();
    if (!invocationId) return;
    this.isStopping.value = true;
    this.stopProblem.value = undefined;
    try {
      await api.cancel(invocationId);
    } catch (error) {
      // This overtook the message. It is repeated when the turn starts.
      if (codeOf(error) === "NOT_FOUND" && this.isSending.value) return;
      this.isStopping.value = false;
      this.stopProblem.value = describe(error);
    }
  }

  #stoppable(): string | undefined {
    const sending = this.isSending.value ? this.outgoing.value : undefined;
    const approved = () => openCalls(this.feed.turns.value).findLast((call) => isGranted(call) && !questionOf(call));
    return (this.#running() ?? sending ?? approved())?.invocationId;
  }

  #running() {
    const last = this.feed.turns.value.at(-1);
    return last?.status === "running" ? last : undefined;
  }

  async #post(outgoing: Outgoing): Promise<void> {
    const { signal } = (this.#request = new AbortController());
    this.feed.rememberIfUnborn();
    this.outgoing.value = outgoing;
    this.isStopping.value = false;
    try {
      await api.invoke(outgoing.body, { invocationId: outgoing.invocationId, signal });
    } catch (failure) {
      if (this.outgoing.value !== outgoing || isOfTurn(failure)) return;
      this.outgoing.value = { ...outgoing, failure };
    }
  }

  #notice(events: SessionEvent[]): void {
    const awaited = this.outgoing.value;
    const arrival = awaited && events.find((event) => "invocationId" in event && event.invocationId === awaited.invocationId);
    if (awaited && arrival) {
      if (arrival.type === "turn.started") this.model.confirm(awaited.invocationId, awaited.body.route);
      this.outgoing.value = undefined;
      this.#request?.abort();
      if (this.isStopping.value) void this.stop();
      void sessions.refresh();
    }
    if (!this.isBusy.value) {
      this.isStopping.value = false;
      this.stopProblem.value = undefined;
    }
    if (events.some(({ type }) => type.startsWith("approval."))) void pendingApprovals.refresh();
  }
}
