/** One suite for all four protocols, through the real binary. Its parts share this file so that the last test sees all their requests. */

import assert from "node:assert/strict";
import { test } from "node:test";
import "./conformance/turns.ts";
import "./conformance/failures.ts";
import "./conformance/changes.ts";
import "./conformance/attachments.ts";
import "./conformance/typed-answers.ts";
import "./conformance/fallback.ts";
import { sent } from "./conformance/setup.ts";
import { typeErrors } from "./mocks/sdk-types.ts";

test("every request fits the types of the provider's official SDK", (t) => {
  assert.notEqual(sent.length, 0);
  assert.deepEqual(typeErrors(sent), []);
  t.diagnostic(`${sent.length} requests`);
});
