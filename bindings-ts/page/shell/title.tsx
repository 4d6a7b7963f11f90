import { useLayoutEffect } from "preact/hooks";
import type { Conversation } from "../chat/conversation.ts";
import { pendingApprovals, sessions } from "../state/lists.ts";

function titleOf({ sessionId, feed, outgoing }: Conversation): string {
  const listed = sessions.data.value?.items.find((session) => session.sessionId === sessionId)?.title;
  const firstInput = feed.earlier.value ? undefined : (feed.turns.value[0]?.input ?? outgoing.value?.body.input);
  return listed || firstInput?.slice(0, 80) || (feed.state.value.name === "unborn" ? "New chat" : "Chat");
}

/** The heading, and the tab's title, which also counts the approvals that wait. */
export function Title({ conversation }: { conversation: Conversation | undefined }) {
  const title = conversation ? titleOf(conversation) : "Console";
  const waiting = pendingApprovals.data.value?.items.length;
  useLayoutEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · Harness`;
  }, [title, waiting]);
  return <h1 class="truncate">{title}</h1>;
}
