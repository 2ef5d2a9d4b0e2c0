const LOOPBACK_HOSTNAME = /^(127(\.\d+){3}|\[::1\]|(.+\.)?localhost)$/;

type Environment = Readonly<Record<string, string | undefined>>;

/** The lower-case form of `name` has priority, and a blank value counts as unset. */
const readProxyVariable = (env: Environment, name: string): string =>
  env[name.toLowerCase()]?.trim() || env[name]?.trim() || '';

function readProxyUrl(env: Environment, name: string): URL | null {
  const value = readProxyVariable(env, name);
  if (!value) return null;
  const proxyUrl = value.includes('://') ? value : `http://${value}`;
  // The message omits the value, which may contain a password.
  if (!URL.canParse(proxyUrl)) throw new Error(`${name} must be a URL such as http://proxy.example:3128`);
  return new URL(proxyUrl);
}

export const getUrlPort = ({ port, protocol }: URL): number => Number(port || (protocol === 'https:' ? 443 : 80));

/** An entry is `*`, or a domain, which includes its subdomains, with an optional port. */
function matchesNoProxyEntry(entry: string, target: URL): boolean {
  const [, domain, port] = /^(?:\*?\.)?(.+?)(?::(\d+))?$/.exec(entry.toLowerCase()) ?? [];
  if (!domain || (port && Number(port) !== getUrlPort(target))) return false;
  return domain === '*' || `.${target.hostname}`.endsWith(`.${domain}`);
}

/** Returns the proxy that HTTP_PROXY, HTTPS_PROXY and NO_PROXY select for `target`. A loopback `target` has none. */
export function findProxyUrl(env: Environment, target: URL): URL | null {
  const noProxyEntries = readProxyVariable(env, 'NO_PROXY').split(/[,\s]/);
  if (LOOPBACK_HOSTNAME.test(target.hostname) || noProxyEntries.some((entry) => matchesNoProxyEntry(entry, target)))
    return null;
  return (target.protocol === 'https:' && readProxyUrl(env, 'HTTPS_PROXY')) || readProxyUrl(env, 'HTTP_PROXY');
}
