// Loaded into a released xmesh with --import while it writes a fixture. Sets its clock and its host name.
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';

const offsetMs = Number(process.env.FIXTURE_CLOCK_OFFSET_MS);
const SystemDate = Date;
const getShiftedTime = () => SystemDate.now() + offsetMs;

globalThis.Date = new Proxy(SystemDate, {
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [getShiftedTime()], newTarget),
  get: (target, name) => (name === 'now' ? getShiftedTime : target[name]),
});
os.hostname = () => 'fixture-host';
syncBuiltinESMExports();
