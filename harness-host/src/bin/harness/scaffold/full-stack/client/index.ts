import { defineClientPlugin } from "harness-bindings/sdk";
import { wave, waved, welcome, type Greeting } from "./protocol.ts";

export const createPlugin = defineClientPlugin({
  inject: ["slots"],
  async apply(ctx, channel) {
    const greeting = await channel.call(welcome, {});

    ctx.slots.panel({
      id: "PLUGIN_ID",
      title: "Greetings",
      render(element) {
        const status = document.createElement("p");
        status.textContent = greeting.text;
        const button = document.createElement("button");
        button.textContent = "Wave to your other tabs";
        button.onclick = () => channel.emit(wave, null);
        element.append(status, button);

        // What `render` returns is called when the panel closes.
        return channel.on(waved, ({ at }) => {
          status.textContent = `You waved at ${new Date(at).toLocaleTimeString()}.`;
        });
      },
    });

    ctx.slots.toolResult<Greeting>({
      tool: "PREFIX.greet",
      render(element, { data }) {
        // A model chose these words, so they go in as text and never as HTML.
        element.textContent = `👋 ${data.text}`;
      },
    });
  },
});
