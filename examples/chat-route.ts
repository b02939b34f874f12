// A streaming chat route for useChat, with a daily budget for each tenant.
// It runs offline, on a mock model: npx tsx examples/chat-route.ts
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { convertToModelMessages, DefaultChatTransport, type UIMessage } from "ai";
import { createMeter } from "runmeter";
import { createAgent } from "runmeter/ai";
import { openLedger } from "runmeter/ledger";
import { mockModel } from "./support/mock-model.ts";

const folder = await mkdtemp(join(tmpdir(), "runmeter-chat-"));
const ledger = await openLedger(join(folder, "usage.db"));
await ledger.setBudget({ name: "daily", limit: "0.015", window: "day", per: "tenant" });

const agent = createAgent({
  name: "support-chat",
  model: mockModel(() => "Your order ships on Monday."),
  instructions: "You answer questions about orders.",
  meter: createMeter({ ledger }),
});

/** The route. `tenant` must come from your own sign-in, never from the request's body. */
async function chat(request: Request, tenant: string): Promise<Response> {
  const { messages } = (await request.json()) as { messages: UIMessage[] };
  const stream = agent.stream(await convertToModelMessages(messages), {
    tags: { tenant },
    signal: request.signal,
  });
  return stream.toUIMessageStreamResponse();
}

/** What useChat does in the browser. */
async function ask(tenant: string): Promise<string> {
  const transport = new DefaultChatTransport({
    api: "http://localhost/api/chat",
    fetch: (url, init) => chat(new Request(url, init), tenant),
  });
  const chunks = await transport.sendMessages({
    chatId: "example",
    trigger: "submit-message",
    messageId: undefined,
    abortSignal: undefined,
    messages: [{ id: "1", role: "user", parts: [{ type: "text", text: "Where is my order?" }] }],
  });
  let shown = "";
  for await (const chunk of chunks) {
    if (chunk.type === "text-delta") shown += chunk.delta;
    if (chunk.type === "error") shown += `Refused. ${chunk.errorText}`;
  }
  return shown;
}

console.log("This uses a mock model; nothing is sent.");
for (const tenant of ["acme", "acme", "acme", "acme", "globex"]) {
  console.log(`${tenant}: ${await ask(tenant)}`);
}
console.log(`Spent in all: $${String((await ledger.report()).total.cost)}`);
await ledger.close();
await rm(folder, { recursive: true });
