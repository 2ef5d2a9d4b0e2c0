// Prints how well the rooms place the model-labelled offers: npx tsx bench/placement.ts [--held-out]
import { readLabelledSet, scoreSets, tuningSets } from '../test/helpers/labelled-sets.ts';

// The held-out set is scored only on request, so that tuning never sees its figure.
const sets = process.argv.includes('--held-out') ? [readLabelledSet('rooms-held-out.json')] : tuningSets;
console.log(`${sets.flatMap(({ rooms }) => rooms).length} rooms`);
console.table({
  all: scoreSets(sets),
  'fit a room': scoreSets(sets, ({ room }) => room !== null),
  'fit none': scoreSets(sets, ({ room }) => room === null),
});
