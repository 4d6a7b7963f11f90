import { useSignal, type Signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { CopyButton } from "./copy-button.tsx";

/** A tool's result can be megabytes, and laying that out would freeze the page. */
export const SHOWN_AT_FIRST = 20_000;

interface CodeProps {
  label: string;
  text: string;
  /** Code keeps its lines. The others wrap, and data also scrolls within a fixed height. */
  kind?: "code" | "data" | "subject";
  paint?: ((text: string) => ComponentChildren) | undefined;
  /** Whether the reader has asked for all of a long text. */
  showsAll?: Signal<boolean>;
}

export function Code({ label, text, kind = "data", paint, showsAll: shared }: CodeProps) {
  const own = useSignal(false);
  const showsAll = shared ?? own;
  const shown = showsAll.value ? text : text.slice(0, SHOWN_AT_FIRST);
  return (
    <figure class="code" data-kind={kind}>
      <figcaption>
        <span class="truncate">{label}</span>
        <CopyButton text={text} />
      </figcaption>
      <pre>{paint ? paint(shown) : shown}</pre>
      {shown.length < text.length && (
        <button type="button" onClick={() => (showsAll.value = true)}>
          Show all {text.length.toLocaleString()} characters
        </button>
      )}
    </figure>
  );
}

export function Json({ label, value }: { label: string; value: unknown }) {
  return <Code label={label} text={typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2)} />;
}
