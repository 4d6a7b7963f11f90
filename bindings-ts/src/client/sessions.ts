import { Collection, type Page, type Paging } from "./collection.ts";
import { follow, type FollowOptions } from "./follow.ts";
import { path, type Abortable, type Http } from "./http.ts";
import type { Session, SessionEvent, SessionSummary } from "./types/session.ts";

export interface Owned extends Abortable {
  /** Whose sessions, for an `admin`. By default the caller's own. */
  actor?: string;
}

/** Conversations, newest first. */
export class Sessions extends Collection<"sessions", SessionSummary, Owned> {
  constructor(http: Http) {
    super(http, "api/v1/sessions", "sessions");
  }

  /** The whole transcript. With a `limit`, that of so many turns from the end, and a cursor to those before. */
  async get(id: string, { actor, limit, cursor, signal }: Owned & Paging = {}): Promise<Session> {
    return this.http.json("GET", path`api/v1/sessions/${id}`, { query: { actor, limit, cursor }, signal });
  }

  /** The stored events of the last `limit` turns, oldest first. Follow `events` from the last one's `eventId`. */
  async recentEvents(id: string, { actor, limit, cursor, signal }: Owned & Paging = {}): Promise<Page<"events", SessionEvent>> {
    type Sent = Page<"events", { id: string; data: SessionEvent }>;
    const page: Sent = await this.http.json("GET", path`api/v1/sessions/${id}/events/recent`, { query: { actor, limit, cursor }, signal });
    return { ...page, events: page.events.map(({ id, data }) => ({ ...data, eventId: id })) };
  }

  /** The bytes of an image or a PDF that the session refers to. */
  async attachment(id: string, hash: string, { actor, signal }: Owned = {}): Promise<Blob> {
    return this.http.blob(path`api/v1/sessions/${id}/attachments/${hash}`, { query: { actor }, signal });
  }

  /** Cancels the session's turns and removes it. */
  async delete(id: string, { actor, signal }: Owned = {}): Promise<void> {
    await this.http.text("DELETE", path`api/v1/sessions/${id}`, { query: { actor }, signal });
  }

  /** Copies the session up to the end of a turn, by default the last that ended. */
  async fork(
    id: string,
    { turnId, signal }: { turnId?: string } & Abortable = {},
  ): Promise<{ sessionId: string }> {
    return this.http.json("POST", path`api/v1/sessions/${id}/fork`, { body: { turnId }, signal });
  }

  /** The raw log as JSON Lines, prompts included. For an `admin`. */
  async log(id: string, { actor, signal }: Owned = {}): Promise<string> {
    return this.http.text("GET", path`api/v1/sessions/${id}/log`, { query: { actor }, signal });
  }

  /**
   * Past events, then live ones. A lost stream is resumed with nothing skipped or repeated.
   *
   * It ends when `signal` aborts or the session is deleted. It throws a refusal that waiting would
   * not mend, such as `UNAUTHENTICATED`, or `NOT_FOUND` if the session does not exist yet.
   */
  events(id: string, options: FollowOptions = {}): AsyncGenerator<SessionEvent, void> {
    return follow(this.http, id, options);
  }
}
