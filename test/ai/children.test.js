import { BudgetExceeded, createMeter, currentRun } from "runmeter";
import { createAgent } from "runmeter/ai";
import { openLedger } from "runmeter/ledger";
import { tokenPricing } from "runmeter/pricing";
import { describe, expect, onTestFinished, test } from "vitest";
import { sqlite } from "../support/databases.js";
import { rejectionOf } from "../support/provider.js";
import {
  calls,
  combinations,
  connect,
  delegations,
  modes,
  outputCapOf,
  providers,
  spyTool,
} from "./support.js";

/** A parent that delegates `prompts` to one child at once, and then answers. */
async function family({
  prompts = ["Look"],
  childScript = {},
  child,
  delegation,
  parent,
  ...connection
} = {}) {
  const { meter, model, provider, url } = await connect((body, request) => {
    const text = JSON.stringify(body);
    if (text.includes("You research"))
      return typeof childScript === "function" ? childScript(body, request) : childScript;
    return provider.requests.length === 1 ? delegations("research", ...prompts) : {};
  }, connection);
  const researcher = createAgent({
    model,
    instructions: "You research",
    tools: { work: spyTool() },
    ...child,
  });
  const research = researcher.asTool({ description: "Finds things out.", ...delegation });
  return { provider, url, researcher, agent: createAgent({ model, meter, tools: { research }, ...parent }) };
}

describe.each(combinations(Object.keys(providers), ["plain fetch", "meter.fetch"], Object.keys(modes)))(
  "%s over %s, %s",
  (name, transport, mode) => {
    test("children cannot spend past their parent's budget", async () => {
      const childScript = (body) => ({
        ...calls("work"),
        input: 20,
        output: Math.min(2000, outputCapOf(body) ?? 2000),
      });
      const { agent } = await family({
        name,
        transport,
        prompts: ["a", "b", "c"],
        childScript,
        child: { budget: "9" },
      });
      const error = await rejectionOf(modes[mode](agent, "Go", { budget: "0.1" }));
      expect(error).toBeInstanceOf(BudgetExceeded);
      expect(String(error.limit)).toBe("0.1");
      expect(error.usage.cost.compare("0.1")).toBeLessThanOrEqual(0);
      expect(error.usage.cost.compare("0.06")).toBe(1);
    });

    test("a child that breaks its parent's limit stops the parent", async () => {
      const { agent, provider } = await family({ name, transport, childScript: calls("work") });
      const error = await rejectionOf(modes[mode](agent, "Go", { usageLimits: { requestLimit: 4 } }));
      expect(error).toMatchObject({ limitName: "requestLimit", limit: 4, usage: { requests: 4 } });
      expect(provider.requests).toHaveLength(4);
    });
  },
);

describe.each(Object.keys(modes))("%s", (mode) => {
  const run = modes[mode];

  test("parallel children have their own scopes, and their usage is the parent's too", async () => {
    const scopes = new Map();
    const usageReporter = { report: (snapshot) => scopes.set(snapshot.usageId, snapshot) };
    const { agent, provider } = await family({
      prompts: ["a", "b"],
      childScript: { text: "Found", delayMs: 30 },
    });
    const { usage, usageRecords, steps } = await run(agent, "Go", { usageReporter });
    expect([usage.requests, usage.toolCalls, String(usage.cost)]).toEqual([4, 2, "0.003"]);
    expect(provider.mostInFlight).toBe(2);
    expect(steps[0].toolResults.map(({ output }) => output)).toEqual(["Found", "Found"]);
    const [own, ...children] = usageRecords.slice(0, 3);
    expect(children.map((record) => record.parentAgentInstanceId)).toEqual([
      own.agentInstanceId,
      own.agentInstanceId,
    ]);
    expect(new Set(children.map((record) => record.delegationId))).toEqual(
      new Set(steps[0].toolCalls.map(({ toolCallId }) => toolCallId)),
    );
    expect([...scopes.values()].map(({ records }) => records.length)).toEqual([2, 1, 1]);
  });

  test("a child that breaks its own limit is a failed tool call", async () => {
    const { agent, provider } = await family({
      childScript: calls("work"),
      delegation: { usageLimits: { requestLimit: 2 } },
    });
    const { output, usage } = await run(agent, "Go");
    expect(output).toBe("Here is the answer.");
    expect(usage).toMatchObject({ requests: 4, toolCalls: 2 });
    expect(provider.requests[3].body.messages.at(-1).content).toContain("requestLimit of 2");
  });

  test("a child's limits and budget are the stricter of its own and the delegation's", async () => {
    let seen;
    const work = spyTool(
      () => void (seen = { limits: currentRun().usageLimits, budget: currentRun().remaining.budget }),
    );
    const { agent } = await family({
      childScript: (body) => (body.messages.length === 2 ? calls("work") : {}),
      child: {
        tools: { work },
        budget: "1",
        usageLimits: { requestLimit: 5, toolCallsLimit: 9, outputTokensLimit: 800 },
      },
      delegation: { budget: "2", usageLimits: { requestLimit: 8, toolCallsLimit: 2, inputTokensLimit: 700 } },
    });
    await run(agent, "Go");
    expect(seen.limits).toMatchObject({
      requestLimit: 5,
      toolCallsLimit: 2,
      outputTokensLimit: 800,
      inputTokensLimit: 700,
    });
    expect(String(seen.budget)).toBe("0.99925");
  });

  test("parallel children never run more tools than their parent allows", async () => {
    const work = spyTool(() => new Promise((resolve) => setTimeout(resolve, 20)));
    const { agent } = await family({
      prompts: ["a", "b"],
      childScript: calls("work", "work"),
      child: { tools: { work } },
    });
    const error = await rejectionOf(run(agent, "Go", { usageLimits: { toolCallsLimit: 5 } }));
    expect(error.limitName).toBe("toolCallsLimit");
    expect(work.execute).toHaveBeenCalledTimes(2);
  });

  test("a child that was built with another meter is still its parent's", async () => {
    const { agent } = await family({ childScript: calls("work"), child: { meter: createMeter() } });
    const error = await rejectionOf(run(agent, "Go", { usageLimits: { requestLimit: 3 } }));
    expect(error.usage.requests).toBe(3);
  });

  test("a child is priced by its parent's policy, and by its own when it runs alone", async () => {
    const flat = (input) => tokenPricing({ "gpt-4o": { input, output: "0" } });
    const { agent, researcher } = await family({
      parent: { pricing: flat("10") },
      child: { pricing: flat("1000") },
    });
    expect(String((await run(agent, "Go")).usage.cost)).toBe("0.003");
    expect(String((await run(researcher, "Go")).usage.cost)).toBe("0.1");
  });

  test("a ledger gets the whole tree, and its saved prices apply to an agent built before them", async () => {
    const ledger = await openLedger(await sqlite.create());
    onTestFinished(() => ledger.close());
    const { agent } = await family({ ledger });
    await ledger.savePrice("openai:gpt-4o", { input: "10", output: "0" });
    const { usage } = await run(agent, "Go", { tags: { tenant: "acme" } });
    const { total } = await ledger.report({ where: { tenant: "acme" } });
    expect([String(usage.cost), String(total.cost), total.requests]).toEqual(["0.003", "0.003", 3]);
  });
});
