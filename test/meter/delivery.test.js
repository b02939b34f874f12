import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { chat, receipt, rejectionOf, scriptedMeter } from "../support/provider.js";

function store() {
  const reporter = {
    snapshots: [],
    isDown: false,
    async report(snapshot) {
      if (reporter.isDown) throw new Error("The store is down");
      reporter.snapshots.push(snapshot);
    },
  };
  return reporter;
}

describe("a reporter", () => {
  test("gets the whole detached snapshot after each record, which shares its frozen records with the next", async () => {
    const usageReporter = store();
    const { meter } = scriptedMeter({}, { usageReporter });
    await meter.run(async () => [await chat(meter.fetch), await chat(meter.fetch)]);
    const [first, second] = usageReporter.snapshots;
    expect(
      usageReporter.snapshots.map((s) => [s.sequence, s.records.length, String(s.summary.cost)]),
    ).toEqual([
      [1, 1, "0.00075"],
      [2, 2, "0.0015"],
    ]);
    expect(second.records[0]).toBe(first.records[0]);
    expect([first, first.records, first.records[0]].every(Object.isFrozen)).toBe(true);
  });

  test("is called one at a time, by children too, each with its own scope", async () => {
    let [open, mostOpen] = [0, 0];
    const latest = new Map();
    async function report(snapshot) {
      mostOpen = Math.max(mostOpen, ++open);
      await sleep(1);
      latest.set(snapshot.usageId, snapshot.records.length);
      open--;
    }
    const { meter } = scriptedMeter();
    const five = () => Promise.all([1, 2, 3, 4, 5].map(() => chat(meter.fetch)));
    await meter.run({ usageReporter: { report } }, () =>
      Promise.all([five(), meter.run(five), meter.run(five)]),
    );
    expect([mostOpen, ...latest.values()]).toEqual([1, 5, 5, 5]);
  });

  test("hears of a response before the display does, and before its limit error", async () => {
    const order = [];
    const usageReporter = { report: async () => order.push(await sleep(5, "reported")) };
    const { meter } = scriptedMeter({}, { usageReporter, onUsage: () => order.push("displayed") });
    const run = meter.run({ usageLimits: { totalTokensLimit: 1 } }, async () =>
      order.push((await chat(meter.fetch)).status),
    );
    await rejectionOf(run);
    expect(order).toEqual(["reported", "displayed", 402]);
  });

  test("that fails stops the run, and delivering again repeats no model call", async () => {
    const usageReporter = Object.assign(store(), { isDown: true });
    const { meter, provider } = scriptedMeter({}, { usageReporter });
    const statuses = [];
    const error = await rejectionOf(
      meter.run(async () =>
        statuses.push((await chat(meter.fetch)).status, (await chat(meter.fetch)).status),
      ),
    );
    expect(statuses).toEqual([200, 402]);
    expect(error).toMatchObject({ code: "usage_report_failed", cause: { message: "The store is down" } });
    await expect(error.flush()).rejects.toMatchObject({ code: "usage_report_failed" });
    usageReporter.isDown = false;
    await error.flush();
    expect([usageReporter.snapshots.at(-1).summary.requests, provider.requests.length]).toEqual([1, 1]);
  });

  test("that fails for a child stops the parent, whose flush delivers the child's scope", async () => {
    const usageReporter = Object.assign(store(), { isDown: true });
    const { meter } = scriptedMeter({}, { usageReporter });
    const { usage } = await meter.run(async (run) => {
      await rejectionOf(meter.run(() => chat(meter.fetch)));
      expect((await chat(meter.fetch)).status).toBe(402);
      usageReporter.isDown = false;
      await run.flush();
      expect((await chat(meter.fetch)).status).toBe(200);
    });
    expect([usage.requests, new Set(usageReporter.snapshots.map(({ usageId }) => usageId)).size]).toEqual([
      2, 2,
    ]);
  });

  test("that is down holds up a long-lived run only until it is back", async () => {
    const usageReporter = Object.assign(store(), { isDown: true });
    const { meter } = scriptedMeter({}, { usageReporter, onWarning() {} });
    const run = meter.start();
    expect([(await chat(run.fetch)).status, (await chat(run.fetch)).status]).toEqual([200, 402]);
    usageReporter.isDown = false;
    expect((await chat(run.fetch)).status).toBe(200);
    expect((await run.end()).usage.requests).toBe(2);
  });

  test("that fails outside any run raises a warning, and meter.flush delivers again", async () => {
    const usageReporter = Object.assign(store(), { isDown: true });
    const onWarning = vi.fn();
    const { meter } = scriptedMeter({}, { usageReporter, onWarning });
    expect((await chat(meter.fetch)).status).toBe(200);
    expect(onWarning.mock.calls.map(([{ name }]) => name)).toEqual(["UsageReportFailedWarning"]);
    await expect(meter.flush()).rejects.toThrow("The store is down");
    usageReporter.isDown = false;
    await meter.flush();
    expect(usageReporter.snapshots).toHaveLength(1);
  });

  test("that fails never masks the callback's own error", async () => {
    const onWarning = vi.fn();
    const { meter } = scriptedMeter(
      {},
      { usageReporter: Object.assign(store(), { isDown: true }), onWarning },
    );
    const mine = new Error("Mine");
    expect(await rejectionOf(meter.run(() => chat(meter.fetch).then(() => Promise.reject(mine))))).toBe(mine);
    expect(onWarning).toHaveBeenCalledOnce();
  });

  test.each(["a failure in transit", "a limit's breach", "an abort"])(
    "that hangs gets five seconds in all after %s",
    async (cause) => {
      vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
      onTestFinished(() => void vi.useRealTimers());
      const abort = new AbortController();
      const fault = new Error("Mine");
      const report = () => new Promise(() => cause === "an abort" && abort.abort(fault));
      const script = () => (cause === "a failure in transit" ? Promise.reject(fault) : {});
      const { meter } = scriptedMeter(script, { usageReporter: { report } });
      const usageLimits = { totalTokensLimit: cause === "a limit's breach" ? 1 : null };
      const settled = vi.fn();
      meter.run({ usageLimits, signal: abort.signal }, () => chat(meter.fetch)).catch(settled);
      while (vi.getTimerCount() === 0) await new Promise(setImmediate);
      await vi.advanceTimersByTimeAsync(4999);
      expect(settled).not.toHaveBeenCalled();
      await vi.advanceTimersByTimeAsync(1);
      expect(settled).toHaveBeenCalledWith(
        cause === "a limit's breach" ? expect.objectContaining({ limit: 1 }) : fault,
      );
    },
  );
});

describe("display events", () => {
  test("carry only the records that changed", async () => {
    const events = [];
    const { meter } = scriptedMeter({}, { onUsage: (event) => events.push(event) });
    const { usageRecords } = await meter.run({ tags: { tenant: "acme" } }, async (run) => {
      await chat(meter.fetch);
      await run.recordProviderUsage(receipt());
    });
    expect(events).toMatchObject(
      usageRecords.map((record, index) => ({
        schemaVersion: 1,
        reason: ["model_request", "provider"][index],
        usageSequence: index + 1,
        triggerRecordId: record.recordId,
        tags: { tenant: "acme" },
        chunkIndex: 0,
        chunkCount: 1,
        records: [record],
      })),
    );
  });

  test.each([
    ["64 records", {}],
    [
      "56 KiB",
      { measures: Array.from({ length: 60 }, (_, n) => ({ unit: `${n}`.padEnd(200, "u"), quantity: 1 })) },
    ],
  ])("come in chunks of at most %s", async (_, fields) => {
    const events = [];
    const { meter } = scriptedMeter({}, { usageReporter: { report: () => sleep(5) } });
    await meter.run({ onUsage: (event) => events.push(event) }, (run) =>
      Promise.all(
        Array.from({ length: 150 }, (_, n) =>
          run.recordProviderUsage(receipt({ ...fields, usageId: `${n}` })),
        ),
      ),
    );
    const last = events.filter(({ reportId }) => reportId === events.at(-1).reportId);
    expect(last.length).toBeGreaterThan(2);
    expect(last.map(({ chunkIndex, chunkCount }) => [chunkIndex, chunkCount])).toEqual(
      last.map((_, n) => [n, last.length]),
    );
    expect(events.flatMap(({ records }) => records)).toHaveLength(150);
    for (const { records } of events) {
      expect(records.length).toBeLessThanOrEqual(64);
      expect(Buffer.byteLength(JSON.stringify(records))).toBeLessThanOrEqual(56 * 1024);
    }
  });

  test("never break a call when their listener throws", async () => {
    const onWarning = vi.fn();
    const { meter } = scriptedMeter({}, { onUsage: () => Promise.reject(new Error("Oops")), onWarning });
    expect((await meter.run(() => chat(meter.fetch))).output.status).toBe(200);
    expect(onWarning.mock.calls[0][0]).toMatchObject({ name: "CallbackFailedWarning" });
  });
});

describe("a full scope", () => {
  async function fill(run, fields) {
    for (let count = 0; ; count++) {
      const error = await run
        .recordProviderUsage(receipt({ ...fields, usageId: `${count}` }))
        .catch((e) => e);
      if (error) return { count, error };
    }
  }

  test("holds 10,000 records, drops none, and refuses a call before it is sent", async () => {
    const { meter, provider } = scriptedMeter();
    const run = meter.start();
    expect(await fill(run)).toMatchObject({ count: 10_000, error: { code: "usage_capacity_exceeded" } });
    expect((await (await chat(run.fetch)).json()).error.type).toBe("usage_capacity_exceeded");
    expect([provider.requests.length, run.usageRecords.length]).toEqual([0, 10_000]);
  });

  test("holds 16 MiB", async () => {
    const run = scriptedMeter().meter.start();
    const measures = Array.from({ length: 64 }, (_, n) => ({ unit: `${n}`.padEnd(250, "€"), quantity: 1 }));
    expect((await fill(run, { measures })).error.code).toBe("usage_capacity_exceeded");
    const mebibytes = Buffer.byteLength(JSON.stringify(run.state["runmeter.usage"].snapshot)) / 2 ** 20;
    expect(mebibytes).toBeGreaterThan(15.5);
    expect(mebibytes).toBeLessThanOrEqual(16);
  });
});
