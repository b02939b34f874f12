import { SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { afterEach, expect, test } from "vitest";
import { chat, scriptedMeter } from "../support/provider.js";

function traced(processor) {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(
    new BasicTracerProvider({ spanProcessors: [processor ?? new SimpleSpanProcessor(exporter)] }),
  );
  return exporter;
}

afterEach(() => trace.disable());

test("each model call has a span with its usage and pricing, and no content", async () => {
  const exporter = traced();
  const { meter } = scriptedMeter({ cached: 40 });
  const { usageRecords } = await meter.run(async () => (await chat(meter.fetch, { stream: true })).text());
  const [span, ...others] = exporter.getFinishedSpans();
  expect([span.kind, others]).toEqual([SpanKind.CLIENT, []]);
  expect(span.attributes).toMatchObject({
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 50,
    "gen_ai.usage.cache_read.input_tokens": 40,
    "gen_ai.usage.cost": 0.0007,
    "runmeter.cost.usd": "0.0007",
    "runmeter.cost.source": "catalog",
    "runmeter.pricing.status": "applied",
    "runmeter.pricing.revision": usageRecords[0].pricingRevision,
    "runmeter.pricing.rule.id": usageRecords[0].pricingRuleId,
  });
  expect(JSON.stringify(span.attributes)).not.toMatch(/Hello|answer/);
});

test("an unpriced call has no cost attribute, and a failed one has the error status", async () => {
  const exporter = traced();
  const { meter } = scriptedMeter((_, { index }) => (index === 0 ? {} : Response.json({}, { status: 500 })));
  await chat(meter.fetch, { model: "quillon-2" });
  await chat(meter.fetch);
  const [unpriced, failed] = exporter.getFinishedSpans();
  expect(unpriced.attributes).toMatchObject({
    "runmeter.cost.source": "unknown",
    "runmeter.pricing.status": "declined",
  });
  expect(Object.keys(unpriced.attributes)).not.toContain("gen_ai.usage.cost");
  expect(failed.status.code).toBe(SpanStatusCode.ERROR);
});

test("broken telemetry changes no accounting", async () => {
  traced({ onStart() {}, onEnd: () => JSON.parse("{") });
  const { meter } = scriptedMeter({}, { onWarning() {} });
  const { output, usage } = await meter.run(() => chat(meter.fetch));
  expect([output.status, String(usage.cost)]).toEqual([200, "0.00075"]);
});
