import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import * as judge from '../../../examples/judge.mjs';
import { sha256 } from '../../../src/domain/events/hash-chain.ts';
import { buildSigningPayload, computeApplicationCommitment } from '../../../src/mesh/blocks/hashing.ts';
import { verifyBlock } from '../../../src/mesh/blocks/mission-blocks.ts';
import { listExceededLimits } from '../../../src/mesh/blocks/record.ts';
import { checkTether, evaluateAdmission } from '../../../src/mesh/nodes/admission.ts';

const directory = new URL('../../../../shared/mmp/', import.meta.url);
const hasVectors = existsSync(directory);
if (!hasVectors) console.warn('Skipping the published MMP vectors: ../shared/mmp is absent.');
const readVectorFile = (name) => JSON.parse(readFileSync(new URL(`${name}.json`, directory), 'utf8'));

// Vectors of different lengths come from different encoders, and share no dimension.
const toSparseVector = (values) => new Map(values.map((value, index) => [`${index}/${values.length}`, value]));
const toCategoryVectors = (fields) =>
  Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, toSparseVector(field.vector ?? field)]));

describe.skipIf(!hasVectors)('the published vectors', () => {
  test('match the computed keys, payloads and signatures', () => {
    const { cases, testKey } = readVectorFile('record-signature-v2');
    expect(cases).toHaveLength(2);
    for (const { record, expectedSigningPayloadHex } of cases) {
      expect(Buffer.from(buildSigningPayload(record)).toString('hex')).toBe(expectedSigningPayloadHex);
      expect(verifyBlock(record, testKey.publicKeyBase64url)).toEqual(record);
      judge.verifyBlock(record, [{ nodeId: record.metadata.createdByNodeId, publicKey: testKey.publicKeyBase64url }]);
    }
  });

  test('match the computed application commitments', () => {
    const { cases } = readVectorFile('application-v2');
    expect(cases.map((testCase) => computeApplicationCommitment(testCase.application))).toEqual(
      cases.map((testCase) => testCase.expectedCommitment),
    );
  });

  test('match the size limits', () => {
    const { base, cases } = readVectorFile('record-size-v2');
    for (const { label, fill = {}, applicationBytes, expected } of cases) {
      const record = structuredClone(base);
      for (const [name, { unit, count }] of Object.entries(fill)) record.categories[name].text = unit.repeat(count);
      if (applicationBytes) {
        const bytes = Buffer.alloc(applicationBytes, 'a');
        record.metadata.application = {
          mediaType: 'application/octet-stream',
          schema: 'https://meshcognition.org/schema/size-fixture-v1.json',
          encoding: 'base64url',
          byteLength: bytes.length,
          digest: `sha256-${sha256(bytes)}`,
          data: bytes.toString('base64url'),
        };
      }
      expect(listExceededLimits(record), label).toEqual(expected.over);
    }
  });

  test('match the admission decisions and drifts', () => {
    for (const { label, incoming, anchors, ageSeconds, config, expected } of readVectorFile('svaf-baseline').cases) {
      const { decision, drift } = evaluateAdmission(
        { vectors: toCategoryVectors(incoming), ageMs: ageSeconds * 1000 },
        anchors.map((anchor) => ({ vectors: toCategoryVectors(anchor), ageMs: 0 })),
        {
          weights: config.fieldWeights,
          alignedDrift: config.stableThreshold,
          guardedDrift: config.guardedThreshold,
          ageShare: config.temporalLambda,
          freshnessMs: config.freshnessSeconds * 1000,
        },
      );
      expect(decision, label).toBe(expected.decision);
      expect(drift, label).toBeCloseTo(expected.totalDrift, 8);
    }
  });

  // A node reads both texts with its one encoder, so the case of mismatched dimensions cannot arise.
  test('match the tether check for comparable vectors', () => {
    const cases = readVectorFile('tether-v1').driftCases.filter(({ expected }) => expected.checked);
    expect(cases).toHaveLength(3);
    for (const { label, remixFields, anchorFields, fieldWeights = { focus: 1 }, expected } of cases) {
      const { tethered, drift } = checkTether(
        toCategoryVectors(remixFields),
        toCategoryVectors(anchorFields),
        fieldWeights,
      );
      expect(tethered, label).toBe(expected.tethered);
      expect(drift, label).toBeCloseTo(expected.drift, 8);
    }
  });
});
