import type { Envelope } from "../../src/client/index.ts";
import { useAction } from "../state/action.ts";
import { api, codeOf, describe } from "../state/api.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { CallFailure } from "../ui/call-failure.tsx";
import { Icon } from "../ui/icon.tsx";
import { Notice } from "../ui/states.tsx";
import { SteadyButton } from "../ui/steady-button.tsx";
import type { Call, Question } from "./calls.ts";
import { focusComposer } from "./composer.tsx";
import { WaitBar } from "./wait-bar.tsx";

interface QuestionProps {
  call: Call;
  question: Question;
  /** Of several questions, a message answers the first. */
  isNext: boolean;
}

function stateOf(result: Envelope | undefined): [label: string, Tone] {
  if (result?.status === "ok") return ["Answered", "success"];
  if (result?.status !== "error") return ["Needs an answer", "warning"];
  if (result.error.code === "CANCELLED") return ["Withdrawn", "neutral"];
  return result.error.code === "TIMEOUT" ? ["Expired", "neutral"] : ["Failed", "danger"];
}

/** A call of `user.ask`. */
export function QuestionCard({ call, question: { question, choices }, isNext }: QuestionProps) {
  const { result, isForked } = call;
  const [label, tone] = stateOf(result);
  const byMessage = choices.length > 0 ? "Choose one, or answer with a message." : "Your next message answers it.";
  return (
    <section class="card question" data-tone={tone} aria-label="Question">
      <div class="card-head">
        <Icon name="question" />
        <span class="name">Question</span>
        <Badge tone={tone}>{label}</Badge>
      </div>
      <div class="card-body stack">
        <p dir="auto">{question}</p>
        {result?.status === "deferred" && choices.length > 0 && !isForked && <Choices id={result.executionId} choices={choices} />}
        {result?.status === "ok" && (
          <p class="answer" dir="auto">
            {String(Object(result.data).answer)}
          </p>
        )}
        {result?.status === "error" && tone === "danger" && (
          <p>
            <CallFailure error={result.error} />
          </p>
        )}
      </div>
      {result?.status === "deferred" && <WaitBar call={call} verb="Withdraw" text={isNext ? byMessage : "It waits for your answer."} />}
    </section>
  );
}

function Choices({ id, choices }: { id: string; choices: string[] }) {
  const explain = (error: unknown) => (codeOf(error) === "CONFLICT" ? "It is no longer open." : describe(error));
  const { isBusy, running, problem, run } = useAction({ once: true, explain });

  function choose(answer: string) {
    // The buttons are about to go, and the keyboard's place would go with them.
    focusComposer();
    void run(() => api.executions.complete(id, { data: { answer } }), answer);
  }

  return (
    <>
      <div class="choices row">
        {choices.map((choice) => (
          <SteadyButton blocked={isBusy} onClick={() => choose(choice)}>
            {running === choice && <Icon name="spinner" />}
            <bdi>{choice}</bdi>
          </SteadyButton>
        ))}
      </div>
      {problem && <Notice tone="warning">{problem}</Notice>}
    </>
  );
}
