import { execFileSync } from 'node:child_process';
import { chmodSync, mkdtempSync, readFileSync, realpathSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { buildLaunchPrefix } from '../../../src/temporal/server/dynamic-loader.ts';

const LARGE_FILE_BYTES = 200 * 1024 * 1024;

/** Creates an executable that is padded to `size` bytes as a sparse file. */
function createExecutable(content: string | Buffer, size = LARGE_FILE_BYTES) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'xmesh-loader-')));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = join(directory, 'readlink');
  writeFileSync(path, content);
  truncateSync(path, size);
  chmodSync(path, 0o755);
  return path;
}

test.runIf(process.platform === 'linux')('/proc/self/exe of a large dynamic executable is its loader', () => {
  const [program, ...programArguments] = buildLaunchPrefix(createExecutable(readFileSync('/bin/readlink')));
  expect(execFileSync(program, [...programArguments, '/proc/self/exe'], { encoding: 'utf8' })).toMatch(/\/ld-.*\.so/);
});

test.for([
  ['a small executable', () => '/bin/sh'],
  ['a missing file', () => '/nonexistent/temporal'],
  ['a large script', () => createExecutable('#!/bin/sh\n')],
  ['an ELF file with no PT_INTERP', () => createExecutable('\x7fELF\x02\x01')],
  ['an ELF file with invalid offsets', () => createExecutable(`\x7fELF\x02\x01${'x'.repeat(64)}`)],
])('%s runs directly', ([, createPath]) => {
  const path = createPath();
  expect(buildLaunchPrefix(path)).toEqual([path]);
});
