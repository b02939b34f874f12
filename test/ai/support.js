import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { tool } from "ai";
import { createMeter } from "runmeter";
import { onTestFinished, vi } from "vitest";
import { z } from "zod";
import { listen, mockProvider } from "../support/provider.js";

const apiKey = "test-key";

/** `cost` is that of one call of 100 tokens in and 50 out. */
export const providers = {
  "OpenAI Chat": {
    cost: "0.00075",
    model: (url, fetch, id = "gpt-4o") => createOpenAI({ apiKey, baseURL: `${url}/v1`, fetch }).chat(id),
  },
  "OpenAI Responses": {
    cost: "0.00075",
    model: (url, fetch, id = "gpt-4o") => createOpenAI({ apiKey, baseURL: `${url}/v1`, fetch })(id),
  },
  Anthropic: {
    cost: "0.00035",
    model: (url, fetch, id = "claude-haiku-4-5") =>
      createAnthropic({ apiKey, baseURL: `${url}/v1`, fetch })(id),
  },
  Google: {
    cost: "0.000155",
    model: (url, fetch, id = "gemini-2.5-flash") =>
      createGoogleGenerativeAI({ apiKey, baseURL: `${url}/v1beta`, fetch })(id),
  },
};

/** What is under the model: the plain fetch, the meter's, or the meter's inside a function of the user's. */
export const transports = {
  "plain fetch": () => undefined,
  "meter.fetch": (meter) => meter.fetch,
  "wrapped meter.fetch": (meter) => (input, init) => meter.fetch(input, init),
};

/**
 * A real provider package on a loopback server. `script` is as for mockProvider, or a list of replies whose last
 * repeats. Count requests get a quarter of their bytes, and are not among `provider.requests`.
 */
export async function connect(
  script,
  { name = "OpenAI Chat", transport = "plain fetch", id, ...options } = {},
) {
  const inTurn = (_, { index }) => script[Math.min(index, script.length - 1)];
  const provider = mockProvider(Array.isArray(script) ? inTurn : script);
  const server = await listen(async (request) => {
    if (!/count_tokens|countTokens|input_tokens/.test(request.url)) return provider.fetch(request);
    const tokens = Math.ceil((await request.text()).length / 4);
    return Response.json({ input_tokens: tokens, totalTokens: tokens });
  });
  onTestFinished(server.close);
  const meter = createMeter(options);
  const model = providers[name].model(server.url, transports[transport](meter), id);
  return { provider, meter, model, url: server.url };
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** Both ways to run an agent. A stream's failure has to reach the reader of its text. */
export const modes = {
  run: (agent, prompt, options) => agent.run(prompt, options),
  async stream(agent, prompt, options) {
    const stream = agent.stream(prompt, options);
    await collect(stream.textStream);
    return stream.result;
  },
};

/** A tool whose `execute` is a spy. */
export function spyTool(execute = () => "done") {
  return tool({ description: "Does some work.", inputSchema: z.object({}), execute: vi.fn(execute) });
}

/** A reply that calls these tools. */
export function calls(...names) {
  return { text: "", tools: names.map((name) => ({ name })) };
}

export function delegations(name, ...prompts) {
  return { text: "", tools: prompts.map((prompt) => ({ name, args: { prompt } })) };
}

export function outputCapOf(body) {
  return (
    body.max_tokens ??
    body.max_completion_tokens ??
    body.max_output_tokens ??
    body.generationConfig?.maxOutputTokens
  );
}

export function forbidsTools(body) {
  const choice = body.tool_choice?.type ?? body.tool_choice ?? body.toolConfig?.functionCallingConfig?.mode;
  return /^none$/i.test(choice);
}

export const viaJson = (value) => JSON.parse(JSON.stringify(value));

/** Every combination of the lists' items, for `describe.each`. */
export function combinations(...lists) {
  return lists.reduce((rows, list) => rows.flatMap((row) => list.map((item) => [...row, item])), [[]]);
}
