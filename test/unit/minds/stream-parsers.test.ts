import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { UNKNOWN_COST, ZERO_COST } from '../../../src/domain/budget/cost.ts';
import { createClaudeStreamParser } from '../../../src/minds/backends/claude/stream-parser.ts';
import { createCodexStreamParser } from '../../../src/minds/backends/codex/stream-parser.ts';

// Output of the real CLIs, recorded against a scripted model.
const FIXTURE_DIRECTORY = new URL('../../fixtures/agents/', import.meta.url);
const readFixture = (name) => readFileSync(new URL(`${name}.jsonl`, FIXTURE_DIRECTORY), 'utf8');
const NOW = new Date(2027, 0, 4, 18, 0, 30).getTime();

function parseFixture(name, { resume = null, stderr = '', stdout = readFixture(name) } = {}) {
  const reported = { steps: [], usages: [], results: 0, halted: false };
  const listener = {
    onStep: (step) => reported.steps.push(step),
    onUsage: (usage) => reported.usages.push(usage),
    onSession: () => {},
    onResult: () => reported.results++,
    stopAgent: () => Object.assign(reported, { halted: true }),
  };
  const parser = name.startsWith('claude')
    ? createClaudeStreamParser(listener, resume)
    : createCodexStreamParser(listener, resume, () => NOW);
  for (const line of stdout.split('\n')) parser.parseLine(line, 'stdout');
  parser.parseLine(stderr, 'stderr');
  return { ...parser.finish({ code: 1, signal: null, wasStoppedAfterResult: false }), ...reported };
}

/** Every scripted reply costs the same. */
const getReplyCost = (replyCount, usd = null) => ({
  input: 1000 * replyCount,
  cached: 4000 * replyCount,
  cacheWrite: 0,
  output: 200 * replyCount,
  usd,
});
const completed = { kind: 'completed' };
const createFailure = (retryable) => ({ kind: 'failed', retryable });
const matchEach = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const resumeAfter = (name) => ({ resume: { session: parseFixture(name).session, spent: parseFixture(name).cost } });
const resumeUnknownSession = (session) => ({ resume: { session, spent: ZERO_COST } });

const CASES = {
  'claude-doer-success': [
    {
      ending: completed,
      cost: getReplyCost(3, 0.0216),
      steps: matchEach(/^Write .*hello/, /^\$ /),
      models: ['claude-sonnet-4-6'],
    },
  ],
  'claude-resume': [
    { ending: completed, cost: getReplyCost(2, 0.0144), session: parseFixture('claude-doer-success').session },
    resumeAfter('claude-doer-success'),
  ],
  'claude-resume-rejected': [{ ending: { kind: 'resume-rejected' }, session: null, cost: ZERO_COST }],
  'claude-critic-approve': [
    { ending: completed, review: { verdict: 'approve' }, steps: matchEach(/^Read /), cost: { usd: 0.0144 } },
  ],
  'claude-critic-object': [{ ending: completed, review: { verdict: 'object' } }],
  'claude-critic-no-verdict': [{ ending: completed, review: null, cost: { usd: 0.0144 } }],
  'claude-served-by-other-model': [{ models: ['claude-haiku-4-5'], requestedModel: 'claude-sonnet-4-6' }],
  'claude-401': [{ ending: { kind: 'login-failed' }, models: [] }],
  'claude-429': [{ ending: { kind: 'rate-limited', resetsAt: Date.UTC(2027, 0, 5) } }],
  'claude-429-api-key': [{ ending: { kind: 'rate-limited', resetsAt: null } }],
  'claude-unknown-model': [{ ending: createFailure(false) }],
  'claude-sandbox-denial': [
    { ending: completed, steps: matchEach(/failed/, /Read-only/, /failed/), lastDenial: 'directory:/srv/state' },
  ],
  'claude-sigint': [{ ending: createFailure(true), cost: { usd: 0.0144 }, lastDenial: null }],
  'claude-max-turns': [{ ending: createFailure(true), cost: { usd: 0.0144 } }],
  'claude-max-budget': [
    { ending: { kind: 'over-budget' }, cost: { usd: 0.0144 }, steps: matchEach(/working$/, /no result/) },
  ],
  'codex-doer-success': [
    {
      ending: completed,
      cost: getReplyCost(3),
      steps: matchEach(/^add .*hello/, /6 hello/),
      text: 'Created hello.txt (6 bytes).',
    },
  ],
  'codex-resume': [
    { ending: completed, cost: getReplyCost(2), steps: matchEach(/again/) },
    resumeAfter('codex-doer-success'),
  ],
  'codex-resume-rejected': [
    { ending: { kind: 'resume-rejected' }, cost: ZERO_COST },
    {
      ...resumeUnknownSession('0'),
      stderr: 'Error: thread/resume: thread/resume failed: no rollout found for thread id 0 (code -32600)',
    },
  ],
  'codex-resume-not-uuid': [
    { ending: { kind: 'resume-rejected' }, halted: true, session: null },
    resumeUnknownSession('not-a-uuid'),
  ],
  'codex-critic-approve': [{ ending: completed, review: { verdict: 'approve' } }],
  'codex-critic-object': [{ ending: completed, review: { verdict: 'object' } }],
  'codex-critic-no-verdict': [{ ending: completed, review: null }],
  'codex-served-by-other-model': [{ ending: completed, models: ['gpt-5.5'] }],
  'codex-401': [{ ending: { kind: 'login-failed' }, cost: UNKNOWN_COST }],
  'codex-429': [{ ending: { kind: 'rate-limited', resetsAt: new Date(2027, 0, 5).getTime() } }],
  'codex-unknown-model': [{ ending: createFailure(false) }],
  'codex-sandbox-denial': [{ ending: completed, steps: [], lastDenial: null }],
  'codex-sigint': [
    { ending: createFailure(true), cost: UNKNOWN_COST, results: 0, steps: matchEach(/^add/, /no result/) },
  ],
};

test.each(readdirSync(FIXTURE_DIRECTORY).map((file) => file.replace('.jsonl', '')))(
  'parses the recorded stream %s',
  (name) => {
    const [expected, options] = CASES[name];
    expect(parseFixture(name, options)).toMatchObject(expected);
  },
);

test.each(['claude-doer-success', 'codex-doer-success'])(
  'invariant 10: %s, truncated at any offset, fails with an unknown cost',
  (name) => {
    const fullOutput = readFixture(name).trimEnd();
    for (let end = 0; end < fullOutput.length; end += 97) {
      expect(parseFixture(name, { stdout: fullOutput.slice(0, end) })).toMatchObject({
        ending: createFailure(true),
        cost: UNKNOWN_COST,
      });
    }
  },
);

test.each(['claude-doer-success', 'codex-doer-success'])('ignores unknown events and malformed lines in %s', (name) => {
  const noise = '\n{"type":"novel"}\nwarning\n{broken\n{"type":"item.completed","item":{"type":"novel"}}\n';
  expect(parseFixture(name, { stdout: readFixture(name).replaceAll('\n', noise) })).toEqual(parseFixture(name));
});

test("claude's tokens are reported at each reply, before any USD is known", () => {
  const reported = parseFixture('claude-doer-success').usages.map(({ input, usd }) => `${input} ${usd}`);
  expect(reported).toEqual(['1000 null', '2000 null', '3000 null', '3000 0.0216']);
});

test("subtracts the prior cost from claude's cumulative total if it reports no per-run usage", () => {
  const stdout = readFixture('claude-resume').replace('model_usage_since_last_result', 'other');
  expect(parseFixture('claude-resume', { ...resumeAfter('claude-doer-success'), stdout }).cost).toEqual(
    getReplyCost(2, 0.0144),
  );
});

test.each([
  ['7:00 PM', new Date(2027, 0, 4, 19, 0).getTime()],
  ['6:00 PM', new Date(2027, 0, 4, 18, 1).getTime()],
  ['some point', null],
])("parses codex's rate-limit reset time %s as today", (time, resetsAt) => {
  const stdout = readFixture('codex-429').replaceAll('Jan 5th, 2027 12:00 AM', time);
  expect(parseFixture('codex-429', { stdout }).ending).toEqual({ kind: 'rate-limited', resetsAt });
});
