/** The conversations of this tab. Recent ones are kept, so that going back to one is instant. */

import { randomId } from "../../src/id.ts";
import { api, codeOf } from "../state/api.ts";
import { pendingApprovals, sessions } from "../state/lists.ts";
import { go, NEW_CHAT, route } from "../state/route.ts";
import { remember } from "../state/storage.ts";
import { Conversation } from "./conversation.ts";

const KEPT = 8;
const recent = new Map<string, Conversation>();
let blank: Conversation | undefined;

/** With no id, the one that a first message will create. */
export function conversationFor(sessionId: string | undefined): Conversation {
  if (sessionId === undefined) return (blank ??= new Conversation(randomId(), "unborn"));
  const conversation = blank?.sessionId === sessionId ? blank : (recent.get(sessionId) ?? new Conversation(sessionId, "loading"));
  if (conversation === blank) blank = undefined;
  recent.delete(sessionId);
  recent.set(sessionId, conversation);
  for (const [id, old] of recent) {
    if (recent.size > KEPT && id !== sessionId && !old.outgoing.peek()) recent.delete(id);
  }
  return conversation;
}

export async function deleteSession(sessionId: string): Promise<void> {
  try {
    await api.sessions.delete(sessionId);
  } catch (error) {
    if (codeOf(error) !== "NOT_FOUND") throw error;
  }
  if (route.value.view === "chat" && route.value.sessionId === sessionId) go(NEW_CHAT, "replaceState");
  for (const kept of ["draft", "model", "outgoing", "unborn"]) remember("sessionStorage", `${kept}.${sessionId}`, "");
  recent.delete(sessionId);
  await Promise.all([sessions.refresh(), pendingApprovals.refresh()]);
}
