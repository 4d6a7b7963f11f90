import type { Signal } from "@preact/signals";
import type { Approval } from "../../src/client/index.ts";
import { Code } from "../ui/code.tsx";
import { isDiff, paintDiff } from "../ui/diff.tsx";
import { Fold } from "../ui/fold.tsx";
import { revealAll } from "../ui/reveal.ts";

const inputOf = ({ input }: Approval) => JSON.stringify(input, null, 2);

/** What an approver must have before them. */
export function subjectOf(approval: Approval): string {
  return approval.preview || inputOf(approval);
}

/** What the call would do. No part of it is behind a scroll bar, so the buttons come after all of it. */
export function Subject({ approval, showsAll }: { approval: Approval; showsAll: Signal<boolean> }) {
  const { preview } = approval;
  const paint = preview && isDiff(preview) ? (text: string) => paintDiff(revealAll(text)) : revealAll;
  return (
    <>
      <Code kind="subject" label={preview ? "Preview" : "Input"} text={subjectOf(approval)} paint={paint} showsAll={showsAll} />
      {preview && (
        <Fold summary="The call’s input">
          <Code kind="subject" label="Input" text={inputOf(approval)} paint={revealAll} />
        </Fold>
      )}
    </>
  );
}

/** What an approver had run in place of the input that was asked for. */
export function CorrectedInput({ approval }: { approval: Approval }) {
  return <Code kind="subject" label="Corrected input" text={JSON.stringify(approval.correctedInput, null, 2)} paint={revealAll} />;
}
