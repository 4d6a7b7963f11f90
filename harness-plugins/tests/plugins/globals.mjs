// Uses the web globals. `globals.rs` runs it in Node and in the sandbox, and compares the results.

const bytes = (...values) => new Uint8Array(values);
const parts = (url) =>
  "href origin protocol username password host hostname port pathname search hash"
    .split(" ")
    .map((part) => url[part]);
const aborted = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));

/** What `act` adds to a list, given that and a new controller. */
function heard(act) {
  const list = [];
  const controller = new AbortController();
  act(list, controller, controller.signal);
  return list;
}

const cases = {
  "URL: parts": () => parts(new URL("HTTPS://u:p%40@Bücher.example:8443/a/../b c?x=1 2#f g")),
  "URL: other schemes": () =>
    ["mailto:a@b.c", "file:///a/b", "git+ssh://h:22/p", "http://[::1]:80", "http://0x7f.1"].map(
      (text) => parts(new URL(text)),
    ),
  "URL: relative": () =>
    ["", "..", "//h/p", "?q", "#f", "\\x"].map((text) => new URL(text, new URL("http://a/b/c?d"))),
  "URL: invalid": () => new URL("/no/base"),
  "URL: invalid base": () => new URL("http://a/", "nonsense"),
  "URL: parse": () => [URL.canParse("a"), URL.canParse("a", "x:/"), URL.parse("a"), URL.parse("x:a")],
  "URL: setters": () => {
    const changes = { protocol: "https", username: "é", host: "b:1", pathname: "x y", hash: "#h" };
    return Object.assign(new URL("http://a/"), changes, { port: 443, search: "a=b c" });
  },
  "URL: values that do not fit": () => Object.assign(new URL("http://a:1/"), { port: "x", host: "" }),
  "URL: invalid href": () => Object.assign(new URL("http://a/"), { href: "x" }),
  "URL: origin is read-only": () => Object.assign(new URL("http://a/"), { origin: "http://b" }),
  "URL: follows its parameters": () => {
    const url = new URL("http://a/?a=1&b=%20#f");
    const { searchParams } = url;
    const steps = [
      () => searchParams.append("c", "?&="),
      () => (url.search = "??z=1"),
      () => (url.href = "http://b/?y=2"),
      () => searchParams.delete("y"),
    ];
    return steps.map((step) => (step(), [url.href, [...searchParams]]));
  },

  "URLSearchParams: sources": () =>
    ["?a=1&&b&=c&d=%zz+%F0", { a: 1, b: undefined }, new Map([["é", "~*"]]), undefined].map(
      (init) => String(new URLSearchParams(init)),
    ),
  "URLSearchParams: not a pair": () => String(new URLSearchParams([["a"]])),
  "URLSearchParams: a string as a pair": () => String(new URLSearchParams(["ab"])),
  "URLSearchParams: reading": () => {
    const it = new URLSearchParams("a=1&b=&a=2");
    const found = [it.get("a"), it.get("b"), it.get("c"), it.getAll("a"), it.has("a", "3"), it.size];
    return [found, [...it.keys()], [...it.values()], Object.fromEntries(it)];
  },
  "URLSearchParams: changing": () => {
    const it = new URLSearchParams("z=0&a=1&b=2&a=3&b=4&\ud83d=x");
    const copy = new URLSearchParams(it);
    it.set("a", 5);
    it.delete("b", "2");
    it.set("c", null);
    it.sort();
    return [String(it), String(copy)];
  },
  "URLSearchParams: changing while iterating": () => {
    const it = new URLSearchParams("a=1&b=2&c=3&d=4");
    for (const [name] of it) it.delete(name);
    return String(it);
  },
  "URLSearchParams: forEach": () =>
    heard((list) => new URLSearchParams("a=1&b=2").forEach(function (value, name) {
      this.push(name + value);
    }, list)),

  "TextEncoder: encode": () =>
    ["aé€😀", "\ud83d", undefined, 12].map((text) => [...new TextEncoder().encode(text)]),
  "TextEncoder: encodeInto": () =>
    [0, 2, 3, 6, 7, 9].map((room) => {
      const target = new Uint8Array(room);
      const { read, written } = new TextEncoder().encodeInto("aé😀", target);
      return [read, written, [...target]];
    }),
  "TextDecoder: sources": () => {
    const { buffer } = bytes(97, 98, 99, 100);
    const sources = [buffer, new DataView(buffer, 1, 2), new Uint16Array(buffer, 2), undefined];
    return sources.map((source) => new TextDecoder().decode(source));
  },
  "TextDecoder: a string": () => new TextDecoder().decode("abc"),
  "TextDecoder: faults": () => new TextDecoder().decode(bytes(255, 97, 226, 130, 237, 160, 128, 240)),
  "TextDecoder: fatal": () => new TextDecoder("utf-8", { fatal: true }).decode(bytes(226, 130)),
  "TextDecoder: labels": () => [" UTF8 ", "utf-8"].map((label) => new TextDecoder(label).encoding),
  "TextDecoder: unknown label": () => new TextDecoder("klingon"),
  "TextDecoder: byte order mark": () =>
    [false, true].map((ignoreBOM) => new TextDecoder("utf-8", { ignoreBOM }).decode(bytes(239, 187, 191, 97))),
  "TextDecoder: byte by byte": () => {
    const decoder = new TextDecoder();
    const all = [...new TextEncoder().encode("\ufeffé😀\ufeff"), 255, 226];
    return [...all.map((byte) => decoder.decode(bytes(byte), { stream: true })), decoder.decode()];
  },

  "AbortSignal: reasons": () =>
    [undefined, null, 0, "why"].map((given) => {
      const { aborted, reason } = AbortSignal.abort(given);
      return [aborted, reason instanceof Error ? [reason.name, reason.message] : reason];
    }),
  "AbortSignal: throwIfAborted": () => AbortSignal.abort().throwIfAborted(),
  "AbortSignal: listeners": () =>
    heard((list, controller, signal) => {
      const [twice, removed] = [(event) => list.push(event.type), () => list.push("removed")];
      signal.onabort = (event) => list.push(event.target === signal);
      signal.addEventListener("abort", () => signal.removeEventListener("abort", removed));
      for (const listener of [twice, twice, removed]) signal.addEventListener("abort", listener);
      controller.abort("first");
      controller.abort("second");
      signal.addEventListener("abort", () => list.push("late"));
      list.push(signal.reason);
    }),
  "AbortSignal: a listener with a signal of its own": () =>
    heard((list, controller, signal) => {
      const other = new AbortController();
      signal.addEventListener("abort", () => list.push("removed"), { signal: other.signal });
      other.abort();
      signal.addEventListener("abort", () => list.push("never added"), { signal: other.signal });
      controller.abort();
    }),
  "AbortSignal: any": () =>
    heard((list, controller, signal) => {
      const any = AbortSignal.any([new AbortController().signal, signal]);
      list.push(any.aborted, AbortSignal.any([signal, AbortSignal.abort("early")]).reason);
      controller.abort("late");
      list.push(any.reason);
    }),
  "AbortSignal: timeout": async () => {
    // In Node, the signal's own timer does not keep the process alive.
    const [signal, keepAlive] = [AbortSignal.timeout(1), setTimeout(() => {}, 10_000)];
    await aborted(signal);
    clearTimeout(keepAlive);
    return [signal.reason.name, signal.reason.message];
  },

  "console: methods": () =>
    "assert debug dir error group groupEnd info log table trace warn"
      .split(" ")
      .map((name) => typeof console[name]),
  "console: awkward values": () => {
    const circle = {};
    circle.self = circle;
    const trap = Object.defineProperty({}, "x", { enumerable: true, get: () => circle.a.b });
    console.warn("%c%s %d%%", "color: red", Symbol("s"), 1n, circle, Object.create(null), trap);
  },
  tags: () =>
    [new URL("x:"), new URLSearchParams(), new AbortController().signal].map((it) =>
      Object.prototype.toString.call(it),
    ),
};

export async function results() {
  const all = {};
  for (const [name, run] of Object.entries(cases)) {
    try {
      all[name] = (await run()) ?? null;
    } catch (error) {
      all[name] = `throws ${error.name}`;
    }
  }
  return all;
}

export default (ctx) => {
  const kind = { expose: ["direct"], sideEffect: "none", risk: "low" };
  ctx.tool({ name: "results", description: "Run.", inputSchema: { type: "object" }, ...kind }, results);
};
