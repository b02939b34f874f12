import { createOpenAI } from "@ai-sdk/openai";
import { tool } from "ai";
import { createAgent } from "runmeter/ai";
import { z } from "zod";

const [url, options] = process.argv.slice(2);
const agent = createAgent({
  model: createOpenAI({ apiKey: "test-key", baseURL: `${url}/v1` }).chat("gpt-4o"),
  tools: { pay: tool({ inputSchema: z.object({}), execute: () => "Paid elsewhere" }) },
  toolApproval: { pay: "user-approval" },
});
const { output, usage } = await agent.run(null, JSON.parse(options));
console.log(JSON.stringify({ output, usage }));
