import { expect, test } from 'vitest';
import {
  exposesAnyDirectory,
  findDeniedCapability,
  parseBlockedLine,
} from '../../../../src/domain/mission/capability.ts';

test.each([
  ['Tried.\r\nBLOCKED: network — npm needs it\r\n', 'network', 'npm needs it'],
  ['```\n**Blocked:** `directory:/srv/my data/` - to write\n```', 'directory:/srv/my data', 'to write'],
  ['- BLOCKED: directory: /srv/a-b/../c.d: to write', 'directory:/srv/c.d', 'to write'],
  ['BLOCKED: tool:web_search', 'tool:web_search', 'the doer gave no reason'],
  ['BLOCKED: network access — to fetch', 'network', 'to fetch'],
])('parses the capability and the reason of the report %j', (report, capability, reason) => {
  expect(parseBlockedLine(report)).toEqual({ capability, reason });
});

test.each([
  'BLOCKED: network — at first\nThen I used the cache.',
  'Blocked: nothing',
  'I was not BLOCKED: network — fine',
  '',
])('the report %j has no BLOCKED line', (report) => {
  expect(parseBlockedLine(report)).toBeNull();
});

test.each([
  ['npm error getaddrinfo EAI_AGAIN example.com', 'network'],
  ["touch: cannot touch '/srv/out/f': Read-only file system", 'directory:/srv/out'],
  ['3 tests failed', null],
])('the output %j indicates the denied capability %j', (output, capability) => {
  expect(findDeniedCapability(output)).toBe(capability);
});

test.each([
  ['/h/.xmesh/a', true],
  ['/h', true],
  ['/', true],
  ['/h/x/../.xmesh', true],
  ['/h/.xmesh-missions', false],
])('invariant 8: whether directory:%s exposes the state tree /h/.xmesh is %s', (path, expected) => {
  expect(exposesAnyDirectory(`directory:${path}`, ['/h/.xmesh'])).toBe(expected);
});
