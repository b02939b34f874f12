import * as z from "zod/mini";
import { isCount } from "./arguments.ts";
import { type ErrorCode, RunmeterError } from "./errors.ts";

/** @internal */
export function countSchema() {
  return z.custom<number>(isCount, "must be a whole number of 0 or more");
}

function explain(issue: z.core.$ZodRawIssue): string {
  switch (issue.code) {
    case "invalid_type":
      return issue.input === undefined ? "is missing" : `must be of type ${issue.expected}`;
    case "invalid_value":
      return `must be one of ${issue.values.map((value) => JSON.stringify(value)).join(", ")}`;
    case "unrecognized_keys":
      return `has no field ${issue.keys.map((key) => JSON.stringify(key)).join(", ")}`;
    case "too_big":
      return `is above its maximum of ${issue.maximum}`;
    case "too_small":
      return `is below its minimum of ${issue.minimum}`;
    default:
      return "is not valid";
  }
}

/**
 * Checks outside data against `schema`, and throws an error that names the first bad field.
 * @internal zod is bundled, so its types stay out of ours.
 */
export function parseWith<Schema extends z.ZodMiniType>(
  schema: Schema,
  data: unknown,
  subject: string,
  code: ErrorCode = "invalid_argument",
): z.output<Schema> {
  const result = z.safeParse(schema, data, { error: explain });
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  throw new RunmeterError(code, `${[subject, ...path.map(String)].join(".")} ${message}`);
}
