import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import * as exampleJudge from '../../../examples/judge.mjs';
import { isPublicKey, verifySignature } from '../../../src/mesh/blocks/identity.ts';
import { readJudgeVerdict, verifyBlock } from '../../../src/mesh/blocks/mission-blocks.ts';
import { createMeshFixture } from '../../helpers/mesh-fixture.ts';

const fixture = createMeshFixture();
afterAll(fixture.remove);
const doer = fixture.mesh.getNode('doer').identity;
const completion = fixture.buildBlock({ room: 'database', data: { files: 1 } });
const matchError = (status, code) => expect.objectContaining({ status, code });
const cloneAndMutate = (block, mutate) => {
  const copy = structuredClone(block);
  mutate(copy);
  return copy;
};

describe('a mission block', () => {
  test('passes verification in xmesh and in the example judge for any text', () => {
    const unit = fc.oneof(
      fc.string({ unit: 'binary', maxLength: 2 }),
      fc.constantFrom('\ud800', '\udc00', 'e\u0301', '\r\n'),
    );
    const text = fc
      .tuple(fc.string({ unit }), fc.constantFrom(1, 700))
      .map(([part, repeatCount]) => part.repeat(repeatCount));
    const property = fc.property(text, text, (focus, issue) => {
      const block = JSON.parse(JSON.stringify(fixture.buildBlock({ focus, issue, data: { note: issue.slice(0, 9) } })));
      expect(verifyBlock(block, doer.publicKey)).toEqual(block);
      exampleJudge.verifyBlock(block, [doer]);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test('is under 3,000 characters for an intent of 1,000,000', () => {
    expect(JSON.stringify(fixture.buildBlock({ focus: 'x'.repeat(1e6) })).length).toBeLessThan(3000);
  });

  test('has a distinct key for each mission, step, author and round', () => {
    const blocks = [{}, { mission: 'mission-000002' }, { step: 'accept' }, { nonce: '2' }].map((fields) =>
      fixture.buildBlock(fields),
    );
    expect(new Set([...blocks, fixture.buildBlock({}, 'critic')].map(({ metadata }) => metadata.key)).size).toBe(5);
  });

  test.each([
    ['a text', (block) => Object.assign(block.categories.focus, { text: 'other' })],
    ['the room', (block) => Object.assign(block.metadata, { room: 'other' })],
    ['the time', (block) => Object.assign(block.metadata, { createdTimestamp: 1 })],
    ['the key', (block) => Object.assign(block.metadata, { key: `cmb-${'0'.repeat(64)}` })],
    ['the parents', (block) => Object.assign(block.metadata, { lineage: { parents: [block.metadata.key] } })],
    [
      'the data',
      (block) => Object.assign(block.metadata.application, { data: Buffer.from('{"files":2}').toString('base64url') }),
    ],
  ])('is rejected by both verifiers if %s is changed', (_, mutate) => {
    const block = cloneAndMutate(completion, mutate);
    expect(() => verifyBlock(block, doer.publicKey)).toThrow(matchError(400, 'malformed-block'));
    expect(() => exampleJudge.verifyBlock(block, [doer])).toThrow(/has a wrong/);
  });

  const verifyMutated = (mutate) => verifyBlock(cloneAndMutate(completion, mutate), doer.publicKey);

  test('has an unknown category stripped', () => {
    expect(verifyMutated((block) => Object.assign(block.categories, { extra: {} }))).toEqual(completion);
  });

  test('is rejected for an unknown metadata member', () => {
    expect(() => verifyMutated((block) => Object.assign(block.metadata, { extra: 1 }))).toThrow(/extra/);
  });

  test.each(['e\u0301', '\ud800'])('is rejected for the non-canonical text %j', (text) => {
    expect(() => verifyMutated((block) => Object.assign(block.categories.focus, { text }))).toThrow(/NFC/);
  });
});

describe('input validation', () => {
  test('verifyBlock rejects arbitrary JSON', () => {
    const property = fc.property(fc.jsonValue(), (value) => {
      expect(() => verifyBlock(value, doer.publicKey)).toThrow(matchError(400, 'malformed-block'));
    });
    fc.assert(property, { seed: 1 });
  });

  test('verifySignature returns false for arbitrary strings', () => {
    const property = fc.property(fc.string(), (text) => {
      expect([verifySignature(text, text, text), verifySignature(doer.publicKey, text, text)]).toEqual([false, false]);
    });
    fc.assert(property, { seed: 1 });
  });

  test('isPublicKey accepts only canonical base64url of 32 bytes', () => {
    expect([doer.publicKey, `${doer.publicKey}=`, ''].map(isPublicKey)).toEqual([true, false, false]);
  });
});

describe("an external judge's verdict", () => {
  const judge = exampleJudge.createJudge('audit');
  const completionKey = completion.metadata.key;
  const readVerdict = (block, registered = exampleJudge.buildRegistration(judge)) =>
    readJudgeVerdict(block, {
      judge: (id) => (id === registered.nodeId ? registered : undefined),
      completionKey,
      room: 'database',
    });
  const objection = { verdict: 'object', reason: 'No rollback' };
  const signVerdict = (fields, author = judge) =>
    exampleJudge.signBlock(author, {
      texts: { intent: 'verdict' },
      room: 'database',
      parents: [completionKey],
      schema: 'urn:xmesh:verdict:v1',
      json: objection,
      ...fields,
    });
  const verdict = exampleJudge.buildVerdict(judge, completion, objection);

  test('is parsed if it is valid', () => {
    expect(readVerdict(verdict)).toEqual({ block: verdict, nodeId: judge.nodeId, ...objection });
  });

  test.each([
    ['from an unregistered node', signVerdict({}, exampleJudge.createJudge()), 403, 'unknown-judge'],
    ['forged', signVerdict({}, { ...judge, key: exampleJudge.createJudge().key }), 403, 'bad-signature'],
    [
      'about another mission',
      signVerdict({ parents: [fixture.buildBlock({ mission: 'mission-2' }).metadata.key] }),
      400,
      'wrong-parent',
    ],
    ['a remix of a verdict', signVerdict({ parents: [verdict.metadata.key] }), 400, 'wrong-parent'],
    [
      'a remix that cites the fill too',
      signVerdict({ parents: [completionKey, verdict.metadata.key] }),
      400,
      'wrong-parent',
    ],
    ['for another room', signVerdict({ room: 'default' }), 400, 'wrong-room'],
    ['of another schema', signVerdict({ schema: 'urn:other' }), 400, 'malformed-block'],
    ['neither approve nor object', signVerdict({ json: { verdict: 'maybe' } }), 400, 'malformed-block'],
  ])('is rejected when %s', (_, block, status, code) => {
    expect(() => readVerdict(block)).toThrow(matchError(status, code));
  });

  test('is sent by the example program, which first verifies the blocks', async () => {
    const responses = {
      '/api/nodes': { nodes: [], next: '1' },
      '/api/nodes?cursor=1': { nodes: [doer], next: null },
      '/api/commissions/mission-1/blocks': { blocks: [completion] },
    };
    const posted = [];
    const server = createServer(async (request, response) => {
      if (request.method === 'POST') posted.push([request.url, request.headers['x-mesh-token'], await json(request)]);
      response.end(JSON.stringify(responses[request.url] ?? { review: { objections: 1 } }));
    }).listen(0, '127.0.0.1');
    onTestFinished(() => {
      server.close();
    });
    await once(server, 'listening');
    const env = {
      XMESH_URL: `http://127.0.0.1:${server.address().port}`,
      XMESH_PASSCODE: 'code',
      JUDGE_KEY_FILE: join(fixture.participants, 'judge.json'),
    };
    const runJudge = async (...args) =>
      JSON.parse((await promisify(execFile)(process.execPath, ['examples/judge.mjs', ...args], { env })).stdout);

    const registered = await runJudge('register', 'audit');
    expect(await runJudge('mission-1', 'object', 'No', 'rollback')).toEqual({ objections: 1 });
    expect(posted).toEqual([['/api/commissions/mission-1/verdicts', 'code', expect.anything()]]);
    expect(readVerdict(posted[0][2], registered)).toMatchObject(objection);

    responses['/api/nodes'].nodes = [{ ...doer, publicKey: registered.publicKey }];
    await expect(runJudge('mission-1', 'approve', 'Fine')).rejects.toThrow(/wrong signature/);
    expect(posted).toHaveLength(1);
  });
});
