import { computed, effect, signal, type ReadonlySignal } from "@preact/signals";
import type { Route } from "../../src/client/index.ts";
import { api } from "../state/api.ts";
import { Resource } from "../state/resource.ts";
import { recall, remember } from "../state/storage.ts";
import type { Feed } from "./feed.ts";
import { isSameRoute, offered, offerOf } from "./models.ts";

const RETRY_MS = 2000;
/** Where a chat that has no message yet keeps its choice, since a reload gives it another id. */
const BLANK_KEY = "model";

/**
 * The model of one chat. A message takes the whole history to its model's provider, so the chat stays
 * with the model of its last message until the user picks another for it.
 */
export class ModelChoice {
  /** With none, the host's default answers. */
  readonly route: ReadonlySignal<Route | undefined>;
  /** False while the chat's model is not known yet, or its provider is gone. */
  readonly isReady: ReadonlySignal<boolean>;
  readonly #picked = signal<Route | undefined>(undefined);
  readonly #sent = signal<{ invocationId: string; route: Route | undefined } | undefined>(undefined);
  readonly #sessionId: string;
  #key: string;

  constructor(sessionId: string, feed: Feed) {
    this.#sessionId = sessionId;
    this.#key = feed.state.peek().name === "unborn" ? BLANK_KEY : `model.${sessionId}`;
    this.#picked.value = parse(recall("sessionStorage", this.#key));

    const stored = new Resource((signal) => readRoute(sessionId, feed, signal));
    const latest = computed(() => feed.turns.value.findLast((turn) => turn.input));
    const isOwn = computed(() => latest.value?.invocationId === this.#sent.value?.invocationId);
    const isUnread = computed(() => !!latest.value && !isOwn.value && !stored.data.value?.turnIds.has(latest.value.id));
    effect(() => (isUnread.value ? stored.watch(RETRY_MS) : undefined));

    this.route = computed(() => this.#picked.value ?? successor(isOwn.value ? this.#sent.value?.route : stored.data.value?.route));
    this.isReady = computed(() => {
      const isKnown = !!this.#picked.value || (feed.state.value.name !== "loading" && !isUnread.value);
      return isKnown && isOffered(this.route.value);
    });
  }

  pick(route: Route | undefined): void {
    this.#picked.value = route;
    remember("sessionStorage", this.#key, route ? JSON.stringify(route) : "");
  }

  /** A message is on its way, so the chat has its id for good, and the next new one starts afresh. */
  claim(): void {
    remember("sessionStorage", this.#key, "");
    this.#key = `model.${this.#sessionId}`;
    this.pick(this.#picked.value);
  }

  /** The host has a message of this tab's, and now remembers its route. */
  confirm(invocationId: string, route: Route | undefined): void {
    this.#sent.value = { invocationId, route };
    if (isSameRoute(route, this.#picked.value)) this.pick(undefined);
  }
}

/** The route of the last message that has one, and the turns of which there is no more to learn. */
async function readRoute(sessionId: string, feed: Feed, signal: AbortSignal) {
  const ended = feed.turns.peek().filter(({ status }) => status !== "running");
  let routed: { route?: Route; turnId: string }[];
  let cursor: string | undefined;
  do {
    const { transcript, nextCursor } = await api.sessions.get(sessionId, { limit: 4, cursor, signal });
    routed = transcript.filter((item) => item.role === "user" && item.route);
    cursor = nextCursor;
  } while (routed.length === 0 && cursor !== undefined);
  return { route: routed.at(-1)?.route, turnIds: new Set([...ended.map(({ id }) => id), ...routed.map(({ turnId }) => turnId)]) };
}

/** An application need not serve the list of models. The host then judges the route. */
function isOffered(route: Route | undefined): boolean {
  return !route || !offered.value || offerOf(route) !== undefined;
}

/** A model that is gone gives way only to another of its provider, which has the history already. */
function successor(route: Route | undefined): Route | undefined {
  if (isOffered(route)) return route;
  return offered.value?.find((model) => model.route.provider === route?.provider)?.route ?? route;
}

function parse(stored: string): Route | undefined {
  return stored ? (JSON.parse(stored) as Route) : undefined;
}
