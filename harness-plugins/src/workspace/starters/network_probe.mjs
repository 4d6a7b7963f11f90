// Asks whether a host can be found, reached and spoken to. It needs --allow-net for that host.

const host = { type: "string", minLength: 1 };
const timeout_ms = { type: "integer", minimum: 1, maximum: 25000, default: 5000 };
const MAX_HEADERS = 50;

/** @type {Harness.Module} */
export default {
  description: "DNS, TCP and HTTP checks.",
  apply(ctx) {
    ctx.tool(
      {
        name: "dns_lookup",
        description: "The addresses of a host.",
        inputSchema: {
          type: "object",
          properties: { host, timeout_ms },
          required: ["host"],
          additionalProperties: false,
        },
      },
      async (/** @type {{ host: string, timeout_ms?: number }} */ { host, timeout_ms = 5000 }) => ({
        host,
        addresses: await ctx.net.lookup(host, { timeoutMs: timeout_ms }),
      }),
    );

    ctx.tool(
      {
        name: "tcp_probe",
        description: "Whether a port takes connections, and how quickly.",
        inputSchema: {
          type: "object",
          properties: { host, port: { type: "integer", minimum: 1, maximum: 65535 }, timeout_ms },
          required: ["host", "port"],
          additionalProperties: false,
        },
      },
      async (
        /** @type {{ host: string, port: number, timeout_ms?: number }} */
        { host, port, timeout_ms = 5000 },
      ) => ({ host, port, ...(await ctx.net.probe(host, port, { timeoutMs: timeout_ms })) }),
    );

    ctx.tool(
      {
        name: "http_probe",
        description: "The status, headers and first bytes of a URL. It follows no redirect.",
        inputSchema: {
          type: "object",
          properties: {
            url: { type: "string" },
            method: { enum: ["GET", "HEAD"], default: "GET" },
            timeout_ms,
          },
          required: ["url"],
          additionalProperties: false,
        },
      },
      async (
        /** @type {{ url: string, method?: string, timeout_ms?: number }} */
        { url, method, timeout_ms: timeoutMs = 5000 },
      ) => {
        const start = Date.now();
        const response = await ctx.fetch(url, { method, timeoutMs, redirect: "manual", maxBytes: 4096 });
        const headers = [...response.headers].slice(0, MAX_HEADERS);
        return {
          url: response.url,
          status: response.status,
          ms: Date.now() - start,
          headers: Object.fromEntries(headers.map(([name, value]) => [name, value.slice(0, 500)])),
          body: await response.text(),
          truncated: response.truncated,
        };
      },
    );
  },
};
