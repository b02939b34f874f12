import { Money } from "runmeter";
import { priceUsage } from "runmeter/pricing";

/**
 * A script for `mockProvider` that bills the most that each request allows: a token for every byte, and its
 * whole output cap. `bill` keeps the provider's own account of what it charged.
 */
export function greedyProvider({
  tier = () => "default",
  delayMs = 1,
  maxOutput = 128_000,
  denseInput = true,
} = {}) {
  const bill = { total: Money.zero, calls: 0 };
  function script(request, { url, index }) {
    const input = denseInput ? Buffer.byteLength(JSON.stringify(request)) : 10;
    if (/count_tokens|input_tokens/.test(url)) return Response.json({ input_tokens: input });
    const cap = request.max_completion_tokens ?? request.max_tokens ?? request.max_output_tokens ?? maxOutput;
    const reply = { input, output: cap * (request.n ?? 1), tier: tier(index), delayMs };
    const usage = { inputTokens: input, outputTokens: reply.output };
    bill.total = bill.total.add(priceUsage(usage, { model: request.model, serviceTier: reply.tier }).cost);
    bill.calls++;
    return reply;
  }
  return { script, bill };
}

/** `spent` as a fraction of `budget`. */
export function shareOf(spent, budget) {
  return (
    Number(
      (Money.from(spent).picos * 1_000_000n + Money.from(budget).picos - 1n) / Money.from(budget).picos,
    ) / 1e6
  );
}
