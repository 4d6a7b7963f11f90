import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../state/action.ts";
import { Button, Notice } from "../ui/states.tsx";
import type { Feed } from "./feed.ts";

/** Loads the turns before those shown, and keeps the reader's place while they appear above it. */
export function Earlier({ feed, scroller }: { feed: Feed; scroller: RefObject<HTMLElement | null> }) {
  const { isBusy, problem, run } = useAction();
  const place = useRef<{ turn: Element; top: number } | undefined>(undefined);
  const cursor = feed.earlier.value;

  useLayoutEffect(() => {
    if (!place.current) return;
    scroller.current?.scrollBy(0, place.current.turn.getBoundingClientRect().top - place.current.top);
    place.current = undefined;
    // The button has gone, and the keyboard's place with it.
    if (cursor === undefined) scroller.current?.focus();
  }, [cursor]);

  function show() {
    const turn = scroller.current?.querySelector(".turn");
    place.current = turn ? { turn, top: turn.getBoundingClientRect().top } : undefined;
    void run(() => feed.showEarlier());
  }

  if (cursor === undefined) return null;
  return (
    <>
      <Button class="earlier" blocked={isBusy} onClick={show}>
        Show earlier messages
      </Button>
      {problem && <Notice title="They could not be read">{problem}</Notice>}
    </>
  );
}
