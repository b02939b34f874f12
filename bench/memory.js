import { createMeter } from "runmeter";
import { openLedger } from "runmeter/ledger";
import { answerTo } from "../test/support/answers.js";
import { CHAT, callOf, instantProvider } from "./support/instant.js";
import { eachDatabase } from "./support/ledgers.js";
import { printRow } from "./support/measure.js";

const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

function liveHeap() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

async function millionCalls(work, callThrough) {
  const hundredThousand = async () => {
    for (let done = 0; done < 100_000; done += 100)
      await Promise.all(Array.from({ length: 100 }, (_, n) => callThrough(done + n)));
  };
  await hundredThousand();
  const early = liveHeap();
  for (let lot = 1; lot < 10; lot++) await hundredThousand();
  const late = liveHeap();
  printRow(
    work,
    megabytes(late),
    `after 100,000: ${megabytes(early)}`,
    `${(late / early).toFixed(2)}× the heap`,
    "flat",
  );
}

const event = answerTo(CHAT, { model: "gpt-4o" }).events()[1];
const block = Buffer.from(event.repeat(Math.ceil(65_536 / event.length)));
let [sent, peak] = [0, 0];
const endless = new ReadableStream({
  pull: (stream) => ((sent += block.length) < 1e9 ? stream.enqueue(Buffer.from(block)) : stream.close()),
});
const streaming = createMeter({
  fetch: async () => new Response(endless, { headers: { "content-type": "text/event-stream" } }),
});
const before = process.memoryUsage.rss();
for await (const _chunk of (
  await streaming.fetch(CHAT, { method: "POST", body: '{"model":"gpt-4o","stream":true}' })
).body) {
  peak = Math.max(peak, process.memoryUsage.rss());
}
printRow(
  "Most resident memory during a 1 GB stream",
  megabytes(peak),
  `before it: ${megabytes(before)}`,
  "",
  "bounded",
);

const call = callOf();
const meter = createMeter({ fetch: instantProvider() });
await millionCalls("Heap after a million runs on one meter", (n) =>
  meter.run({ budget: "1", tags: { user: `${n}` } }, () => call(meter.fetch)),
);

await eachDatabase(async ({ name, create }) => {
  if (name !== "SQLite") return;
  const ledger = await openLedger(await create());
  const run = createMeter({ ledger, fetch: instantProvider() }).start();
  await millionCalls("Heap after a million calls in one run, with a ledger", () => call(run.fetch));
  await run.end();
  await ledger.close();
});
