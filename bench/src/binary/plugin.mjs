/** @type {Harness.Plugin<{ version: number }>} */
export default (ctx, { version }) => {
  /** @type {(name: string, handler: (input: { rounds: number }) => unknown) => void} */
  const write = (name, handler) =>
    void ctx.tool({ name, description: name, inputSchema: { type: "object" }, expose: ["direct"], sideEffect: "write", risk: "low" }, handler);

  ctx.tool(
    { name: "lookup", description: "Look it up.", inputSchema: { type: "object" }, expose: ["agent", "direct"], sideEffect: "read", risk: "low" },
    () => ({ version }),
  );
  write("save", () => new Promise((resolve) => setTimeout(() => resolve({}), 10)));
  write("refund", () => ({}));
  write("spin", ({ rounds }) => {
    let sum = 0;
    for (let round = 0; round < rounds; round++) sum += round;
    return { sum };
  });
  write("store", async () => {
    for (let key = 0; key < 300; key++) await ctx.storage.set(String(key), "x".repeat(1e6));
    return {};
  });
  write("log", async () => {
    for (const end = Date.now() + 5000; Date.now() < end; await new Promise((resolve) => setTimeout(resolve, 0))) {
      for (let line = 0; line < 100; line++) ctx.logger.warn("x".repeat(8000));
    }
    return {};
  });
};
