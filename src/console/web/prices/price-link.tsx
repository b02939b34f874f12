import { href, Link } from "../lib/router.tsx";

export function editorOf(key: string): string {
  return href("/prices/edit", { key });
}

/** A price under any provider of the user's own serves the calls that have no provider. */
export function PriceLink({ provider, model }: { provider: string | null; model: string }) {
  return (
    <Link
      className="link"
      to={editorOf(`${provider ?? "custom"}:${model}`)}
      aria-label={`Set a price for ${model}`}
    >
      Set a price
    </Link>
  );
}
