import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { promisify } from 'node:util';

const verifyAsync = promisify(verify);

export type SignatureVerifier = (publicKey: string, text: string | Uint8Array, signature: string) => Promise<boolean>;

/** Verifies Ed25519 signatures on the thread pool, which spreads most of an audit's CPU time over all cores. */
export function createSignatureVerifier(): SignatureVerifier {
  const keys = new Map<string, KeyObject>();
  return async (publicKey, text, signature) => {
    const signatureBytes = Buffer.from(signature, 'base64url');
    try {
      const key =
        keys.get(publicKey) ?? createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: publicKey } });
      keys.set(publicKey, key);
      return (
        signatureBytes.toString('base64url') === signature &&
        (await verifyAsync(null, Buffer.from(text), key, signatureBytes))
      );
    } catch {
      // `publicKey` is malformed, so no signature is valid for it.
      return false;
    }
  };
}
