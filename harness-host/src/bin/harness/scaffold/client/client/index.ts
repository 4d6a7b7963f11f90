import { defineClientPlugin } from "harness-bindings/sdk";

export const createPlugin = defineClientPlugin({
  inject: ["slots"],
  apply(ctx) {
    ctx.slots.headerItem({
      id: "PLUGIN_ID",
      render(element) {
        const tick = () => {
          element.textContent = new Date().toLocaleTimeString([], { timeStyle: "short" });
        };
        tick();
        const timer = setInterval(tick, 1000);
        // Undo all that you start: a plugin is replaced while its page lives on.
        return () => clearInterval(timer);
      },
    });
  },
});
