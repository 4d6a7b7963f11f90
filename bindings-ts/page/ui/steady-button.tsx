import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useSteady } from "./steady.ts";

interface SteadyButtonProps {
  class?: string;
  title?: string | undefined;
  "aria-label"?: string;
  /** Whatever decides what a click does, if that can change. */
  meaning?: unknown;
  blocked?: boolean;
  onClick: () => void;
  children: ComponentChildren;
}

/** A button for what must not be done by mistake. It ignores a click that was aimed at something else. */
export function SteadyButton({ meaning, blocked, onClick, ...rest }: SteadyButtonProps) {
  const button = useRef<HTMLButtonElement>(null);
  const isSteady = useSteady(button, meaning);
  // The keyboard's focus moves with its button, so a key, whose `detail` is 0, cannot miss.
  const press = ({ detail }: MouseEvent) => !blocked && (isSteady || detail === 0) && onClick();
  return <button ref={button} type="button" aria-disabled={blocked || !isSteady} onClick={press} {...rest} />;
}
