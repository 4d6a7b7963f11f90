import { useLayoutEffect } from "preact/hooks";
import { chatHref, go, NEW_CHAT, route } from "../state/route.ts";
import { useDraft } from "../state/storage.ts";
import { IconButton } from "../ui/icon.tsx";
import { Button, Empty, Notice, Skeleton } from "../ui/states.tsx";
import { Announcer } from "./announcer.tsx";
import { Composer, focusComposer } from "./composer.tsx";
import type { Conversation } from "./conversation.ts";
import { Earlier } from "./earlier.tsx";
import { OutgoingView } from "./outgoing.tsx";
import { usePinnedScroll } from "./pinned-scroll.ts";
import { TurnView } from "./turn.tsx";
import { Welcome } from "./welcome.tsx";

export function Chat({ conversation }: { conversation: Conversation }) {
  const { feed, sessionId } = conversation;
  const [state, turns, outgoing] = [feed.state.value, feed.turns.value, conversation.outgoing.value];
  const { scroller, pinned, toEnd } = usePinnedScroll();
  const isBlank = route.value.view === "chat" && route.value.sessionId === undefined;
  const draft = useDraft(isBlank ? "draft" : `draft.${sessionId}`);

  useLayoutEffect(() => {
    conversation.isShown.value = true;
    return () => void (conversation.isShown.value = false);
  }, []);

  function send(input: string) {
    conversation.send(input);
    go(chatHref(sessionId));
    resume();
  }

  function resend() {
    conversation.resend();
    resume();
  }

  /** The button that leads here is about to vanish, so the focus needs somewhere to go. */
  function resume() {
    toEnd();
    focusComposer();
  }

  function edit(input: string) {
    conversation.outgoing.value = undefined;
    draft.value = [input, draft.value].filter(Boolean).join("\n");
    resume();
  }

  // After a reload, only the events can tell whether the message arrived after all.
  const showsOutgoing = outgoing && !(state.name === "loading" && outgoing.failure);
  const isGone = state.name === "missing" || state.name === "failed";
  return (
    <>
      <div class="chat-scroll" ref={scroller} role="region" aria-label="Conversation" tabIndex={0}>
        <div class="chat-column turns">
          {state.name === "unborn" && !outgoing && <Welcome route={conversation.model.route.value} onSend={send} />}
          {state.name === "loading" && !showsOutgoing && <Skeleton />}
          {state.name === "missing" && (
            <Empty icon="search" title="There is no such chat">
              It was deleted, or it is someone else’s. <a href={NEW_CHAT}>Start a new chat</a>
            </Empty>
          )}
          {state.name === "failed" && (
            <Notice title="This chat could not be read" actions={<Button onClick={() => feed.reset()}>Retry</Button>}>
              {state.problem}
            </Notice>
          )}
          <Earlier feed={feed} scroller={scroller} />
          {turns.map((turn) => (
            <TurnView
              key={turn.id}
              sessionId={sessionId}
              turn={turn}
              onRetry={turn === turns.at(-1) && conversation.takesMessages.value ? send : undefined}
            />
          ))}
          {showsOutgoing && !isGone && <OutgoingView outgoing={outgoing} onRetry={resend} onEdit={edit} />}
          {conversation.stopProblem.value && <Notice title="It could not be stopped">{conversation.stopProblem.value}</Notice>}
        </div>
      </div>
      {!isGone && (
        <div class="chat-column chat-foot">
          {!pinned.value && <IconButton class="to-latest" icon="down" label="Go to the latest" onClick={resume} />}
          <Composer conversation={conversation} draft={draft} onSend={send} />
        </div>
      )}
      <Announcer turn={turns.at(-1)} />
    </>
  );
}
