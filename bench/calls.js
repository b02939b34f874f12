import { AsyncLocalStorage } from "node:async_hooks";
import { fork } from "node:child_process";
import { once } from "node:events";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { createMeter } from "runmeter";
import { answerTo } from "../test/support/answers.js";
import { report, sideBySide, timePer } from "./support/measure.js";

const server = fork(new URL("support/provider-process.js", import.meta.url));
const [url] = await once(server, "message");
const meter = createMeter();
const caps = {
  budget: "100000",
  usageLimits: { requestLimit: 5000, totalTokensLimit: 1e9, costLimit: "100000" },
};
const messages = [{ role: "user", content: "Plan my week." }];
const apiKey = "unused";

function clients(fetch) {
  const openai = new OpenAI({ apiKey, baseURL: `${url}/v1`, fetch });
  const anthropic = new Anthropic({ apiKey, baseURL: url, fetch });
  const google = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url, fetch } });
  const drained = (start) => async () => {
    for await (const _event of await start());
  };
  return {
    json: () => openai.chat.completions.create({ model: "gpt-5-mini", messages }),
    streams: {
      "OpenAI Chat": drained(() =>
        openai.chat.completions.create({ model: "gpt-5-mini", messages, stream: true }),
      ),
      "OpenAI Responses": drained(() =>
        openai.responses.create({ model: "gpt-5-mini", input: "Hi", stream: true }),
      ),
      Anthropic: drained(() =>
        anthropic.messages.create({ model: "claude-haiku-4-5", max_tokens: 4000, messages, stream: true }),
      ),
      Gemini: drained(() =>
        google.models.generateContentStream({ model: "gemini-2.5-flash", contents: "Hi" }),
      ),
    },
  };
}

const bare = clients(fetch);
const metered = clients(meter.fetch);
const inRun = (count, call) => async () => (await meter.run(caps, () => timePer(count, call))).output;
const plain = (count, call) => () => timePer(count, call);

// First, since the meter's own storage stays on once a run has used it.
const storage = new AsyncLocalStorage();
const stored = (count, call) => () => storage.run({}, plain(count, call)).finally(() => storage.disable());
const calls = { rounds: 61, warmUps: 30 };
const streams = { rounds: 61, warmUps: 8 };
report(
  "`AsyncLocalStorage` alone, on a JSON call",
  "without it",
  await sideBySide(stored(100, bare.json), plain(100, bare.json), calls),
);
const chatStream = bare.streams["OpenAI Chat"];
report(
  "`AsyncLocalStorage` alone, on a stream",
  "without it",
  await sideBySide(stored(2, chatStream), plain(2, chatStream), streams),
);

const json = await sideBySide(inRun(100, metered.json), plain(100, bare.json), calls);
report("JSON call of the `openai` SDK, with limits and a budget", "bare call", json, { atMost: 1.2 });
const ownRun = await sideBySide(
  plain(100, () => meter.run(caps, metered.json)),
  plain(100, bare.json),
  calls,
);
report("The same, with a new run for each call", "bare call", ownRun, { atMost: 1.2 });

for (const [api, stream] of Object.entries(metered.streams)) {
  const times = await sideBySide(inRun(2, stream), plain(2, bare.streams[api]), streams);
  report(`Stream of 2,000 events, ${api}`, "bare stream", times, { atMost: 1.05 });
}

// The least that anything between an SDK and its stream can do: hand each chunk on, unread.
const relayed = clients(async (input, init) => {
  const response = await fetch(input, init);
  const reader = response.body.getReader();
  async function pull(stream) {
    const { done, value } = await reader.read();
    if (done) stream.close();
    else stream.enqueue(value);
  }
  return new Response(new ReadableStream({ pull, cancel: (reason) => reader.cancel(reason) }), response);
});
for (const api of ["OpenAI Chat", "Anthropic"]) {
  const times = await sideBySide(inRun(2, relayed.streams[api]), plain(2, bare.streams[api]), streams);
  report(`The floor: a relay that reads nothing, ${api}`, "bare stream", times);
}
server.disconnect();

const CHAT = "https://api.openai.com/v1/chat/completions";
const answer = JSON.stringify(answerTo(CHAT, { model: "gpt-5-mini" }).body);
const instant = createMeter({ fetch: async () => new Response(answer) });
const line = 'A line of the "prompt", as people write it.\n';
const prompts = {
  "one message": [{ role: "user", content: line.repeat(22_000) }],
  "one message, not Latin": [{ role: "user", content: "これは長い文書の一行です。\n".repeat(25_000) }],
  "2,000 messages": Array.from({ length: 2000 }, (_, n) => ({
    role: n % 2 ? "assistant" : "user",
    content: line.repeat(10),
  })),
};
for (const [shape, prompt] of Object.entries(prompts)) {
  const body = JSON.stringify({ model: "gpt-5-mini", messages: prompt });
  const send = () => instant.fetch(CHAT, { method: "POST", body });
  const ours = async () => (await instant.run({ budget: "1000" }, () => timePer(10, send))).output;
  const times = await sideBySide(
    ours,
    plain(10, () => JSON.parse(body)),
    { rounds: 41, warmUps: 10 },
  );
  report(`Request with a 1 MB prompt under a budget, ${shape}`, "`JSON.parse`", times, { atMost: 1.5 });
}
