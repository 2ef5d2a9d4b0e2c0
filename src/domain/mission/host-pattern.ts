/** `hostname` is in the form of `URL.hostname`: lower-case ASCII, with an IPv6 address in brackets. */
export interface HostAndPort {
  hostname: string;
  port: number;
}

export interface HostPattern {
  hostname: string;
  /** Matches every subdomain of `hostname`, and not `hostname` itself. */
  isWildcard: boolean;
  /** Null matches ports 80 and 443. */
  port: number | null;
}

const DEFAULT_PORTS = [80, 443];
const MAX_PORT = 65_535;
const HOST_PATTERN = /^(\*\.)?([\p{L}\p{N}_.-]{1,254}|\[[\da-f:.]+\])(?::(\d{1,5}))?$/iu;
const IP_ADDRESS = /^(\d+(\.\d+){3}|\[.+\])$/;
const DOMAIN_NAME = /^[\w-]+(\.[\w-]+)*$/;

/** Parses `host`, `host:port`, `*.domain` or `*.domain:port`. Returns null if `text` is none of these. */
export function parseHostPattern(text: string): HostPattern | null {
  const [, wildcardPrefix, typedHostname, typedPort] = HOST_PATTERN.exec(text) ?? [];
  if (!typedHostname || !URL.canParse(`http://${typedHostname}`)) return null;
  const hostname = new URL(`http://${typedHostname}`).hostname.replace(/\.$/, '');
  const isWildcard = wildcardPrefix !== undefined;
  const port = typedPort === undefined ? null : Number(typedPort);
  const isValidHostname = IP_ADDRESS.test(hostname) ? !isWildcard : DOMAIN_NAME.test(hostname);
  return isValidHostname && (port === null || (port >= 1 && port <= MAX_PORT)) ? { hostname, isWildcard, port } : null;
}

/** Parses `host` or `host:port`. Returns null for a wildcard. */
export function parseExactHost(text: string): HostPattern | null {
  const pattern = parseHostPattern(text);
  return pattern?.isWildcard ? null : pattern;
}

export const matchesHostPattern = (pattern: HostPattern, { hostname, port }: HostAndPort): boolean =>
  (pattern.isWildcard ? hostname.endsWith(`.${pattern.hostname}`) : hostname === pattern.hostname) &&
  (pattern.port === null ? DEFAULT_PORTS.includes(port) : port === pattern.port);

/** Whether `pattern` may reach a loopback or link-local address. Any other name could be pointed there by its owner. */
export const allowsLocalAddress = ({ hostname, isWildcard, port }: HostPattern): boolean =>
  IP_ADDRESS.test(hostname) || (hostname === 'localhost' && !isWildcard && port !== null);

/** Returns the shortest pattern that allows the host: a default port is omitted, except for `localhost`. */
export const formatHost = ({ hostname, port }: Pick<HostPattern, 'hostname' | 'port'>): string =>
  port === null || (DEFAULT_PORTS.includes(port) && hostname !== 'localhost') ? hostname : `${hostname}:${port}`;
