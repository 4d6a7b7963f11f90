/** @type {Harness.Plugin<{ greeting: string }>} */
export default {
  apply(ctx, config) {
    /** @param {string} name */
    const greet = (name) => {
      if (name.trim() === "") throw ctx.error("Give a name to greet.");
      return { text: `${config.greeting}, ${name}!` };
    };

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
      (/** @type {{ name: string }} */ { name }) => greet(name),
    );

    // No schema checks what a page sends. Who sent it, `page.actor`, comes from the host.
    ctx.channel.rpc("welcome", (_, page) => greet(page.actor.id));

    ctx.channel.on("wave", (_, page) => {
      ctx.channel.emit("waved", { at: Date.now() }, { actor: page.actor });
    });
  },
};
