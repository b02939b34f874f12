import { simulateStreamingMiddleware, wrapLanguageModel } from "ai";
import { MockLanguageModelV4 } from "ai/test";

/** Text, or the tools to call. */
type Reply = string | readonly { readonly tool: string; readonly input: object }[];

let calls = 0;

/**
 * Stands in for a provider, so that the examples run offline. It is priced as gpt-4o, and each call
 * uses 1,000 tokens in and 200 out, or $0.0045. `reply` is told how many tool results it has had.
 */
export function mockModel(reply: (toolResults: number) => Reply) {
  const model = new MockLanguageModelV4({
    provider: "openai",
    modelId: "gpt-4o",
    async doGenerate({ prompt }) {
      const results = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
      const answer = reply(results.length);
      return {
        content:
          typeof answer === "string"
            ? [{ type: "text", text: answer }]
            : answer.map(({ tool, input }) => ({
                type: "tool-call",
                toolCallId: `call_${process.pid}_${++calls}`,
                toolName: tool,
                input: JSON.stringify(input),
              })),
        finishReason: { unified: typeof answer === "string" ? "stop" : "tool-calls", raw: undefined },
        usage: {
          inputTokens: { total: 1000, noCache: 1000, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 200, text: 200, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
  return wrapLanguageModel({ model, middleware: simulateStreamingMiddleware() });
}
