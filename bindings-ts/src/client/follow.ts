import { backOff, type Backoff } from "../time.ts";
import { HarnessError, refusal } from "./error.ts";
import { path, type Abortable, type Http } from "./http.ts";
import { readEvents } from "./sse.ts";
import type { SessionEvent } from "./types/session.ts";

export interface FollowOptions extends Abortable {
  /** The `eventId` to go on from. By default the session is replayed from its start. */
  after?: string;
  /** The session's owner, for an `admin`. */
  actor?: string;
  /** Told each time that the stream opens, and each time that it is lost or cannot be opened. */
  onConnection?: (connected: boolean) => void;
  backoff?: Backoff;
}

/** The host sends a comment every 15 s, so this much silence means that the link is dead. */
const IDLE_MS = 45_000;

export async function* follow(
  http: Http,
  sessionId: string,
  { after, actor, onConnection, backoff, signal = new AbortController().signal }: FollowOptions,
): AsyncGenerator<SessionEvent, void> {
  const route = path`api/v1/sessions/${sessionId}/events`;
  let existed = false;
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      const headers = after === undefined ? undefined : { "Last-Event-ID": after };
      const response = await http.open("GET", route, { query: { actor }, headers, signal });
      const body = await eventStream(response);
      existed = true;
      failures = 0;
      onConnection?.(true);
      for await (const { id, data } of readEvents(body, IDLE_MS)) {
        if (signal.aborted) return;
        const event = http.parse(data) as SessionEvent;
        // Progress is not stored, so it is no place to resume from.
        if (event.type !== "call.progress") after = id;
        yield { ...event, eventId: after ?? id };
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof HarnessError)) throw error;
      if (existed && error.code === "NOT_FOUND") return;
      if (!mayPass(error)) throw error;
    }
    if (signal.aborted) return;
    onConnection?.(false);
    await backOff(failures, signal, backoff);
  }
}

async function eventStream({ status, headers, body }: Response) {
  if (body && headers.get("Content-Type")?.startsWith("text/event-stream")) return body;
  await body?.cancel();
  throw refusal(status, undefined);
}

/** Whether waiting may mend it. */
export function mayPass({ status, code }: HarnessError): boolean {
  return code === "UNREACHABLE" || status === 408 || status === 429 || status >= 500;
}
