import { openLedger } from "runmeter/ledger";
import { onTestFinished } from "vitest";

/** Opens a ledger that is closed when the test ends. */
export async function testLedger(location, options) {
  const ledger = await openLedger(await location, options);
  onTestFinished(() => ledger.close());
  return ledger;
}

/** The spent, assumed and held amounts of a shared budget's dearest subject, as text. */
export async function figuresOf(ledger, query) {
  const [{ balances }] = await ledger.listBudgets(query);
  return JSON.parse(JSON.stringify(balances[0], ["spent", "assumed", "held"]));
}
