export { type ErrorCode, RunmeterError } from "./usage/errors.ts";
export { type Amount, Money } from "./usage/money.ts";
export type { ProviderReceiptInit } from "./usage/receipts.ts";
export type { ModelUsageRecord, ProviderReceipt, ProviderUsageRecord, UsageRecord } from "./usage/records.ts";
export { type RunState, selectUsageSnapshot, UsageSnapshot } from "./usage/snapshot.ts";
export { type RunUsageSummary, summarizeUsage } from "./usage/summary.ts";
export type { Tags } from "./usage/tags.ts";
export { RequestUsage, RunUsage } from "./usage/usage.ts";
