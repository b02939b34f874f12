// A worker that is killed half way through a job, and a second one that finishes it within the same limits.
// It runs offline, on a mock model: npx tsx examples/resume-worker.ts
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { tool } from "ai";
import { createMeter, type RunState, UsageSnapshot } from "runmeter";
import { createAgent } from "runmeter/ai";
import { type Ledger, openLedger } from "runmeter/ledger";
import { z } from "zod";
import { mockModel } from "./support/mock-model.ts";

/** The last checkpoint, with what the ledger saw spent after it. */
async function savedState(file: string, ledger: Ledger): Promise<RunState | undefined> {
  if (!existsSync(file)) return undefined;
  const checkpoint = JSON.parse(await readFile(file, "utf8")) as RunState;
  const latest = await ledger.snapshot(UsageSnapshot.fromState(checkpoint)!.usageId);
  return latest?.restore(checkpoint) ?? checkpoint;
}

async function work(folder: string, crashes: boolean): Promise<void> {
  const ledger = await openLedger(join(folder, "usage.db"));
  const agent = createAgent({
    model: mockModel((read) =>
      read < 3 ? [{ tool: "read", input: { chapter: read + 1 } }] : "All three are read.",
    ),
    tools: {
      read: tool({
        inputSchema: z.object({ chapter: z.number() }),
        execute({ chapter }) {
          if (crashes && chapter === 2) process.kill(process.pid, "SIGKILL");
          console.log(`Read chapter ${chapter}`);
          return "Once upon a time";
        },
      }),
    },
    budget: "0.25",
    meter: createMeter({ ledger }),
  });

  const file = join(folder, "checkpoint.json");
  const previousState = await savedState(file, ledger);
  const { output, usage } = await agent.run(previousState ? null : "Read the three chapters.", {
    previousState,
    resumeUsage: previousState !== undefined,
    async onCheckpoint(state) {
      await writeFile(`${file}.new`, JSON.stringify(state));
      await rename(`${file}.new`, file);
    },
  });
  console.log(`${output} Both workers made ${usage.requests} requests, for $${String(usage.cost)}.`);
  await ledger.close();
}

const [crashingIn] = process.argv.slice(2);
if (crashingIn !== undefined) {
  await work(crashingIn, true);
} else {
  console.log("This uses a mock model; nothing is sent.");
  const folder = await mkdtemp(join(tmpdir(), "runmeter-worker-"));
  const script = fileURLToPath(import.meta.url);
  spawnSync(process.execPath, [...process.execArgv, script, folder], { stdio: "inherit" });
  console.log("The first worker has died.");
  await work(folder, false);
  await rm(folder, { recursive: true });
}
