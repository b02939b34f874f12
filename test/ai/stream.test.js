import { convertToModelMessages, DefaultChatTransport, readUIMessageStream } from "ai";
import { createAgent } from "runmeter/ai";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { rejectionOf } from "../support/provider.js";
import { calls, collect, connect, delegations, spyTool } from "./support.js";

/** The last message that `useChat` would show for this response. It rejects where `useChat` sets its error. */
async function shownBy(response) {
  const transport = new DefaultChatTransport({ fetch: async () => response });
  const stream = await transport.sendMessages({ chatId: "chat", messages: [], trigger: "submit-message" });
  return (await collect(readUIMessageStream({ stream, terminateOnError: true }))).at(-1);
}

test("usage grows while it streams, with a part for each record of the run and its children", async () => {
  const { model } = await connect([delegations("ask", "Go"), {}]);
  const ask = createAgent({ model }).asTool({ description: "Asks." });
  const onUsage = vi.fn();
  const stream = createAgent({ model, tools: { ask } }).stream("Go", { onUsage });
  const before = stream.usage;
  const parts = await collect(stream);
  const usages = parts.filter(({ type, event }) => type === "usage" && event.reason === "model_request");
  expect(usages.map(({ usage }) => String(usage.cost))).toEqual(["0.00075", "0.0015", "0.00225"]);
  expect(new Set(usages.map(({ event }) => event.usageId)).size).toBe(2);
  expect([before.requests, stream.usage.requests, stream.usageRecords.length]).toEqual([0, 3, 3]);
  expect(parts.at(-1).type).toBe("finish");
  expect(onUsage).toHaveBeenCalledTimes(parts.filter(({ type }) => type === "usage").length);
});

test("text arrives before the answer has ended, and abort ends the run", async () => {
  const { model, provider } = await connect({ hangAfter: 4 }, { name: "Anthropic" });
  const stream = createAgent({ model }).stream("Go");
  expect((await stream.textStream[Symbol.asyncIterator]().next()).value).toBe("Here ");
  expect(stream.usage).toMatchObject({ inputTokens: 100, incompleteRequests: 1 });
  stream.abort();
  expect((await rejectionOf(stream.result)).name).toBe("AbortError");
  expect(stream.usageRecords).toMatchObject([{ outcome: "cancelled", usageStatus: "partial" }]);
  await vi.waitFor(() => expect(provider.closedStreams).toBe(1));
});

test("a run that nobody reads goes on, and a late reader gets all of it", async () => {
  const { model } = await connect([calls("work"), {}]);
  const stream = createAgent({ model, tools: { work: spyTool() } }).stream("Go");
  await stream.result;
  expect((await collect(stream.textStream)).join("")).toBe("Here is the answer.");
});

test("a refusal reaches every reader, and no finish comes before it", async () => {
  const { model } = await connect({});
  const usageReporter = { report: () => Promise.reject(new Error("Down")) };
  const stream = createAgent({ model }).stream("Go", { usageReporter });
  const types = [];
  const reading = async () => {
    for await (const { type } of stream) types.push(type);
  };
  const readers = [reading(), collect(stream.textStream), collect(stream.partialOutputStream), stream.result];
  const errors = await Promise.all(readers.map(rejectionOf));
  expect(errors.map(({ code }) => code)).toEqual(Array(4).fill("usage_report_failed"));
  expect(types).toContain("text-delta");
  expect(types).not.toContain("finish");
});

test("partial outputs start again after a retry, whose message is not shown as steering", async () => {
  const { model } = await connect([{ text: '{"city": 5}' }, { text: '{"city": "New York"}' }]);
  const stream = createAgent({ model, output: z.object({ city: z.string() }) }).stream("Go");
  const partials = await collect(stream.partialOutputStream);
  expect(partials.slice(-2)).toEqual([{ city: "New " }, { city: "New York" }]);
  expect((await collect(stream)).map(({ type }) => type)).not.toContain("steering-message");
});

test("a stream can be steered", async () => {
  const { model, provider } = await connect({});
  const stream = createAgent({ model }).stream("Go");
  expect((await stream.queue("Now in French")).type).toBe("delivered");
  expect((await stream.result).usage.requests).toBe(2);
  expect(provider.requests[1].body.messages.at(-1).content).toBe("Now in French");
});

describe("the response for useChat", () => {
  test("carries the answer, and metadata from the usage", async () => {
    const { model } = await connect([calls("work"), {}]);
    const stream = createAgent({ model, tools: { work: spyTool() } }).stream("Go");
    const messageMetadata = ({ part }) => (part.type === "finish" ? { cost: stream.usage.cost } : undefined);
    const message = await shownBy(stream.toUIMessageStreamResponse({ messageMetadata }));
    expect(message.metadata).toEqual({ cost: "0.0015" });
    expect(message.parts.at(-1).text).toBe("Here is the answer.");
  });

  test.each([
    [{ budget: "0.000001" }, /would exceed the budget/],
    [{ usageLimits: { requestLimit: 1 } }, /would exceed the requestLimit of 1/],
    [{ usageLimits: { toolCallsLimit: 0 } }, /would exceed the toolCallsLimit of 0/],
    [{ usageLimits: { outputTokensLimit: 1 } }, /Exceeded the outputTokensLimit of 1/],
    [{ usageReporter: { report: () => Promise.reject(new Error("password")) } }, /^An error occurred\.$/],
  ])("under %j ends in an error that a person can read", async (options, message) => {
    const { model } = await connect(calls("work"));
    const response = createAgent({ model, tools: { work: spyTool() } })
      .stream("Go", options)
      .toUIMessageStreamResponse();
    await expect(shownBy(response)).rejects.toThrow(message);
  });

  test("stops the run when the client leaves", async () => {
    const { model, provider } = await connect({ hangAfter: 2 });
    const stream = createAgent({ model }).stream("Go");
    const response = stream.toUIMessageStreamResponse();
    for await (const chunk of response.body) if (Buffer.from(chunk).includes("Here")) break;
    expect((await rejectionOf(stream.result)).name).toBe("AbortError");
    await vi.waitFor(() => expect(provider.closedStreams).toBe(1));
  });

  test("takes a signed approval from the client's messages", async () => {
    const { model } = await connect([calls("pay"), {}]);
    const pay = spyTool();
    const toolApproval = { pay: "user-approval" };
    const agent = createAgent({
      model,
      tools: { pay },
      toolApproval,
      experimental_toolApprovalSecret: "secret",
    });
    const message = await shownBy(agent.stream("Go").toUIMessageStreamResponse());
    const part = message.parts.at(-1);
    Object.assign(part, { state: "approval-responded", approval: { ...part.approval, approved: true } });
    const messages = await convertToModelMessages([
      { role: "user", parts: [{ type: "text", text: "Go" }] },
      message,
    ]);
    expect((await agent.stream(messages).result).usage).toMatchObject({ requests: 1, toolCalls: 1 });
    expect(pay.execute).toHaveBeenCalledTimes(1);
  });
});
