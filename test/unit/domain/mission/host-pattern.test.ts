import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  findDeniedCapability,
  formatHostDenial,
  parseBlockedLine,
  parseCapabilities,
  toHostCapability,
} from '../../../../src/domain/mission/capability.ts';
import { formatHost, matchesHostPattern, parseHostPattern } from '../../../../src/domain/mission/host-pattern.ts';

const SEEDED = { seed: 12 };
const domains = fc.domain().filter((domain) => !domain.includes('xn--') && domain.length < 200);
const ports = fc.oneof(fc.constantFrom(80, 443), fc.integer({ min: 1, max: 65_535 }));
const matchesHost = (pattern, hostname, port = 443) =>
  matchesHostPattern(parseHostPattern(pattern), { hostname, port });

test.each([
  '',
  '*',
  '*.',
  'a.*.test',
  '*a.test',
  '*.10.0.0.1',
  'a..test',
  'a.test:0',
  'a.test:65536',
  'https://a.test',
  'u@a.test',
  'a.test/b',
  '::1',
])('"%s" is not a host pattern', (text) => {
  expect(parseHostPattern(text)).toBeNull();
});

test('a host without a port matches only ports 80 and 443, in any case', () => {
  const property = fc.property(domains, ports, (domain, port) => {
    expect(matchesHost(domain.toUpperCase(), domain, port)).toBe(port === 80 || port === 443);
  });
  fc.assert(property, SEEDED);
});

test('a wildcard matches subdomains only', () => {
  const property = fc.property(domains, (domain) => {
    const hostnames = [`a.${domain}`, `a.b.${domain}`, domain, `a${domain}`, `a.${domain}.x1`];
    expect(hostnames.map((name) => matchesHost(`*.${domain}`, name))).toEqual([true, true, false, false, false]);
  });
  fc.assert(property, SEEDED);
});

test("the capability for the proxy's denial allows the denied host and no subdomain", () => {
  const property = fc.property(domains, ports, (hostname, port) => {
    const capability = findDeniedCapability(formatHostDenial(formatHost({ hostname, port })));
    const { network, hosts } = parseCapabilities([capability]);
    const matches = [hostname, `a.${hostname}`].map((name) => matchesHost(hosts[0], name, port));
    expect([network, matches]).toEqual([false, [true, false]]);
  });
  fc.assert(property, SEEDED);
});

test('a wildcard capability grants no host', () => {
  expect(parseCapabilities([toHostCapability('*.a.test'), 'network:*'])).toMatchObject({ network: false, hosts: [] });
});

test.each([
  ['network:Registry.test — why', 'network:registry.test'],
  ['`network:my-host.test:8443` - why', 'network:my-host.test:8443'],
  ['network:a.test: why', 'network:a.test'],
  ['network:https://a.test:443/path — why', 'network:a.test'],
  ['network:*.a.test — why', 'network'],
  ['network: why', 'network'],
])('BLOCKED: %s asks for %s', (line, capability) => {
  expect(parseBlockedLine(`BLOCKED: ${line}`)).toEqual({ capability, reason: 'why' });
});
