import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const sandbox = Object.fromEntries(
  `AbortController AbortSignal atob btoa clearInterval clearTimeout console DOMException performance
  queueMicrotask setInterval setTimeout TextDecoder TextEncoder URL URLSearchParams`
    .split(/\s+/)
    .map((name) => [name, "readonly"]),
);

export default defineConfig(
  globalIgnores(["target/", "**/dist/"]),
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["**/*.{ts,mts,cts,tsx}"], extends: [typescript.configs.strict] },
  { files: ["harness-*/src/sandbox/js/*.js"], languageOptions: { globals: { performance: false } } },
  { files: ["**/*.mjs"], languageOptions: { globals: sandbox } },
  {
    // Scripts are plain JavaScript, in which `unknown` would need a cast at each use of JSON.
    files: ["harness-plugins/types/harness.d.ts"],
    rules: {
      "@typescript-eslint/no-explicit-any": "off",
      "@typescript-eslint/no-invalid-void-type": "off",
    },
  },
  { files: ["examples/**/client.js"], languageOptions: { globals: globals.browser } },
  { files: ["harness-*/tests/**/*.js"], languageOptions: { globals: globals.nodeBuiltin } },
);
