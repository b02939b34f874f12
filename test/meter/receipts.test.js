import { BudgetExceeded, createMeter, Money } from "runmeter";
import { describe, expect, test, vi } from "vitest";
import { databases } from "../support/databases.js";
import { figuresOf, testLedger } from "../support/ledgers.js";
import { chat, receipt, rejectionOf, scriptedMeter } from "../support/provider.js";

describe("a receipt", () => {
  test("adds its dollars under its labels, and no request or token", async () => {
    const { usage, usageRecords, output } = await createMeter().run(async (run) => {
      const measures = [{ unit: "queries", quantity: 2.5 }];
      const labels = { source: "tool", toolId: "search", toolCallId: "c1" };
      await run.recordProviderUsage(receipt({ measures, timestamp: "2026-12-01T13:00:00+01:00" }), labels);
      return run.runId;
    });
    expect([String(usage.cost), usage.providerReceipts, usage.requests, usage.totalTokens]).toEqual([
      "0.01",
      1,
      0,
      0,
    ]);
    expect(usageRecords).toMatchObject([
      {
        kind: "provider",
        runId: output,
        source: "tool",
        toolId: "search",
        toolCallId: "c1",
        receipt: { currency: "USD", timestamp: "2026-12-01T12:00:00.000Z", measures: [{ quantity: "2.5" }] },
      },
    ]);
  });

  test("without dollars is of unknown cost", async () => {
    const { usage } = await createMeter().run(async (run) => {
      await run.recordProviderUsage(receipt({ currency: "EUR" }));
      await run.recordProviderUsage(
        receipt({ usageId: "u2", cost: null, currency: null, measures: [{ unit: "s", quantity: 1 }] }),
      );
    });
    expect(usage).toMatchObject({ cost: null, providerReceipts: 2, unknownCostRecords: 2 });
  });

  const measure = (unit, quantity = 1) => ({ unit, quantity });
  test.each([
    [{ usageId: "" }, "receipt.usageId"],
    [{ timestamp: "2026-12-01T12:00:00" }, "receipt.timestamp"],
    [{ cost: "-1" }, "receipt.cost"],
    [{ currency: null }, "both cost and currency"],
    [{ cost: null, currency: null }, "a measure or a cost"],
    [{ measures: [measure("s"), measure("s")] }, "repeat a unit"],
    [{ measures: [measure("s", -1)] }, "receipt.measures.0.quantity"],
    [{ measures: Array.from({ length: 65 }, (_, n) => measure(`${n}`)) }, "maximum of 64"],
    [{ price: 1 }, '"price"'],
  ])("that is not valid is refused (%#)", async (fields, message) => {
    const run = createMeter().start();
    await expect(run.recordProviderUsage(receipt(fields))).rejects.toThrow(message);
    expect(run.usageRecords).toEqual([]);
  });

  test("that would not fit a display event is refused", async () => {
    const measures = Array.from({ length: 64 }, (_, n) => measure(`${n}`, "1e999"));
    await expect(createMeter().start().recordProviderUsage(receipt({ measures }))).rejects.toMatchObject({
      code: "usage_record_too_large",
    });
  });

  test("is paid once, by the first run, and cannot change", async () => {
    const meter = createMeter();
    const [first, second] = [meter.start(), meter.start()];
    await Promise.all([first, first, second].map((run) => run.recordProviderUsage(receipt({ cost: 0.01 }))));
    expect([first.usage.providerReceipts, second.usage.providerReceipts]).toEqual([1, 0]);
    expect(first.state["runmeter.usage"].snapshot.sequence).toBe(1);
    await expect(second.recordProviderUsage(receipt({ cost: "0.02" }))).rejects.toMatchObject({
      code: "usage_record_conflict",
    });
  });

  test("is not paid again by a run that another process resumed", async () => {
    const { state } = await createMeter().run((run) => run.recordProviderUsage(receipt()));
    const resumed = createMeter().start({ previousState: state, resumeUsage: true });
    await resumed.recordProviderUsage(receipt());
    await expect(resumed.recordProviderUsage(receipt({ cost: "5" }))).rejects.toMatchObject({
      code: "usage_record_conflict",
    });
    expect(resumed.state).toEqual(state);
  });

  test("counts toward costLimit and the budget at once", async () => {
    const { meter, provider } = scriptedMeter();
    const pay = (usageId) => (run) =>
      run.recordProviderUsage(receipt({ usageId })).then(() => chat(meter.fetch));
    await expect(meter.run({ usageLimits: { costLimit: "0.005" } }, pay("a"))).rejects.toThrow(
      "costLimit of 0.005 (cost=0.01)",
    );
    await expect(meter.run({ budget: "0.011" }, pay("b"))).rejects.toBeInstanceOf(BudgetExceeded);
    expect(provider.requests).toEqual([]);
  });
});

describe("run.hold", () => {
  test("makes others wait, and its receipt settles it", async () => {
    const run = createMeter().start({ budget: "1" });
    const first = await run.hold("0.7");
    const taken = vi.fn();
    const second = run.hold("0.7").then(taken);
    await new Promise(setImmediate);
    expect([taken.mock.calls.length, String(run.remaining.budget)]).toEqual([0, "0.3"]);
    await first.settle(receipt({ cost: "0.25" }));
    await second;
    expect(String(run.remaining.budget)).toBe("0.05");
  });

  test("is assumed when its receipt is not in dollars, or when it is taken after the run's end", async () => {
    const { output: run } = await createMeter().run({ budget: "1" }, async (run) => {
      await (await run.hold("0.4")).settle(receipt({ currency: "EUR" }));
      return run;
    });
    const late = await run.hold("0.4");
    await expect(run.hold("0.4")).rejects.toMatchObject({
      code: "budget_exceeded",
      assumed: Money.from("0.8"),
    });
    await late.release();
    expect(String(run.remaining.budget)).toBe("0.6");
  });

  test("warns of a receipt above it", async () => {
    const onWarning = vi.fn();
    await (await createMeter({ onWarning }).start().hold("0.004")).settle(receipt());
    expect(onWarning.mock.calls[0][0].message).toBe("A search receipt cost $0.006 more than was held for it");
  });

  test("is refused past the budget", async () => {
    const error = await rejectionOf(
      createMeter().run({ budget: "1" }, (run) => run.hold("1.01").catch(() => {})),
    );
    expect([error.code, String(error.needed)]).toEqual(["budget_exceeded", "1.01"]);
  });
});

describe.each(databases)("with a ledger on $name", ({ create }) => {
  test("a receipt is paid once across processes", async () => {
    const location = await create();
    const [a, b] = [await testLedger(location), await testLedger(location)];
    await createMeter({ ledger: a }).run((run) => run.recordProviderUsage(receipt()));
    const other = createMeter({ ledger: b }).start();
    await other.recordProviderUsage(receipt());
    await expect(other.recordProviderUsage(receipt({ cost: "9" }))).rejects.toMatchObject({
      code: "usage_record_conflict",
    });
    expect([other.usage.providerReceipts, String((await b.report()).total.cost)]).toEqual([0, "0.01"]);
  });

  test("a receipt can be the first act of a resumed run", async () => {
    const ledger = await testLedger(create());
    const { meter } = scriptedMeter({}, { ledger });
    const { state } = await meter.run(() => chat(meter.fetch));
    const run = meter.start({ previousState: state, resumeUsage: true });
    await run.recordProviderUsage(receipt());
    expect((await ledger.snapshot(run.usageId)).summary).toEqual((await run.end()).usage);
  });

  test("a hold shows in a shared budget, and is assumed if the run leaves it open", async () => {
    const ledger = await testLedger(create());
    await ledger.setBudget({ name: "all", limit: "1", window: "total" });
    const meter = createMeter({ ledger });
    const { output: left } = await meter.run(async (run) => {
      const [settled, released, open] = [await run.hold("0.1"), await run.hold("0.2"), await run.hold("0.4")];
      expect(await figuresOf(ledger)).toEqual({ spent: "0", assumed: "0", held: "0.7" });
      await settled.settle(receipt());
      await released.release();
      return open;
    });
    await meter.flush();
    expect(await figuresOf(ledger)).toEqual({ spent: "0.01", assumed: "0.4", held: "0" });
    await left.settle(receipt({ usageId: "late" }));
    expect(await figuresOf(ledger)).toEqual({ spent: "0.02", assumed: "0", held: "0" });
  });
});
