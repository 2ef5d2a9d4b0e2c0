import { expect, test } from 'vitest';
import { createRedactor } from '../../../src/common/redaction.ts';
import { createLogger } from '../../../src/service/logger.ts';

const SECRET = 'made-up"secret\\key';

function captureLog(isTTY, fields, message) {
  let text = '';
  createLogger(createRedactor([SECRET]), { isTTY, write: (line) => (text += line), on() {} }).warn(fields, message);
  return text;
}

test('secrets are redacted in the message, fields and errors of a JSON line', () => {
  const line = captureLog(false, { deep: [{ key: SECRET }], error: new Error(SECRET) }, `saw ${SECRET}`);
  expect(JSON.parse(line)).toMatchObject({
    level: 'warn',
    msg: 'saw [masked]',
    deep: [{ key: '[masked]' }],
    error: { message: '[masked]' },
  });
  expect(line).not.toContain('made-up');
});

test('a terminal gets one readable line with no escape sequence', () => {
  const line = captureLog(true, { key: 'mission-1\u009b' }, 'a\u001b[2J\nb');
  expect(line).toMatch(/^\d\d:\d\d:\d\d WARN {2}a \[2J b key="mission-1 "\n$/);
});

test.each([
  ['postgresql://postgres:postgres@db/xmesh', 'postgresql://postgres:[masked]@db/xmesh'],
  ['http://:p@ss@proxy:3128', 'http://:[masked]@proxy:3128'],
  ['postgresql://db:5432/xmesh?password=abc&a=b', 'postgresql://db:5432/xmesh?password=[masked]&a=b'],
])('the password in %s is masked though it is not a known secret', (url, expected) => {
  expect(JSON.parse(captureLog(false, { error: new Error(url) }, 'failed')).error.message).toBe(expected);
});
