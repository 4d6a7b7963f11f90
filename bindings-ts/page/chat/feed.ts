import { batch, signal } from "@preact/signals";
import { mayPass } from "../../src/client/follow.ts";
import { HarnessError, type SessionEvent } from "../../src/client/index.ts";
import { backOff } from "../../src/time.ts";
import { api, codeOf, describe, reportTrouble } from "../state/api.ts";
import { recall, remember } from "../state/storage.ts";
import { reduce, type Turn } from "./transcript.ts";

export type FeedState =
  /** `unborn` is a session that its first message has yet to create. */
  | { name: "unborn" | "loading" | "ready" | "missing" }
  | { name: "failed"; problem: string };

/** Events are shown in batches, since a quick model sends many between two frames. */
const BATCH_MS = 30;
/** How many turns are read at a time, from the end. */
const PAGE_TURNS = 20;

/** The latest turns of one session. Following can stop and start with nothing skipped or repeated. */
export class Feed {
  readonly turns = signal<readonly Turn[]>([]);
  readonly state = signal<FeedState>({ name: "loading" });
  /** The cursor to the turns before `turns`, if there are any. */
  readonly earlier = signal<string | undefined>(undefined);
  readonly #sessionId: string;
  readonly #onEvents: (events: SessionEvent[]) => void;
  readonly #unbornKey: string;
  #lastEventId: string | undefined;
  /** Kept to be folded again after earlier ones, whose calls they may settle. */
  #shown: SessionEvent[] = [];
  #unshown: SessionEvent[] = [];

  constructor(sessionId: string, onEvents: (events: SessionEvent[]) => void) {
    this.#sessionId = sessionId;
    this.#onEvents = onEvents;
    this.#unbornKey = `unborn.${sessionId}`;
  }

  async follow(signal: AbortSignal): Promise<void> {
    for (let attempt = 0; !signal.aborted; attempt++) {
      const isUnborn = this.state.peek().name === "unborn";
      if (isUnborn || attempt > 0) await backOff(attempt, signal, { minMs: 20, maxMs: 1000 });
      try {
        if (this.state.peek().name === "loading") await this.#open(signal);
        await this.#stream(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof HarnessError && mayPass(error)) {
          reportTrouble();
          continue;
        }
        const code = codeOf(error);
        if (code === "NOT_FOUND" && !isUnborn && recall("sessionStorage", this.#unbornKey)) {
          this.state.value = { name: "unborn" };
          continue;
        }
        // A lapsed sign-in says nothing of the session.
        if (code === "UNAUTHENTICATED" || (code === "NOT_FOUND" && isUnborn)) continue;
        if (code !== "NOT_FOUND") return this.#end({ name: "failed", problem: describe(error) });
      }
      if (!signal.aborted) return this.#end({ name: "missing" });
    }
  }

  async showEarlier(): Promise<void> {
    const cursor = this.earlier.peek();
    if (cursor === undefined) return;
    const { events, nextCursor } = await this.#read(cursor);
    if (this.earlier.peek() !== cursor) return;
    this.#shown = events.concat(this.#shown);
    batch(() => {
      this.turns.value = this.#shown.reduce(reduce, []);
      this.earlier.value = nextCursor;
    });
  }

  /** Lets a reload tell a session whose first message never arrived from one that is gone. */
  rememberIfUnborn(): void {
    if (this.state.peek().name === "unborn") remember("sessionStorage", this.#unbornKey, "true");
  }

  /** Forgets all, so that following reads the session anew. */
  reset(): void {
    this.#end({ name: "loading" });
  }

  #end(state: FeedState): void {
    this.#lastEventId = undefined;
    this.#shown = [];
    this.#unshown = [];
    batch(() => {
      this.earlier.value = undefined;
      this.turns.value = [];
      this.state.value = state;
    });
  }

  /** It reaches back to a message of the user's, by which a chat knows its model. */
  async #read(cursor: string | undefined, signal?: AbortSignal): Promise<{ events: SessionEvent[]; nextCursor?: string }> {
    const page = await api.sessions.recentEvents(this.#sessionId, { limit: PAGE_TURNS, cursor, signal });
    if (page.nextCursor === undefined || page.events.some((event) => event.type === "turn.started" && event.input)) return page;
    const { events, nextCursor } = await this.#read(page.nextCursor, signal);
    return { events: events.concat(page.events), nextCursor };
  }

  async #open(signal: AbortSignal): Promise<void> {
    const { events, nextCursor } = await this.#read(undefined, signal);
    signal.throwIfAborted();
    this.#lastEventId = events.at(-1)?.eventId;
    this.#unshown = events;
    batch(() => {
      this.earlier.value = nextCursor;
      this.state.value = { name: "ready" };
      this.#show();
    });
  }

  async #stream(signal: AbortSignal): Promise<void> {
    const events = api.sessions.events(this.#sessionId, {
      after: this.#lastEventId,
      backoff: { minMs: 250, maxMs: 2000 },
      onConnection: (connected) => connected || reportTrouble(),
      signal,
    });
    for await (const event of events) {
      this.#lastEventId = event.eventId;
      if (this.#unshown.push(event) === 1) setTimeout(() => this.#show(), BATCH_MS);
    }
  }

  #show(): void {
    const events = this.#unshown.splice(0);
    if (events.length === 0) return;
    for (const event of events) this.#shown.push(event);
    if (this.turns.value.length === 0) remember("sessionStorage", this.#unbornKey, "");
    batch(() => {
      this.turns.value = events.reduce(reduce, this.turns.value);
      if (this.state.value.name !== "ready") this.state.value = { name: "ready" };
      this.#onEvents(events);
    });
  }
}
