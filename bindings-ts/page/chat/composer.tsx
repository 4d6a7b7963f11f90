import type { Signal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { isTouch, online } from "../state/environment.ts";
import { Icon } from "../ui/icon.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";
import type { Conversation } from "./conversation.ts";
import { ModelPicker } from "./model-picker.tsx";
import { lastMessage } from "./transcript.ts";

interface ComposerProps {
  conversation: Conversation;
  draft: Signal<string>;
  onSend: (input: string) => void;
}

/** On a phone this does nothing: focus would raise the keyboard over what the user came to read. */
export function focusComposer(): void {
  if (!isTouch.value) document.getElementById("message")?.focus();
}

export function Composer({ conversation, draft, onSend }: ComposerProps) {
  const field = useRef<HTMLTextAreaElement>(null);
  const [isBusy, isStopping] = [conversation.isBusy.value, conversation.isStopping.value];
  const canSend = draft.value.trim() !== "" && conversation.takesMessages.value && online.value;

  useLayoutEffect(focusComposer, []);
  useLayoutEffect(() => fit(field.current), [draft.value]);

  function send() {
    if (!canSend) return;
    // The first line keeps its indentation, which pasted code needs.
    const input = draft.value.replace(/^\s*\n/, "").trimEnd();
    draft.value = "";
    onSend(input);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.isComposing) return;
    const lastInput = event.key === "ArrowUp" && draft.value === "" && lastMessage(conversation.feed.turns.value);
    if (event.key === "Enter" && !event.shiftKey && !isTouch.value) send();
    else if (event.key === "Escape" && conversation.canStop.value) void conversation.stop();
    else if (lastInput) draft.value = lastInput;
    else return;
    event.preventDefault();
  }

  function onPress() {
    if (isBusy) void conversation.stop();
    else send();
    focusComposer();
  }

  function steer() {
    send();
    focusComposer();
  }

  return (
    <div class="composer">
      <textarea
        ref={field}
        id="message"
        rows={1}
        dir="auto"
        aria-label="Message"
        placeholder={isBusy ? "Write a message to steer the answer" : "Write a message"}
        value={draft.value}
        onInput={(event) => (draft.value = event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="composer-tools">
        <ModelPicker choice={conversation.model} />
        {isBusy && draft.value.trim() !== "" && (
          <SteadyButton class="steer" title="Send it to the running turn (Enter)" blocked={!canSend} onClick={steer}>
            Steer
          </SteadyButton>
        )}
        <SteadyButton
          class="icon-button primary send"
          aria-label={isBusy ? "Stop" : "Send"}
          title={isBusy ? "Stop (Esc)" : "Send (Enter)"}
          meaning={isBusy}
          blocked={!isBusy && !canSend}
          onClick={onPress}
        >
          <Icon name={!isBusy ? "up" : isStopping ? "spinner" : "stop"} />
        </SteadyButton>
      </div>
    </div>
  );
}

function fit(field: HTMLTextAreaElement | null): void {
  if (!field || CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}
