// A parent that delegates to three children at once, all within one budget.
// It runs offline, on mock models: npx tsx examples/parallel-children.ts
import { tool } from "ai";
import { summarizeUsage } from "runmeter";
import { createAgent } from "runmeter/ai";
import { z } from "zod";
import { mockModel } from "./support/mock-model.ts";

const researcher = createAgent({
  name: "researcher",
  model: mockModel((results) =>
    results === 0 ? [{ tool: "forecast", input: { days: 3 } }] : "Mild and dry.",
  ),
  instructions: "You look up the weather of one city.",
  tools: {
    forecast: tool({
      description: "Gives the forecast.",
      inputSchema: z.object({ days: z.number() }),
      execute: ({ days }) => `18 °C and no rain for ${days} days`,
    }),
  },
});

const cities = ["Lisbon", "Oslo", "Rome"];

const planner = createAgent({
  name: "planner",
  model: mockModel((results) =>
    results === 0
      ? cities.map((city) => ({ tool: "research", input: { prompt: `The weather in ${city}` } }))
      : '{"city":"Lisbon"}',
  ),
  tools: {
    research: researcher.asTool({ description: "Finds a city's weather.", usageLimits: { requestLimit: 4 } }),
  },
  output: z.object({ city: z.string() }),
  budget: "0.50",
  windDown: true,
});

console.log("This uses mock models; nothing is sent.");
const { output, usage, usageRecords } = await planner.run(
  `Which is best this weekend: ${cities.join(", ")}?`,
);

for (const runId of new Set(usageRecords.map((record) => record.runId))) {
  const records = usageRecords.filter((record) => record.runId === runId);
  const { requests, cost } = summarizeUsage(records);
  console.log(`${records[0]?.delegationId ? "child" : "parent"}: ${requests} requests, $${String(cost)}`);
}
console.log(`${output.city}, for $${String(usage.cost)} in all`);
