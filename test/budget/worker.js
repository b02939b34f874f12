// Spends one tenant's shared budget from a process of its own, and prints what its provider charged.
import { openLedger } from "runmeter/ledger";
import { chat, scriptedMeter } from "../support/provider.js";
import { greedyProvider } from "./greedy.js";

const ledger = await openLedger(process.argv[2]);
const { script, bill } = greedyProvider({ tier: () => process.argv[3], delayMs: 15 });
const { meter } = scriptedMeter(script, { ledger });
const body = { model: "gpt-5.5", max_completion_tokens: 1000 };

process.send("ready");
await new Promise((resolve) => process.once("message", resolve));
const runs = Array.from({ length: 12 }, () =>
  meter.run({ tags: { tenant: "acme" }, usageLimits: { requestLimit: null } }, async () => {
    while ((await chat(meter.fetch, body)).ok);
  }),
);
const codes = (await Promise.allSettled(runs)).map(({ reason }) => reason?.code);
await meter.flush();
await ledger.close();
process.send({ charged: String(bill.total), calls: bill.calls, codes }, () => process.disconnect());
