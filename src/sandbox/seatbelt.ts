import { listAncestorDirectories } from '../common/paths/hierarchy.ts';
import { tryRealPath } from '../filesystem/real-paths.ts';

const quotePath = (path: string): string => `"${path.replace(/["\\]/g, '\\$&')}"`;

/** The kernel matches real paths. A rule with no paths would match everything, so it is left out. */
function formatRule(action: string, filter: 'subpath' | 'literal', paths: readonly string[]): string {
  const filters = paths.map((path) => `(${filter} ${quotePath(tryRealPath(path) ?? path)})`);
  return filters.length > 0 ? `(${action} ${filters.join(' ')})` : '';
}

const formatProfile = (...rules: string[]): string =>
  ['(version 1)', '(allow default)', '(deny signal)', '(allow signal (target same-sandbox))', ...rules].join('\n');

/** Profiles for macOS's sandbox-exec, in which the last matching rule decides. */
export const buildMindProfile = (secretPaths: readonly string[], readOnlyPaths: readonly string[]): string =>
  formatProfile(
    formatRule('deny file-write*', 'subpath', readOnlyPaths),
    formatRule('deny file-read* file-write*', 'subpath', secretPaths),
    formatRule('deny file-write-unlink', 'literal', [...new Set(secretPaths.flatMap(listAncestorDirectories))]),
  );

/**
 * The profile of a set-up or a check. macOS has no private loopback interface, and the host's exposes the service's
 * ports, so only `remoteAddress` is reachable: the proxy's `localhost:<port>`, `*:*` for any, or null for none.
 */
export const buildCommandProfile = (
  writablePaths: readonly string[],
  secretPaths: readonly string[],
  remoteAddress: string | null,
): string =>
  formatProfile(
    '(deny network* file-write* appleevent-send lsopen)',
    '(deny mach-lookup (global-name "com.apple.SecurityServer"))',
    formatRule('allow file-write* network*', 'subpath', writablePaths),
    remoteAddress === null ? '' : `(allow network-outbound (remote ip "${remoteAddress}"))`,
    remoteAddress === '*:*' ? formatRule('allow network-outbound', 'literal', ['/var/run/mDNSResponder']) : '',
    '(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))',
    formatRule('deny file-read* file-write*', 'subpath', secretPaths),
  );
