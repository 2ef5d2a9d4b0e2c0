import { createHash, hash } from 'node:crypto';

export const sha256 = (content: string | Uint8Array): string => hash('sha256', content);

/** The `previousHash` of the first event. */
export const GENESIS_HASH = '0'.repeat(64);

type HashedEventFields = {
  seq: number;
  naturalKey: string;
  kind: string;
  mission: string | null;
  at: string;
  node: string;
  body: string;
};

/**
 * Covers the event and, through `previousHash`, all earlier events. Its author signs `formatEventSigningText(hash)`.
 */
export const computeEventHash = (
  previousHash: string,
  { seq, naturalKey, kind, mission, at, node, body }: HashedEventFields,
): string => sha256(`${JSON.stringify([previousHash, seq, naturalKey, kind, mission, at, node])}\n${body}`);

// The same key signs memory blocks and requests, so each use has a prefix of its own.
export const formatEventSigningText = (hashOfEvent: string): string => `xmesh-event-v1 ${hashOfEvent}`;

/** Serializes a signed `page` event. An external copy of it proves that the blotter once reached that seq. */
export const formatCheckpoint = (event: { seq: number; hash: string; signature: string }): string =>
  `${event.seq}.${event.hash}.${event.signature}`;

type PageLine = { key: string; outcome: string; reason: string | null; payee: string | null };

/** Hashes a page's lines incrementally. */
interface PageLinesHasher {
  /** The caller adds the lines in offer order. */
  add(lines: readonly PageLine[]): void;
  /** Returns the SHA-256 of all added lines, in hexadecimal. Call it once. */
  digest(): string;
}

export function createPageLinesHasher(): PageLinesHasher {
  const hasher = createHash('sha256');
  return {
    add(lines: readonly PageLine[]): void {
      hasher.update(
        lines.map(({ key, outcome, reason, payee }) => `${JSON.stringify([key, outcome, reason, payee])}\n`).join(''),
      );
    },
    digest: () => hasher.digest('hex'),
  };
}

export const computeEvidenceHash = (steps: readonly { n: number; text: string }[]): string =>
  sha256(JSON.stringify(steps.map((step) => [step.n, step.text])));
