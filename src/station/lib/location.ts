import { navigate, useLocationProperty } from 'wouter/use-browser-location';

// A Station URL is `#/<path>?<search>`. wouter's own `useHashLocation` puts the search before the `#`, so it is not used.

function parseHash() {
  const [path = '', search = ''] = location.hash.replace(/^#\/?/, '').split('?');
  return { path: `/${path}`, search };
}

export const getMissionHref = (missionKey: string): string => `#/missions/${missionKey}`;

/** Notifies the router synchronously, unlike `hashchange`, so that the next key press reaches the new screen. */
export const navigateTo = (href: string): void => navigate(href);

/** The location hook for wouter's `Router`. */
export const useHashPath = (): [string, typeof navigate] => [
  useLocationProperty(() => parseHash().path),
  (path, options) => navigate(`#${path}`, options),
];

export const useHashSearchParams = (): URLSearchParams =>
  new URLSearchParams(useLocationProperty(() => parseHash().search));

/** Sets a search parameter, or deletes it if `value` is empty. Replaces the history entry, so typing adds none. */
export function setHashSearchParam(name: string, value: string): void {
  const { path, search } = parseHash();
  const searchParams = new URLSearchParams(search);
  if (value) searchParams.set(name, value);
  else searchParams.delete(name);
  navigate(`#${path}?${searchParams}`, { replace: true });
}
