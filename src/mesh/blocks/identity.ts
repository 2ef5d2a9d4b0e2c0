import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, sign, verify } from 'node:crypto';
import {
  closeSync,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { v7 as uuidV7 } from 'uuid';
import { z } from 'zod';
import { ServiceError } from '../../common/errors.ts';
import { nodeIdSchema } from '../../domain/events/block-schema.ts';

export interface Identity {
  nodeId: string;
  name: string;
  /** The raw 32 bytes, as base64url. */
  publicKey: string;
  sign(text: string | Uint8Array): string;
}

const MAX_CACHED_KEYS = 256;
const publicKeyCache = new LRUCache<string, KeyObject>({
  max: MAX_CACHED_KEYS,
  memoMethod: (publicKey) => createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: publicKey } }),
});

const keyFileSchema = z.object({
  nodeId: nodeIdSchema,
  key: z.object({ kty: z.literal('OKP'), crv: z.literal('Ed25519'), x: z.string(), d: z.string() }),
});

// Node's decoder skips invalid characters, so a round trip is needed to check that `text` is canonical.
export function decodeBase64url(text: string): Buffer | null {
  const bytes = Buffer.from(text, 'base64url');
  return bytes.toString('base64url') === text ? bytes : null;
}

export const isPublicKey = (text: string): boolean => decodeBase64url(text)?.length === 32;

export function verifySignature(publicKey: string, text: string | Uint8Array, signature: string): boolean {
  const bytes = decodeBase64url(signature);
  if (bytes === null || !isPublicKey(publicKey)) return false;
  return verify(null, Buffer.from(text), publicKeyCache.memo(publicKey), bytes);
}

function syncToDisk(path: string): void {
  const descriptor = openSync(path, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

// The key file is written atomically and synced before first use, because its blocks cannot be attributed if it is
// lost.
function createKeyFile(file: string): void {
  const nodeDirectory = dirname(file);
  const key = generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' });
  const temporaryFile = `${file}.draft`;
  mkdirSync(nodeDirectory, { recursive: true, mode: 0o700 });
  writeFileSync(temporaryFile, JSON.stringify({ nodeId: uuidV7(), key }), { mode: 0o600 });
  syncToDisk(temporaryFile);
  renameSync(temporaryFile, file);
  for (const directory of [nodeDirectory, dirname(nodeDirectory), dirname(dirname(nodeDirectory))])
    syncToDisk(directory);
}

/** Loads the identity in `nodeDirectory`, and creates it on first use. */
export function openIdentity(nodeDirectory: string, name: string): Identity {
  const file = join(nodeDirectory, 'identity.json');
  if (!existsSync(file)) createKeyFile(file);
  const keyFileText = readFileSync(file, 'utf8');
  try {
    const { nodeId, key } = keyFileSchema.parse(JSON.parse(keyFileText));
    const privateKey = createPrivateKey({ format: 'jwk', key });
    return {
      nodeId,
      name,
      publicKey: key.x,
      sign: (text) => sign(null, Buffer.from(text), privateKey).toString('base64url'),
    };
  } catch {
    // The parser's error is neither quoted nor kept as the cause: it could contain the private key.
    throw new ServiceError(
      'unavailable',
      'damaged-identity',
      `The key file of node "${name}" is damaged: ${file}`,
      'Restore it from a backup. If you delete it, the node starts again under a new identity.',
    );
  }
}
