/** How the binary reaches a provider, against Node's own TLS, HTTP/2 and proxy parts. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { constants, createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import { createServer as createTlsServer } from "node:https";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect, type AddressInfo, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { after, test, type TestContext } from "node:test";
import { serve } from "./support/binary.ts";

/** It leads to this machine, but is not loopback, for which no proxy is used. */
const HERE = "0.0.0.0";
const LOGIN = `Basic ${btoa("ada:secret")}`;
const ANSWER = `data: ${JSON.stringify({ choices: [{ delta: { content: "Hello." }, finish_reason: "stop" }] })}\n\ndata: [DONE]\n\n`;

const folder = mkdtempSync(join(tmpdir(), "harness-tls-"));
after(() => rmSync(folder, { recursive: true }));
const [trusted, stranger] = [certify("trusted"), certify("stranger")];

function certify(name: string) {
  const [keyFile, file] = [join(folder, `${name}.key`), join(folder, `${name}.crt`)];
  const flags = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}
    -addext subjectAltName=IP:${HERE} -addext basicConstraints=CA:FALSE`;
  execFileSync("openssl", [...flags.split(/\s+/), "-keyout", keyFile, "-out", file], { stdio: "ignore" });
  return { file, key: readFileSync(keyFile), cert: readFileSync(file) };
}

/** Answers each request, and keeps what it saw of them. */
async function listen(t: TestContext, server: Server) {
  const seen = { requests: [] as (IncomingMessage | Http2ServerRequest)[], connections: 0 };
  server.on("connection", () => seen.connections++);
  server.on("request", (request: IncomingMessage | Http2ServerRequest, response: ServerResponse) => {
    seen.requests.push(request);
    request.resume().on("end", () => response.end(ANSWER));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => void server.close());
  return Object.assign(seen, { address: `${HERE}:${(server.address() as AddressInfo).port}` });
}

/** Gives a function that runs one turn. */
async function hostFor(t: TestContext, baseUrl: string, env: Record<string, string> = {}) {
  const config = `
    [[provider]]
    name = "p"
    base_url = "${baseUrl}"
    models = ["m"]
    api_key_env = "KEY"
    context_window = 100000

    [agent]
    retries = 0`;
  const { client } = await serve(t, { config, env: { KEY: "the-key", SSL_CERT_FILE: trusted.file, ...env } });
  return async () => (await client.invoke({ input: "Hi" })).message.content;
}

for (const [version, create] of [["1.1", () => createTlsServer(trusted)], ["2.0", () => createSecureServer(trusted)]] as const) {
  test(`two turns share one TLS connection of HTTP/${version}`, async (t) => {
    const provider = await listen(t, create());
    const ask = await hostFor(t, `https://${provider.address}`);
    assert.deepEqual([await ask(), await ask()], ["Hello.", "Hello."]);
    assert.deepEqual(provider.requests.map((request) => request.httpVersion), [version, version]);
    assert.equal(provider.connections, 1);
  });
}

test("turns beyond what one HTTP/2 connection carries do not wait behind the others", async (t) => {
  const TURNS = 120;
  const server = createSecureServer({ ...trusted, settings: { maxConcurrentStreams: 100 } });
  const provider = await listen(t, server);
  const ask = await hostFor(t, `https://${provider.address}`);
  await ask();
  const waiting: Http2ServerResponse[] = [];
  server.removeAllListeners("request").on("request", (request: Http2ServerRequest, response: Http2ServerResponse) => {
    request.resume();
    if (waiting.push(response) === TURNS) for (const each of waiting) each.end(ANSWER);
  });
  assert.deepEqual(await Promise.all(Array.from({ length: TURNS }, ask)), Array(TURNS).fill("Hello."));
});

test("a provider whose certificate is not trusted is sent nothing", async (t) => {
  const provider = await listen(t, createSecureServer(stranger));
  const ask = await hostFor(t, `https://${provider.address}`);
  await assert.rejects(ask(), /certificate/);
  assert.equal(provider.requests.length, 0);
});

test("a request that an HTTP/2 server refuses unread is sent again", async (t) => {
  const server = createSecureServer(trusted);
  server.once("request", ({ stream }: Http2ServerRequest) => {
    stream.on("error", () => {}).close(constants.NGHTTP2_REFUSED_STREAM);
  });
  const provider = await listen(t, server);
  const ask = await hostFor(t, `https://${provider.address}`);
  assert.equal(await ask(), "Hello.");
  assert.equal(provider.requests.length, 2);
});

for (const [scheme, create] of [["http", () => createServer()], ["https", () => createTlsServer(trusted)]] as const) {
  test(`an ${scheme} proxy carries TLS to a provider, and each sees only its own credentials`, async (t) => {
    const provider = await listen(t, createSecureServer(trusted));
    const tunnels: unknown[] = [];
    const server = create().on("connect", ({ url, headers }, socket) => {
      tunnels.push([url, headers["proxy-authorization"], headers.authorization]);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connect(Number(provider.address.split(":")[1]), "127.0.0.1"), socket, () => {});
    });
    const proxy = await listen(t, server);
    const ask = await hostFor(t, `https://${provider.address}`, { HTTPS_PROXY: `${scheme}://ada:secret@${proxy.address}` });
    assert.equal(await ask(), "Hello.");
    assert.deepEqual(tunnels, [[provider.address, LOGIN, undefined]]);
    const got = provider.requests.map(({ httpVersion, headers }) => [httpVersion, headers["proxy-authorization"], headers.authorization]);
    assert.deepEqual(got, [["2.0", undefined, "Bearer the-key"]]);
  });
}

test("a proxy is sent a plain request whole, unless the provider is exempt or on loopback", async (t) => {
  const [provider, proxy] = [await listen(t, createServer()), await listen(t, createServer())];
  const [url, HTTP_PROXY] = [`http://${provider.address}`, `http://ada:secret@${proxy.address}`];
  for (const ask of [
    await hostFor(t, url, { HTTP_PROXY }),
    await hostFor(t, url, { HTTP_PROXY, NO_PROXY: HERE }),
    await hostFor(t, url.replace(HERE, "127.0.0.1"), { HTTP_PROXY }),
  ]) {
    assert.equal(await ask(), "Hello.");
  }
  const got = ({ requests }: typeof proxy) => requests.map(({ url, headers }) => [url, headers["proxy-authorization"]]);
  assert.deepEqual(got(proxy), [[`${url}/chat/completions`, LOGIN]]);
  assert.deepEqual(got(provider), Array(2).fill(["/chat/completions", undefined]));
});
