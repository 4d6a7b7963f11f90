import { useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../state/action.ts";
import { signIn } from "../state/auth.ts";
import { Logo } from "../ui/logo.tsx";
import { Notice } from "../ui/states.tsx";

export function SignIn({ problem }: { problem: string | undefined }) {
  const field = useRef<HTMLInputElement>(null);
  const { isBusy, run } = useAction();
  useLayoutEffect(() => {
    document.title = "Sign in · Harness";
    field.current?.focus();
  }, []);

  function submit(event: Event) {
    event.preventDefault();
    void run(async () => {
      await signIn(field.current?.value.trim() ?? "");
      field.current?.select();
    });
  }

  return (
    <main class="gate">
      <form class="sign-in stack" onSubmit={submit}>
        <Logo size={36} />
        <h1>Sign in to Harness</h1>
        <p class="muted">
          Open the link that <code>harness serve</code> printed, or enter your token.
        </p>
        <label class="stack">
          Token
          <input ref={field} type="password" name="token" autoComplete="current-password" required />
        </label>
        {problem && !isBusy && <Notice>{problem}</Notice>}
        <button class="primary" aria-disabled={isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
