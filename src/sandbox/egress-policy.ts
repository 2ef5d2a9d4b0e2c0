import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { findProxyUrl, getUrlPort } from '../common/proxy-variables.ts';
import { formatHostDenial } from '../domain/mission/capability.ts';
import {
  allowsLocalAddress,
  formatHost,
  type HostPattern,
  matchesHostPattern,
  parseHostPattern,
} from '../domain/mission/host-pattern.ts';

export interface EgressPolicyOptions {
  /** `host`, `host:port` or `*.domain`. */
  allowedHosts: readonly string[];
  /** Origins, such as `https://*.example.com`, that only a client with the provider credential reaches. */
  providerUrls: readonly string[];
  /** The source of the user's proxy variables. */
  env: NodeJS.ProcessEnv;
}

export type EgressRoute = { kind: 'direct'; addresses: LookupAddress[] } | { kind: 'proxied'; proxyUrl: URL };
/** With `isListed`, the host was denied for its address, so granting it changes nothing. */
type EgressDenial = { kind: 'denied'; host: string; isListed: boolean; message: string };

/** Behind a proxy, the local resolver may never answer for an external name. */
const PROXIED_LOOKUP_TIMEOUT_MS = 500;

// A connection to an unspecified address reaches loopback. An IPv4 subnet also matches its IPv4-mapped form.
const LOCAL_ADDRESSES = new BlockList();
LOCAL_ADDRESSES.addSubnet('0.0.0.0', 8);
LOCAL_ADDRESSES.addSubnet('127.0.0.0', 8);
LOCAL_ADDRESSES.addSubnet('169.254.0.0', 16);
LOCAL_ADDRESSES.addSubnet('::', 127, 'ipv6');
LOCAL_ADDRESSES.addSubnet('fe80::', 10, 'ipv6');

/** Whether `address` is loopback, link-local or unspecified. */
export const isLocalAddress = (address: string): boolean =>
  LOCAL_ADDRESSES.check(address.replace(/%.*/, ''), isIPv6(address) ? 'ipv6' : 'ipv4');

/** `URL.hostname` keeps the brackets of an IPv6 address, which socket functions reject. */
export const getSocketHost = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, '');

function parseAllowedHost(text: string, index: number): HostPattern {
  const pattern = parseHostPattern(text);
  if (!pattern) throw new Error(`allowedHosts[${index}] must be host, host:port or *.domain; got "${text}".`);
  return pattern;
}

function parseProviderUrl(text: string, index: number): HostPattern {
  const url = URL.canParse(text) ? new URL(text) : null;
  const pattern = url && parseHostPattern(`${url.hostname}:${getUrlPort(url)}`);
  // The message omits the value, which may contain a password.
  if (!pattern) throw new Error(`providerUrls[${index}] must be a URL such as https://api.example.com.`);
  return pattern;
}

/** Returns a function that decides whether a client reaches `target`, and by which route. */
export function createEgressPolicy({ allowedHosts, providerUrls, env }: EgressPolicyOptions) {
  const commandPatterns = allowedHosts.map(parseAllowedHost);
  const providerPatterns = [...commandPatterns, ...providerUrls.map(parseProviderUrl)];
  const proxiedLookups = new Map<string, Promise<LookupAddress[]>>();

  function lookUpProxiedHost(hostname: string): Promise<LookupAddress[]> {
    const addresses =
      proxiedLookups.get(hostname) ??
      Promise.race([lookup(hostname, { all: true }).catch(() => []), sleep(PROXIED_LOOKUP_TIMEOUT_MS, [])]);
    proxiedLookups.set(hostname, addresses);
    return addresses;
  }

  return async function selectRoute(target: URL, hasProviderCredential: boolean): Promise<EgressRoute | EgressDenial> {
    const hostAndPort = { hostname: target.hostname.replace(/\.$/, ''), port: getUrlPort(target) };
    const host = formatHost(hostAndPort);
    const patterns = hasProviderCredential ? providerPatterns : commandPatterns;
    const matches = patterns.filter((pattern) => matchesHostPattern(pattern, hostAndPort));
    if (matches.length === 0) return { kind: 'denied', host, isListed: false, message: formatHostDenial(host) };

    const proxyUrl = findProxyUrl(env, target);
    const socketHost = getSocketHost(target);
    const addresses = await (proxyUrl ? lookUpProxiedHost(socketHost) : lookup(socketHost, { all: true }));
    const localAddress = addresses.find(({ address }) => isLocalAddress(address))?.address;
    if (localAddress && !matches.some(allowsLocalAddress)) {
      const message = `xmesh: ${host} resolves to the local address ${localAddress}; list that address to allow it.`;
      return { kind: 'denied', host, isListed: true, message };
    }
    return proxyUrl ? { kind: 'proxied', proxyUrl } : { kind: 'direct', addresses };
  };
}
