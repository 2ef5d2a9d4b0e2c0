import { basename } from 'node:path';
import { ServiceError } from '../../common/errors.ts';
import { sha256 } from '../../domain/events/hash-chain.ts';
import type { Mission } from '../../domain/mission/mission.ts';
import type { HostContext } from '../context.ts';
import { getOutputPath, readOutputFile } from './output-files.ts';

function getRunCheckOrThrow({ key, booking, offer }: Mission, checkNumber: number) {
  if (offer.checks[checkNumber - 1]?.kind !== 'run') {
    const numbers = offer.checks.flatMap(({ kind }, index) => (kind === 'run' ? index + 1 : []));
    const hint = numbers.length > 0 ? `Its run checks are: ${numbers.join(', ')}.` : 'It has no run check.';
    throw new ServiceError('missing', 'no-such-check', `${key} has no run check with number ${checkNumber}.`, hint);
  }
  const check = booking?.checks[checkNumber - 1];
  if (check?.kind === 'run' && check.passed !== null) return check;
  const hint = booking ? undefined : `To follow its output: xmesh logs -f ${key}`;
  throw new ServiceError('conflict', 'not-graded', `Check ${checkNumber} of ${key} has not been graded.`, hint);
}

/** Returns the whole output of a `run` check, verified against the hash in its booking. `checkNumber` starts at 1. */
export async function readCheckOutput(host: HostContext, mission: Mission, checkNumber: number) {
  const { command, output = '', outputLog } = getRunCheckOrThrow(mission, checkNumber);
  if (!outputLog) return { command, text: output, outputLog: null };
  const content = await readOutputFile(host.outputDirectory, outputLog.hash);
  if (content && sha256(content) === outputLog.hash) return { command, text: content.toString(), outputLog };

  const subject = `The output of check ${checkNumber} of ${mission.key}`;
  const hint = `The blotter has an excerpt: xmesh status ${mission.key} --json`;
  const path = getOutputPath(host.outputDirectory, outputLog.hash);
  if (content)
    throw new ServiceError('conflict', 'output-damaged', `${subject} does not match its hash: ${path}`, hint);
  const hostId = mission.accept?.host ?? host.identity.nodeId;
  if (hostId === host.identity.nodeId)
    throw new ServiceError('missing', 'output-gone', `${subject} is no longer at ${path}.`, hint);
  const hostName = host.blotter.activeState.registry.hosts.get(hostId)?.name ?? hostId;
  const location = `${getOutputPath(basename(host.outputDirectory), outputLog.hash)} in its state tree`;
  throw new ServiceError(
    'missing',
    'output-on-another-host',
    `${subject} is on the host ${hostName}: ${location}.`,
    hint,
  );
}
