import { posix } from 'node:path';
import { doPathsOverlap } from '../../common/paths/containment.ts';
import { formatHost, parseExactHost } from './host-pattern.ts';

// A capability is `network`, `network:<host>`, `directory:<absolute path>` or `tool:<name>`.
// A command mind may name any other.

export type Permissions = { network: boolean; hosts: string[]; directories: string[]; tools: string[] };

export const toDirectoryCapability = (path: string): string => `directory:${posix.resolve('/', path)}`;

/** `host` is `name` or `name:port`. */
export function toHostCapability(host: string): string {
  const exactHost = parseExactHost(host);
  return `network:${exactHost ? formatHost(exactHost) : host}`;
}

const listCapabilityArguments = (kind: string, capabilities: readonly string[]) =>
  capabilities.filter((name) => name.startsWith(`${kind}:`)).map((name) => name.slice(kind.length + 1));

export const parseCapabilities = (capabilities: readonly string[]): Permissions => ({
  network: capabilities.includes('network'),
  // An agent names these hosts, so a wildcard grants nothing.
  hosts: listCapabilityArguments('network', capabilities).filter(parseExactHost),
  directories: listCapabilityArguments('directory', capabilities).filter(posix.isAbsolute),
  tools: listCapabilityArguments('tool', capabilities),
});

/** States what granting a network capability allows. Returns null for any other capability. */
export function describeNetworkAccess(capability: string): string | null {
  const { network, hosts } = parseCapabilities([capability]);
  if (network) return "every host, this machine's ports included";
  return hosts[0] ? `only the host ${hosts[0]}` : null;
}

/** Whether `capability` grants a directory that overlaps one of `hiddenDirectories` (invariant 8). */
export const exposesAnyDirectory = (capability: string, hiddenDirectories: readonly string[]): boolean =>
  parseCapabilities([capability]).directories.some((path) =>
    hiddenDirectories.some((hiddenDirectory) => doPathsOverlap(hiddenDirectory, posix.resolve(path))),
  );

const BLOCKED_LINE =
  /^blocked\s*:\s*(network:\S+?|network(?: access)?|directory\s*:?\s*\/.*?|tool\s*:?\s*[\w.-]+?)(?:\s*[—–]\s*|\s+--?\s+|[:,]\s+|\s+(?=\()|\.?$)(.*)$/i;

/** Parses the `BLOCKED:` line that ends the report of a blocked doer. Only the last line of `report` counts. */
export function parseBlockedLine(report: string): { capability: string; reason: string } | null {
  const lastLine = report.split('\n').findLast((line) => /\w/.test(line)) ?? '';
  const plainText = lastLine
    .slice(0, 2000)
    .replace(/[`*]/g, '')
    .replace(/^[\s>#-]+/, '')
    .trim();
  const [, typedCapability, typedReason] = BLOCKED_LINE.exec(plainText) ?? [];
  if (!typedCapability) return null;
  const reason = typedReason?.trim() || 'the doer gave no reason';
  const name = typedCapability.replace(/^(directory|tool|network(?: access)?)\s*:?\s*/i, '');
  if (/^directory/i.test(typedCapability)) return { capability: toDirectoryCapability(name), reason };
  if (/^tool/i.test(typedCapability)) return { capability: `tool:${name}`, reason };
  const host = name.replace(/^https?:\/\/([^/]*).*/i, '$1');
  return { capability: parseExactHost(host) ? toHostCapability(host) : 'network', reason };
}

/** The body of the egress proxy's 403 response. `HOST_DENIAL` matches it. */
export const formatHostDenial = (host: string): string => `xmesh: the host ${host} is not in the allow-list.`;

const HOST_DENIAL = /xmesh: the host (\S+) is not in the allow-list/;
const NETWORK_DENIAL =
  /could not resolve host|temporary failure in name resolution|network is unreachable|\b(EAI_AGAIN|ENETUNREACH)\b|blocked by network allowlist|blocked-by-allowlist|CONNECT tunnel failed, response 403|deny network-outbound/i;
const WRITE_DENIAL =
  /(?:^|[\s'"‘])(\/[^\s'"’:]+)['"’]?: Read-only file system|EROFS: read-only file system, \w+ '(\/[^']+)'/m;

/** The missing capability that a failed command's `output` indicates. A sandbox reports denials only this way. */
export function findDeniedCapability(output: string): string | null {
  const outputTail = output.slice(-4000);
  const deniedHost = HOST_DENIAL.exec(outputTail)?.[1];
  if (deniedHost && parseExactHost(deniedHost)) return toHostCapability(deniedHost);
  if (NETWORK_DENIAL.test(outputTail)) return 'network';
  const match = WRITE_DENIAL.exec(outputTail);
  const path = match?.[1] ?? match?.[2];
  // The .git directory is read-only for every doer, regardless of its capabilities.
  return path && !path.includes('/.git/') ? toDirectoryCapability(posix.dirname(path)) : null;
}
