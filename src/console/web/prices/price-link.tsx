import { href, Link } from "../lib/router.tsx";

export function editorOf(key: string): string {
  return href("/prices/edit", { key });
}

interface PriceLinkProps {
  provider: string | null;
  model: string;
  label: string;
}

/** A price under any provider of the user's own serves the calls that have no provider. */
export function PriceLink({ provider, model, label }: PriceLinkProps) {
  return (
    <Link
      className="link"
      to={editorOf(`${provider ?? "custom"}:${model}`)}
      aria-label={`${label}: ${model}`}
    >
      {label}
    </Link>
  );
}
