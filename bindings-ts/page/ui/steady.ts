/**
 * Keeps a click from a button that it was not meant for. People aim before they click, so a button
 * takes no click until it has had its place and its meaning for a moment.
 */

import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** Longer than the slowest double click. */
const SETTLING_MS = 1000;
const SLACK_PX = 4;

interface Watched {
  place: DOMRect;
  unsettle: () => void;
}

const watched = new Map<Element, Watched>();

function measure(onMove?: (button: Watched) => void): void {
  for (const [element, button] of watched) {
    const place = element.getBoundingClientRect();
    if (Math.hypot(place.x - button.place.x, place.y - button.place.y) > SLACK_PX) onMove?.(button);
    button.place = place;
  }
}

/** Unsettles the buttons that have moved. Call it after scrolling that the user did not ask for. */
export function noticeMoves(): void {
  measure((button) => button.unsettle());
}

new MutationObserver(noticeMoves).observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true });
// Whoever scrolls or resizes expects things to move.
for (const type of ["scroll", "resize"]) addEventListener(type, () => measure(), { capture: true, passive: true });

/** False for a moment after the button appears, moves, or gets another `meaning`. */
export function useSteady(button: RefObject<HTMLElement | null>, meaning: unknown): boolean {
  const [settled, setSettled] = useState<{ meaning: unknown }>();
  useLayoutEffect(() => {
    const element = button.current;
    if (!element) return;
    let timer: number | undefined;
    const unsettle = () => {
      setSettled(undefined);
      clearTimeout(timer);
      timer = window.setTimeout(() => setSettled({ meaning }), SETTLING_MS);
    };
    unsettle();
    watched.set(element, { place: element.getBoundingClientRect(), unsettle });
    return () => {
      clearTimeout(timer);
      watched.delete(element);
    };
  }, [meaning]);
  return settled !== undefined && settled.meaning === meaning;
}
