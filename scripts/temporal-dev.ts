// The service's embedded Temporal server, alone. Takes the data directory as its one optional argument.
import { createHash } from 'node:crypto';
import { join, resolve } from 'node:path';
import { packageFiles } from '../src/config/package-files.ts';
import { createLogger } from '../src/service/logger.ts';
import { startEmbeddedTemporal } from '../src/temporal/server/embedded-server.ts';

const stopped = new Promise((stop) => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, stop);
});
const dataDirectory = resolve(process.argv[2] ?? join(packageFiles.root, '.cache', 'temporal-dev'));
const server = await startEmbeddedTemporal({
  env: process.env,
  dataDirectory,
  tag: `temporal-dev-${createHash('sha256').update(dataDirectory).digest('hex').slice(0, 12)}`,
  log: createLogger((text) => text),
  onRestart() {},
});
console.log(`TEMPORAL_ADDRESS=${server.address}\nTemporal UI: ${server.uiUrl}\nData: ${dataDirectory}`);
await stopped;
await server.stop();
