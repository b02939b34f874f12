import { Empty, Page } from "../parts/states.tsx";

const IMPORTS = `import OpenAI from "openai";
import { createMeter } from "runmeter";
import { openLedger } from "runmeter/ledger";

`;

export function FirstSteps({ title, location }: { title: string; location: string }) {
  // A server's URL is known here without its password.
  const ledger = location.includes("://") ? "process.env.DATABASE_URL" : JSON.stringify(location);
  const steps = `const meter = createMeter({ ledger: await openLedger(${ledger}) });
const openai = new OpenAI({ fetch: meter.fetch });
await meter.run(() => openai.responses.create({ model: "gpt-5-mini", input: "Hello" }));`;
  return (
    <Page title={title}>
      <Empty title="No calls in this ledger yet" icon="chart">
        <p>Three lines fill it. This page updates by itself.</p>
        <pre>
          <code>
            {IMPORTS}
            <b>{steps}</b>
          </code>
        </pre>
        <p>
          For a program in another language, use <code>runmeter exec</code>. For responses that you already
          have, <code>runmeter import</code>.
        </p>
      </Empty>
    </Page>
  );
}
