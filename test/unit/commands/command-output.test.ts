import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LiveOutput } from '../../../src/commands/command-output/live-output.ts';
import { createBoundedOutputBuffer } from '../../../src/commands/command-output/output-buffer.ts';
import { readCheckOutput } from '../../../src/commands/command-output/read-check-output.ts';
import { applyEvents, buildGrantEvent, buildOfferedMission } from '../../helpers/mission-builders.ts';

const SEEDED = { seed: 12 };
const lineLists = fc.array(fc.string({ unit: fc.constantFrom('a', 'b', 'é', '😀'), maxLength: 20 }), {
  size: 'medium',
});
const sizeLimits = fc.integer({ min: 300, max: 1500 });
const buildActivity = (command) => ({ phase: 'check', command, since: '2027-01-01T00:00:00.000Z' });

function collectLines(lines, maxBytes) {
  const buffer = createBoundedOutputBuffer(maxBytes);
  for (const line of lines) buffer.addLine(line);
  return { ...buffer.getContent(), original: lines.map((line) => `${line}\n`).join('') };
}

test('stored output never exceeds its limit, and is whole if it fits', () => {
  const property = fc.property(lineLists, sizeLimits, (lines, maxBytes) => {
    const { content, isTruncated, original } = collectLines(lines, maxBytes);
    const fits = Buffer.byteLength(original) <= maxBytes;
    expect(content.length).toBeLessThanOrEqual(maxBytes);
    expect([isTruncated, content.toString() === original]).toEqual([!fits, fits]);
  });
  fc.assert(property, SEEDED);
});

test('truncated output has the first and the last lines, and counts the bytes between them', () => {
  const property = fc.property(lineLists, sizeLimits, (lines, maxBytes) => {
    const { content, original } = collectLines(['first', ...Array(800).fill('x'), ...lines, 'last'], maxBytes);
    const [, head, cutBytes, tail] = /^(first\n.*)\[… (\d+) bytes cut …\]\n(.*last\n)$/s.exec(content.toString());
    expect([original.startsWith(head), original.endsWith(`\n${tail}`)]).toEqual([true, true]);
    expect(Buffer.byteLength(head + tail) + Number(cutBytes)).toBe(Buffer.byteLength(original));
  });
  fc.assert(property, SEEDED);
});

test('a reader of live output receives or is told of every line, once', () => {
  const property = fc.property(fc.array(fc.integer({ min: 0, max: 150 })), (burstSizes) => {
    const output = new LiveOutput();
    const activity = buildActivity('flood');
    const padding = 'x'.repeat(8000);
    let [cursor, writtenCount, readCount] = [undefined, 0, 0];
    for (const burstSize of burstSizes) {
      for (let index = 0; index < burstSize; index++)
        output.append('key', { activity, line: `${writtenCount++} ${padding}` });
      const result = output.read('key', cursor);
      cursor = result.cursor ?? undefined;
      for (const { skippedLineCount, lines } of result.segments) {
        expect(Number.parseInt(lines[0], 10)).toBe(readCount + skippedLineCount);
        expect(lines.length).toBeLessThan(70);
        readCount += skippedLineCount + lines.length;
      }
      expect(readCount).toBe(writtenCount);
    }
  });
  fc.assert(property, { ...SEEDED, numRuns: 30 });
});

test('a cursor from before a restart reads from the start', () => {
  const [previous, current] = [new LiveOutput(), new LiveOutput()];
  for (const output of [previous, current]) output.append('key', { activity: buildActivity('true'), line: null });
  const { segments } = current.read('key', previous.read('key').cursor);
  expect(segments).toMatchObject([{ command: 'true', isContinued: false, lines: [] }]);
});

test('the activity of a revoked slot does not reach the next slot', () => {
  const filling = applyEvents(buildOfferedMission(), buildGrantEvent('doer'));
  const [{ id: grant }] = filling.grants;
  const running = applyEvents(filling, { kind: 'activity', grant, activity: buildActivity('make') });
  const restarted = applyEvents(running, { kind: 'recall', grant }, buildGrantEvent('doer'));
  expect([running, restarted].map(({ grants }) => grants[0].activity?.command)).toEqual(['make', undefined]);
});

test("a worker's output is reported with its host and its path", async () => {
  const checks = [{ kind: 'run', command: 'make', passed: true, outputLog: { hash: 'abc' } }];
  const mission = { key: 'mission-1', offer: { checks }, booking: { checks }, accept: { host: 'worker-id' } };
  const host = {
    outputDirectory: '/nonexistent/command-output',
    identity: { nodeId: 'coordinator-id' },
    blotter: { activeState: { registry: { hosts: new Map([['worker-id', { name: 'builder' }]]) } } },
  };
  await expect(readCheckOutput(host, mission, 1)).rejects.toThrow('on the host builder: command-output/abc.log');
});
