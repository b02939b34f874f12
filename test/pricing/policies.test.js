import { Money } from "runmeter";
import { catalogPricing, getDefaultPricingCatalog, noPricing, tokenPricing } from "runmeter/pricing";
import { describe, expect, test, vi } from "vitest";
import { pricerFor } from "../../src/pricing/pricer.ts";
import { AT, call, SMALL } from "./support.js";

const value = (policy, facts, onFault) => pricerFor(policy).value(call(facts), onFault);
const quoting = (quote) => ({ revision: "r1", quote });
const providerCost = Money.from("0.42");

describe("the default policy", () => {
  test("names the revision and the rule", () => {
    expect(value(undefined, { serviceTier: "priority" })).toEqual({
      cost: Money.from("0.02125"),
      pricingStatus: "applied",
      pricingReason: null,
      pricingRevision: getDefaultPricingCatalog().revision,
      pricingRuleId: "priority",
      costSource: "catalog",
    });
  });

  test("declines an unknown model without a fault, and reports counts that contradict each other", () => {
    const onFault = vi.fn();
    expect(value(undefined, { model: "mystery" }, onFault)).toMatchObject({
      cost: null,
      pricingStatus: "declined",
      pricingReason: 'there is no price for "openai:mystery"',
      costSource: "unknown",
    });
    expect(onFault).not.toHaveBeenCalled();
    expect(value(undefined, { usage: { cacheReadTokens: 1 } }, onFault).pricingStatus).toBe("failed");
    expect(value(undefined, { usage: { inputTokens: Number.NaN } }, onFault).pricingStatus).toBe("failed");
    expect(onFault).toHaveBeenCalledTimes(2);
  });

  test("prices the requested model only when the response names none", () => {
    expect(String(value(undefined, { model: null, selectedModelId: "gpt-4o" }).cost)).toBe("0.0125");
    expect(value(undefined, { model: "mystery", selectedModelId: "gpt-4o" }).cost).toBeNull();
  });
});

describe("passes", () => {
  const sonnet = { provider: "anthropic", model: "claude-sonnet-4-5" };

  test("each meet the cliff alone, and searches are charged once", () => {
    const pass = { model: null, usage: { inputTokens: 150_000, details: { web_searches: 1 } } };
    const usage = { inputTokens: 300_000, details: { web_searches: 2 } };
    expect(String(value(undefined, { ...sonnet, usage, passes: [pass, pass] }).cost)).toBe("0.92");
  });

  test("are priced by their own model, and one without a price is named", () => {
    const passes = (model) => [null, model].map((name) => ({ model: name, usage: SMALL }));
    expect(String(value(undefined, { ...sonnet, passes: passes("claude-opus-5") }).cost)).toBe("0.048");
    expect(value(undefined, { ...sonnet, passes: passes("claude-opus-9") })).toMatchObject({
      cost: Money.from("0.018"),
      pricingReason: expect.stringContaining("claude-opus-9"),
    });
  });

  test("make up the whole cost of an unpriced router, unless it also has fees", () => {
    const routed = { model: "router", passes: [{ model: "gpt-4o", usage: SMALL }] };
    expect(value(undefined, routed)).toMatchObject({ cost: Money.from("0.0125"), pricingReason: null });
    const usage = { ...SMALL, details: { web_searches: 1 } };
    expect(value(undefined, { ...routed, usage }).pricingReason).toContain("openai:router");
  });

  test("are rounded together", () => {
    const policy = tokenPricing({ "gpt-4o": { input: "0.0000004", requests_kcount: "1000" } });
    const passes = Array(5).fill({ model: null, usage: { inputTokens: 1 } });
    expect(String(value(policy, { usage: { inputTokens: 5 }, passes }).cost)).toBe("1.000000000002");
  });
});

test.each([
  ["the catalog", undefined, {}, "provider"],
  ["an unknown model", undefined, { model: "mystery" }, "provider"],
  [
    "an override",
    catalogPricing({ pricingUpdates: { "openai:gpt-4o": { input: 1, output: 1 } } }),
    {},
    "custom",
  ],
  ["a host's quote", quoting(() => ({ costUsd: 1 })), {}, "custom"],
  ["a host's catalog quote", quoting(() => ({ costUsd: 1, source: "catalog" })), {}, "provider"],
  ["a declined quote", quoting(() => null), {}, "provider"],
  ["no pricing", noPricing(), {}, "provider"],
])("between %s and the provider's figure, precedence decides", (_, policy, facts, costSource) => {
  const valuation = value(policy, { ...facts, providerCost });
  expect(valuation).toMatchObject({ costSource, pricingReason: null });
  expect(valuation.cost.equals(providerCost)).toBe(costSource === "provider");
});

test("noPricing leaves the cost unknown", () => {
  expect(value(noPricing())).toMatchObject({ cost: null, pricingStatus: "disabled", costSource: "unknown" });
});

test("tokenPricing prices by the name in the request, and never from the catalog", () => {
  const policy = tokenPricing({
    prod: getDefaultPricingCatalog().get("openai:gpt-5"),
    local: { input: "1", output: "2" },
  });
  const cost = (selectedModelId, serviceTier = null) =>
    String(value(policy, { selectedModelId, serviceTier }).cost);
  expect([cost("prod"), cost("prod", "flex"), cost("local")]).toEqual(["0.01125", "0.005625", "0.003"]);
  expect([cost("gpt-4o"), cost("local", "flex")]).toEqual(["null", "null"]);
  expect(value(policy, { selectedModelId: "prod" }).costSource).toBe("custom");
});

describe("a host's policy", () => {
  test("gets the call's facts and a copy of its usage", () => {
    const usage = { inputTokens: 7, details: { web_searches: 1 }, cost: Money.from(9) };
    const quote = vi.fn((input) => {
      input.usage.details.web_searches = 99;
      return { costUsd: "0.25", pricingRevision: "r2", ruleId: "flat" };
    });
    const valuation = value(quoting(quote), { usage, selectedModelId: "prod", serviceTier: "Flex" });
    expect(valuation).toMatchObject({
      cost: Money.from("0.25"),
      pricingRevision: "r2",
      pricingRuleId: "flat",
    });
    expect(quote.mock.calls[0][0]).toMatchObject({
      model: "gpt-4o",
      selectedModelId: "prod",
      serviceTier: "Flex",
      requestStartedAt: new Date(AT),
      usage: { inputTokens: 7, cost: null },
    });
    expect(usage.details.web_searches).toBe(1);
  });

  test.each([
    ["throws", () => JSON.parse("{")],
    ["quotes a negative cost", () => ({ costUsd: -1 })],
    ["quotes no cost", () => ({ cost: 1 })],
    ["quotes a bare number", () => 1],
    ["claims the provider's authority", () => ({ costUsd: 1, source: "provider" })],
    ["returns a promise", () => Promise.reject(new Error("late"))],
  ])("that %s fails the pricing and nothing else", (_, quote) => {
    const onFault = vi.fn();
    expect(value(quoting(quote), {}, onFault)).toMatchObject({ cost: null, pricingStatus: "failed" });
    expect(onFault).toHaveBeenCalledOnce();
  });

  test("can build on the catalog's quote, and pass on what that leaves out", () => {
    const catalog = catalogPricing();
    const doubled = quoting((input) => {
      const quote = catalog.quote(input);
      return quote && { ...quote, costUsd: quote.costUsd.add(quote.costUsd), source: "custom" };
    });
    expect(value(doubled, { usage: { ...SMALL, details: { code_executions: 1 } } })).toMatchObject({
      cost: Money.from("0.025"),
      pricingReason: expect.stringContaining("code_executions"),
    });
    expect(value(doubled, { model: "mystery" }).pricingStatus).toBe("declined");
  });
});

test("a policy keeps its pricer, and anything else is refused", () => {
  for (const policy of [undefined, catalogPricing(), noPricing(), quoting(() => null)]) {
    expect(pricerFor(policy)).toBe(pricerFor(policy));
  }
  for (const policy of [null, catalogPricing, [noPricing(), noPricing()], { quote: () => null }]) {
    expect(() => pricerFor(policy)).toThrow(/^pricing(\.revision)? must be/);
  }
});
