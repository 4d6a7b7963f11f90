/** @type {Harness.Plugin<{ greeting: string }>} */
export default {
  apply(ctx, config) {
    ctx.tool(
      {
        name: "greet",
        description: "Greet someone by name.",
        inputSchema: {
          type: "object",
          properties: { name: { type: "string" } },
          required: ["name"],
        },
        expose: ["agent", "mcp", "direct"],
        sideEffect: "none",
        risk: "low",
      },
      async (/** @type {{ name: string }} */ { name }, call) => {
        if (name.trim() === "") throw ctx.error("Give a name to greet.");
        return { text: `${config.greeting}, ${name}!`, from: call.actor.id };
      },
    );
  },
};
