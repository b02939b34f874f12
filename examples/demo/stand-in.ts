import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

interface ChatRequest {
  readonly model: string;
  readonly messages: readonly { readonly role: string; readonly content: string | null }[];
}

const tokensOf = (value: unknown) => Math.ceil(JSON.stringify(value).length / 4);

/** Looks up the order that the user names, and does as the tool says. */
function reply({ messages }: ChatRequest) {
  const order = /[A-Z]-\d+/.exec(messages[0]?.content ?? "")?.[0];
  const last = messages.at(-1);
  if (order === undefined) return { content: "A wooden toy that every child will love. ".repeat(15) };
  if (last?.role === "tool" && !last.content?.includes("again")) return { content: last.content };
  const call = { name: "find_order", arguments: JSON.stringify({ id: order }) };
  return { content: null, tool_calls: [{ id: `call_${messages.length}`, type: "function", function: call }] };
}

/** A scripted Chat Completions server on loopback. */
export async function startStandIn(): Promise<{ baseURL: string; close(): void }> {
  async function answer(request: ChatRequest): Promise<string> {
    await sleep(15);
    const message = { role: "assistant", ...reply(request) };
    return JSON.stringify({
      id: `chatcmpl-${crypto.randomUUID()}`,
      object: "chat.completion",
      model: request.model,
      choices: [{ index: 0, message, finish_reason: message.tool_calls ? "tool_calls" : "stop" }],
      usage: { prompt_tokens: tokensOf(request), completion_tokens: tokensOf(message) },
    });
  }
  const server = createServer((request, response) => {
    void json(request).then(async (body) => {
      response.setHeader("content-type", "application/json").end(await answer(body as ChatRequest));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  return { baseURL: `http://127.0.0.1:${port}/v1`, close: () => void server.close() };
}
