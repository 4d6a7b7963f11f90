import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { noticeMoves } from "../ui/steady.ts";

const SLACK_PX = 12;

/** Keeps a scroller at its end as its content grows, until the reader moves away from there. */
export function usePinnedScroll() {
  const scroller = useRef<HTMLDivElement>(null);
  const pinned = useSignal(true);

  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const isAtEnd = () => element.scrollHeight - element.scrollTop - element.clientHeight < SLACK_PX;
    let lastTop = 0;
    const onScroll = () => {
      // Growth also leaves the end behind, but only a reader scrolls up.
      if (isAtEnd()) pinned.value = true;
      else if (element.scrollTop < lastTop) pinned.value = false;
      lastTop = element.scrollTop;
    };
    const resizes = new ResizeObserver(() => {
      if (pinned.value) element.scrollTop = element.scrollHeight;
      noticeMoves();
      pinned.value = isAtEnd();
      lastTop = element.scrollTop;
    });
    for (const box of [element, ...element.children]) resizes.observe(box);
    element.addEventListener("scroll", onScroll, { passive: true });
    // Whoever opens a fold wants to read it from its top.
    element.addEventListener("click", ({ target }) => {
      if (target instanceof Element && target.closest("details:not([open]) > summary")) {
        pinned.value = element.scrollHeight <= element.clientHeight;
      }
    });
    return () => resizes.disconnect();
  }, []);

  function toEnd() {
    pinned.value = true;
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  }

  return { scroller, pinned, toEnd };
}
