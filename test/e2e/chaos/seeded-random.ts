import { createHash } from 'node:crypto';

/** Creates a generator that depends only on `seedParts`, so that one scenario's draws do not affect another's. */
export function createSeededRandom(...seedParts) {
  let drawCount = 0;
  function drawFraction() {
    const digest = createHash('sha256')
      .update(JSON.stringify([seedParts, drawCount]))
      .digest();
    drawCount += 1;
    return digest.readUInt32BE() / 2 ** 32;
  }
  return {
    drawBoolean: (probability) => drawFraction() < probability,
    drawInteger: (minimum, maximum) => minimum + Math.floor(drawFraction() * (maximum - minimum + 1)),
    /** Returns a key of `table`, with a probability proportional to its entry's `weight`. */
    pickWeighted(table) {
      const names = Object.entries(table).flatMap(([name, { weight }]) => Array(weight).fill(name));
      return names[Math.floor(drawFraction() * names.length)];
    },
  };
}
