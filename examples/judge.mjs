#!/usr/bin/env node
// An outside judge for xmesh. It shares no code with the service: only the Mesh Memory Protocol 2.0
// (SYM.BOT, CC BY 4.0) and three REST routes. docs/mesh.md shows it in use.
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  randomUUID,
  sign,
  verify,
} from 'node:crypto';
import { existsSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const USAGE = `Usage:
  judge.mjs register [name]                       print the body for POST /api/nodes
  judge.mjs <mission> approve|object <reason…>    verify the mission's blocks and send a verdict
Settings: XMESH_URL, XMESH_PASSCODE, JUDGE_KEY_FILE (default judge-key.json)`;

const CATEGORIES = ['focus', 'issue', 'intent', 'motivation', 'commitment', 'perspective', 'mood'];

const sha256 = (...parts) => parts.reduce((hash, nodePage) => hash.update(nodePage), createHash('sha256')).digest();
const hashToHex = (content) => sha256(content).toString('hex');
const encodeFrame = (tag, ...items) =>
  `${tag}\n${items.map((item) => `${Buffer.byteLength(`${item}`)}:${item}`).join('')}`;
const encodeList = (items) => [items.length, ...items.map((item) => Buffer.from(item)).sort(Buffer.compare)];
const normalizeText = (text) => text.toWellFormed().normalize('NFC');
const computeCategoryKey = (name, text) => hashToHex(encodeFrame('mmp-cmb-v1', name, text));

function computeContentKey(categories) {
  const [a, b, c, d, e, f, g] = CATEGORIES.map((name) =>
    sha256(Buffer.of(0), Buffer.from(categories[name].meta.key, 'hex')),
  );
  const hashPair = (left, right) => sha256(Buffer.of(1), left, right);
  return `cmb-${hashPair(hashPair(hashPair(a, b), hashPair(c, d)), hashPair(hashPair(e, f), g)).toString('hex')}`;
}

function buildSignedPayload({ categories, metadata }) {
  const app = metadata.application;
  const parents = CATEGORIES.flatMap((name) => [name, ...encodeList(categories[name].meta.parents)]);
  const application = app ? [1, app.mediaType, app.schema, 'base64url', app.byteLength, app.digest] : [0];
  const author = [metadata.createdByNodeId, metadata.createdBy, metadata.createdTimestamp];
  const audience = [metadata.room, metadata.to ?? '', ...encodeList(metadata.lineage?.parents ?? [])];
  const commitments = [
    hashToHex(encodeFrame('mmp-fp-v1', ...parents)),
    hashToHex(encodeFrame('mmp-app-v1', ...application)),
  ];
  return Buffer.from(
    encodeFrame('mmp-sig-v2.0', '2.0', 'mmp-cmb-merkle-v2', metadata.key, ...author, ...audience, ...commitments),
  );
}

export function createJudge(name = 'judge') {
  const key = generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' });
  return { nodeId: randomUUID(), name: normalizeText(name), key };
}

export function loadJudge(file, name) {
  if (!existsSync(file))
    writeFileSync(file, JSON.stringify(createJudge(name)), { mode: 0o600, flag: 'wx', flush: true });
  return JSON.parse(readFileSync(file, 'utf8'));
}

/** The body for POST /api/nodes. */
export const buildRegistration = ({ nodeId, name, key }) => ({ nodeId, name, publicKey: key.x });

/** Throws unless the block's hashes hold and one of these nodes signed it. */
export function verifyBlock(block, nodes) {
  const { categories, metadata } = block;
  const assertValid = (isValid, fieldName) => {
    if (!isValid) throw new Error(`Block ${metadata.key} has a wrong ${fieldName}.`);
  };
  if (metadata.application) {
    const data = Buffer.from(metadata.application.data, 'base64url');
    assertValid(
      data.length === metadata.application.byteLength && `sha256-${hashToHex(data)}` === metadata.application.digest,
      'application',
    );
  }
  for (const name of CATEGORIES) {
    const { text, meta } = categories[name];
    assertValid(text === normalizeText(text) && meta.key === computeCategoryKey(name, text), name);
  }
  assertValid(metadata.key === computeContentKey(categories), 'key');
  const payload = buildSignedPayload(block);
  assertValid(metadata.assertionId === `asrt-${hashToHex(payload)}`, 'assertion id');
  const author = nodes.find(({ nodeId }) => nodeId === metadata.createdByNodeId);
  assertValid(author, 'author, who is no known node');
  const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: author.publicKey } });
  assertValid(verify(null, payload, key, Buffer.from(metadata.sig, 'base64url')), 'signature');
}

export function signBlock(judge, { texts, room, parents, schema, json }) {
  const categories = {};
  for (const name of CATEGORIES) {
    const text = normalizeText(texts[name] || 'neutral');
    categories[name] = { text, meta: { key: computeCategoryKey(name, text), parents: [] } };
  }
  const data = Buffer.from(JSON.stringify(json));
  const metadata = {
    key: computeContentKey(categories),
    addressScheme: 'mmp-cmb-merkle-v2',
    signatureSuite: 'mmp-sig-v2.0',
    createdByNodeId: judge.nodeId,
    createdBy: judge.name,
    createdTimestamp: Date.now(),
    room,
    to: null,
    lineage: { parents, method: 'verdict' },
    application: {
      mediaType: 'application/json',
      schema,
      encoding: 'base64url',
      byteLength: data.length,
      digest: `sha256-${hashToHex(data)}`,
      data: data.toString('base64url'),
    },
    sigAlg: 'ed25519',
  };
  const payload = buildSignedPayload({ categories, metadata });
  const sig = sign(null, payload, createPrivateKey({ format: 'jwk', key: judge.key })).toString('base64url');
  return { categories, metadata: { ...metadata, assertionId: `asrt-${hashToHex(payload)}`, sig } };
}

export const findCompletion = (blocks) => blocks.find(({ categories }) => categories.intent.text === 'completion');

/** A signed verdict on a completion block. */
export function buildVerdict(judge, completion, { verdict, reason }) {
  return signBlock(judge, {
    texts: {
      focus: completion.categories.focus.text,
      issue: verdict === 'object' ? reason : undefined,
      intent: 'verdict',
      commitment: verdict,
      // The key covers only the texts, so they name the judge and the fill.
      perspective: `${judge.name} (${judge.nodeId}) on ${completion.metadata.key}`,
    },
    room: completion.metadata.room,
    parents: [completion.metadata.key],
    schema: 'urn:xmesh:verdict:v1',
    json: { verdict, reason },
  });
}

/** Verifies every block of a mission, sends the verdict, and returns the mission. */
export async function judgeMission(judge, { url, passcode, mission, verdict, reason }) {
  const callApi = async (path, body) => {
    const response = await fetch(new URL(path, url), {
      method: body ? 'POST' : 'GET',
      headers: { 'x-mesh-token': passcode, 'content-type': 'application/json' },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response.json();
  };
  const route = `/api/commissions/${encodeURIComponent(mission)}`;
  const { blocks } = await callApi(`${route}/blocks`);
  const nodes = [];
  for (let path = '/api/nodes'; path; ) {
    const nodePage = await callApi(path);
    nodes.push(...nodePage.nodes);
    path = nodePage.next && `/api/nodes?cursor=${nodePage.next}`;
  }
  for (const block of blocks) verifyBlock(block, nodes);
  const completion = findCompletion(blocks);
  if (!completion) throw new Error(`${mission} has no completion to judge.`);
  return callApi(`${route}/verdicts`, buildVerdict(judge, completion, { verdict, reason }));
}

async function main([first, second, ...rest], env) {
  const file = env.JUDGE_KEY_FILE ?? 'judge-key.json';
  if (first === 'register') return buildRegistration(loadJudge(file, second));
  if (!['approve', 'object'].includes(second) || rest.length === 0 || !env.XMESH_PASSCODE) throw new Error(USAGE);
  if (!existsSync(file)) throw new Error(`There is no key in ${file}. Run "judge.mjs register" first.`);
  const service = { url: env.XMESH_URL ?? 'http://127.0.0.1:8787', passcode: env.XMESH_PASSCODE };
  const mission = await judgeMission(loadJudge(file), {
    ...service,
    mission: first,
    verdict: second,
    reason: rest.join(' '),
  });
  return mission.review;
}

if (
  process.argv[1] &&
  existsSync(process.argv[1]) &&
  realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)
) {
  try {
    console.log(JSON.stringify(await main(process.argv.slice(2), process.env)));
  } catch (error) {
    console.error(error.cause ? `${error.message}: ${error.cause.message}` : error.message);
    process.exitCode = 1;
  }
}
