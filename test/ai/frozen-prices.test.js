import { createAgent } from "runmeter/ai";
import { updateInBackground } from "runmeter/pricing";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../support/provider.js";
import { connect, delegations } from "./support.js";

// A download changes the prices of the whole process, so this has a file to itself.
test("an agent and its children keep the prices of its build, and a later build takes new ones", async () => {
  const { model } = await connect((body) =>
    body.tools && body.messages.length === 1 ? delegations("ask", "Go") : {},
  );
  let child;
  const ask = {
    ...createAgent({ model }).asTool({ description: "Asks." }),
    execute: async () => (await child.run("Go")).output,
  };
  const before = createAgent({ model, tools: { ask } });

  const models = [
    { id: "gpt-4o", match: { equals: "gpt-4o" }, prices: { input_mtok: 100, output_mtok: 100 } },
  ];
  const feed = await listen(() =>
    Response.json([{ id: "openai", name: "OpenAI", api_pattern: "x", models }]),
  );
  const updater = updateInBackground({ url: feed.url });
  onTestFinished(feed.close);
  await updater.wait();
  updater.stop();
  child = createAgent({ model });

  expect(String((await before.run("Go")).usage.cost)).toBe("0.00225");
  expect(String((await child.run("Go")).usage.cost)).toBe("0.015");
});
