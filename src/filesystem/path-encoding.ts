import { isUtf8 } from 'node:buffer';

// A file name is a sequence of bytes that need not be UTF-8. In memory, each byte that is not part of a valid sequence
// is a lone surrogate from U+DC80 to U+DCFF (Python's "surrogateescape"), so decoding and encoding lose nothing.

const ESCAPE_OFFSET = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/gu;
const MULTIBYTE_CANDIDATE = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

export function decodeBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString('latin1').replace(MULTIBYTE_CANDIDATE, (candidate) => {
    const sequence = Buffer.from(candidate, 'latin1');
    return isUtf8(sequence)
      ? sequence.toString()
      : String.fromCharCode(...[...sequence].map((byte) => ESCAPE_OFFSET + byte));
  });
}

const getEscapedByte = (character: string): number => character.charCodeAt(0) - ESCAPE_OFFSET;

/** The inverse of `decodeBytes`, in a form that `node:fs` and streams accept. */
export function encodeBytes(text: string): string | Buffer {
  if (text.isWellFormed()) return text;
  const parts = text.split(ESCAPED_BYTE);
  return Buffer.concat(parts.map((part, index) => (index % 2 ? Buffer.of(getEscapedByte(part)) : Buffer.from(part))));
}

/** Writes each byte that is not UTF-8 as `\xNN`, for the blotter and for messages. */
export const formatBytes = (text: string): string =>
  text.replace(ESCAPED_BYTE, (character) => `\\x${getEscapedByte(character).toString(16)}`);
