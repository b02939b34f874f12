import { type ComponentProps, type MouseEvent, useSyncExternalStore } from "react";

/** Query parameters. An undefined one is left out. */
export type Search = Readonly<Record<string, string | number | undefined>>;

function subscribe(listener: () => void): () => void {
  addEventListener("popstate", listener);
  return () => removeEventListener("popstate", listener);
}

export function useUrl(): URL {
  return new URL(useSyncExternalStore(subscribe, () => location.href));
}

export function href(path: string, search: Search): string {
  const given = Object.entries(search).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return query === "" ? path : `${path}?${query}`;
}

/** This page, with `changes` to its query. */
export function hereWith(changes: Search): string {
  return href(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
}

export function navigate(to: string, { replace = false } = {}): void {
  const { pathname } = location;
  history[replace ? "replaceState" : "pushState"](null, "", to);
  dispatchEvent(new PopStateEvent("popstate"));
  if (location.pathname !== pathname) scrollTo(0, 0);
}

export function Link({ to, ...attributes }: ComponentProps<"a"> & { to: string }) {
  function follow(event: MouseEvent) {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(to);
  }
  return <a {...attributes} href={to} onClick={follow} />;
}
