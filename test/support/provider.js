import { once } from "node:events";
import { createServer } from "node:http";
import { pipeline, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createMeter } from "runmeter";
import { answerTo } from "./answers.js";

export const CHAT = "https://api.openai.com/v1/chat/completions";
export const RESPONSES = "https://api.openai.com/v1/responses";
export const MESSAGES = "https://api.anthropic.com/v1/messages";

/**
 * A scripted provider. `script(request, { url, index })` gives a Response, or a reply as in answers.js with, if
 * wanted, `delayMs` before it starts and `hangAfter`, the number of events after which a stream goes quiet.
 * It is also a `fetch`, so it can stand under a meter with no server at all.
 */
export function mockProvider(script = {}) {
  const provider = { requests: [], inFlight: 0, mostInFlight: 0, closedStreams: 0, fetch };

  async function fetch(input, init) {
    const sent = new Request(input, init);
    const text = await sent.text();
    const request = text === "" ? {} : JSON.parse(text);
    const index = provider.requests.push({ url: sent.url, text, body: request, headers: sent.headers }) - 1;
    provider.mostInFlight = Math.max(provider.mostInFlight, ++provider.inFlight);
    let reply;
    try {
      reply = typeof script === "function" ? await script(request, { url: sent.url, index }) : script;
      if (reply?.delayMs) await sleep(reply.delayMs, null, { signal: init?.signal ?? sent.signal });
    } finally {
      provider.inFlight--;
    }
    if (reply instanceof Response) return reply;
    const { body, events } = answerTo(sent.url, request, reply);
    if (!request.stream && !sent.url.includes("stream")) return Response.json(body);
    const unsent = events().slice(0, reply?.hangAfter);
    const stream = new ReadableStream({
      pull(controller) {
        if (unsent.length > 0) controller.enqueue(Buffer.from(unsent.shift()));
        else if (reply?.hangAfter === undefined) controller.close();
      },
      cancel() {
        provider.closedStreams++;
      },
    });
    return new Response(stream, { headers: { "content-type": "text/event-stream" } });
  }
  return provider;
}

/** Serves a fetch handler on loopback. Gives `{ url, close }`. */
export async function listen(handler) {
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming;
    const body = method === "GET" || method === "HEAD" ? null : await buffer(incoming);
    const response = await handler(
      new Request(`http://${headers.host}${incoming.url}`, { method, headers, body }),
    );
    if (outgoing.destroyed) return;
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    if (response.body === null) outgoing.end();
    else pipeline(Readable.fromWeb(response.body), outgoing, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.closeAllConnections();
    return new Promise((resolve) => server.close(resolve));
  };
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

export function post(fetch, url, body, init) {
  const headers = { "content-type": "application/json" };
  return fetch(url, { method: "POST", headers, body: JSON.stringify(body), ...init });
}

/** A Chat request to gpt-4o. At the default 100 tokens in and 50 out, it costs $0.00075. */
export function chat(fetch, body, init) {
  return post(
    fetch,
    CHAT,
    { model: "gpt-4o", messages: [{ role: "user", content: "Hello" }], ...body },
    init,
  );
}

/** The error that `promise` rejects with. */
export async function rejectionOf(promise) {
  return promise.then(
    () => Promise.reject(new Error("Expected a rejection")),
    (error) => error,
  );
}

/** A meter with `mockProvider(script)` as its transport. */
export function scriptedMeter(script, options) {
  const provider = mockProvider(script);
  return { provider, meter: createMeter({ fetch: provider.fetch, ...options }) };
}

/** A provider's receipt for $0.01 of work other than a model call. */
export function receipt(fields) {
  const timestamp = "2026-12-01T12:00:00Z";
  return {
    usageId: "u1",
    provider: "finder",
    product: "search",
    timestamp,
    cost: "0.01",
    currency: "usd",
    ...fields,
  };
}
