import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { engines } from '../../../package.json';
import { getErrorMessage, ServiceError } from '../../common/errors.ts';
import { createRedactor, listEnvironmentSecrets } from '../../common/redaction.ts';
import { isVersionAtLeast } from '../../common/text/version.ts';
import { isWorkerRoot, locateRoot } from '../../config/root-paths.ts';
import { ApiError } from '../../contract/client.ts';
import { discoverService } from '../../contract/connection.ts';
import { type FormatOptions, printResult } from '../command-helpers.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import { type CommandSuggestion, formatHangingIndent, printLines, printSuggestions } from '../output/terminal.ts';
import { type LocalHost, openLocalHost } from './local-host.ts';

const PROBE_TIMEOUT_MS = 30_000;
const WORKER_SETTINGS = ['XMESH_DATABASE_URL', 'TEMPORAL_ADDRESS'];

/** State `fail` prevents missions from running. State `warn` does not, or is resolved by the next start. */
type DoctorFinding = { name: string; state: 'ok' | 'warn' | 'fail'; detail: string; remedy: string | null };

const createOkFinding = (name: string, detail: string): DoctorFinding => ({ name, state: 'ok', detail, remedy: null });

function getErrorHint(error: unknown): string | undefined {
  if (error instanceof ApiError) return error.error.hint;
  return error instanceof ServiceError ? error.hint : undefined;
}

function createFailedFinding(name: string, error: unknown): DoctorFinding {
  return { name, state: 'fail', detail: getErrorMessage(error), remedy: getErrorHint(error) ?? null };
}

const readProgramVersion = async (program: string): Promise<string> =>
  (await promisify(execFile)(program, ['--version'], { timeout: PROBE_TIMEOUT_MS })).stdout.trim();

async function checkGit(): Promise<DoctorFinding> {
  const { checkGitVersion } = await import('../../git/git-version.ts');
  const { version, remedy } = await checkGitVersion();
  return { name: 'git', state: remedy ? 'warn' : 'ok', detail: version, remedy };
}

function checkNode(): DoctorFinding {
  const minVersion = engines.node.replace('>=', '');
  const version = process.versions.node;
  if (isVersionAtLeast(version, minVersion)) return createOkFinding('node', version);
  return { name: 'node', state: 'fail', detail: version, remedy: `Install Node ${minVersion} or newer.` };
}

async function checkTemporal({ env }: LocalHost): Promise<DoctorFinding> {
  const name = 'temporal';
  if (env.TEMPORAL_ADDRESS?.trim()) {
    const { openTemporal } = await import('../../temporal/connection.ts');
    const log = { info() {}, warn() {}, error() {} };
    const cluster = await openTemporal({
      env,
      dataDirectory: locateRoot(env).files.temporal,
      tag: 'doctor',
      log,
      onRestart() {},
    });
    await cluster.stop();
    return createOkFinding(name, `the cluster at ${env.TEMPORAL_ADDRESS}, namespace ${cluster.namespace}`);
  }
  const { findTool } = await import('../../config/tools.ts');
  const program = findTool(name, env);
  if (!program) {
    const remedy = 'xmesh installs it at its first start. With no network, put the `temporal` CLI on PATH.';
    return { name, state: 'warn', detail: 'not installed yet', remedy };
  }
  try {
    return createOkFinding(name, `${await readProgramVersion(program)}, at ${program}`);
  } catch (error) {
    return {
      ...createFailedFinding(name, error),
      remedy: `Replace ${program}, or remove it so that xmesh installs its own.`,
    };
  }
}

async function checkSandbox({ env, sandbox: { state, remedy, hasNamespaces } }: LocalHost): Promise<DoctorFinding> {
  const name = 'sandbox';
  if (state !== 'on') return { name, state: state === 'off' ? 'warn' : 'fail', detail: state, remedy };
  const { findTool } = await import('../../config/tools.ts');
  if (!hasNamespaces || findTool('socat', env)) return createOkFinding(name, state);
  const detail = 'on, but its proxy also needs socat';
  return { name, state: 'warn', detail, remedy: 'Install socat (apt install socat, or dnf install socat).' };
}

async function checkAgents({ env }: LocalHost): Promise<DoctorFinding[]> {
  const { inspectAgents } = await import('../../minds/inspect-agents.ts');
  const installedAgents = await inspectAgents(env);
  return installedAgents.map(({ kind, path, version, remedy }) => ({
    name: kind,
    state: remedy ? 'warn' : 'ok',
    detail: path ? `${version ?? 'an unknown version'}${remedy ? '' : ', logged in'}, at ${path}` : 'not installed',
    remedy,
  }));
}

async function checkMinds({ settings, env, sandbox }: LocalHost): Promise<DoctorFinding> {
  const { resolveMinds } = await import('../../minds/resolve-minds.ts');
  const redact = createRedactor(listEnvironmentSecrets(env));
  const { doer, critic, notes } = await resolveMinds({ settings: settings.minds, env, sandbox, redact });
  const finding = createOkFinding('minds', notes.slice(0, 2).join('\n'));
  if (doer && (critic || !settings.minds.isCriticEnabled)) return finding;
  const remedy = `Fix an agent above, or set XMESH_MISSION_COMMAND${doer ? '_B' : ''} to any other agent's command.`;
  // A worker with only a critic is usable.
  return { ...finding, state: doer || (critic && isWorkerRoot(env)) ? 'warn' : 'fail', remedy };
}

const listUnsetWorkerSettings = (): string[] => WORKER_SETTINGS.filter((name) => !process.env[name]?.trim());

function checkWorkerSettings(): DoctorFinding {
  const finding = createOkFinding('worker', `${locateRoot(process.env).state} is a worker's root`);
  const unsetNames = listUnsetWorkerSettings();
  if (unsetNames.length === 0) return finding;
  return {
    ...finding,
    state: 'warn',
    remedy: `Set ${unsetNames.join(' and ')} in this shell to the coordinator's values.`,
  };
}

async function checkService(): Promise<DoctorFinding[]> {
  try {
    const { url, passcode, createCaller } = await discoverService(process.env, 'passcode');
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const [{ team, version, pauses }] = await Promise.all([
      createCaller(passcode).call('desk', { signal }),
      createCaller('').call('health', { signal }),
    ]);
    const pauseFindings = pauses.map(
      ({ vendor, host, reason }): DoctorFinding => ({
        name: 'paused',
        state: 'warn',
        detail: `${vendor} on ${host}`,
        remedy: reason,
      }),
    );
    return [createOkFinding('service', `xmesh ${version}, team ${team}, at ${url}`), ...pauseFindings];
  } catch (error) {
    const isStopped = error instanceof ApiError && error.error.code === 'unreachable';
    return [{ ...createFailedFinding('service', error), state: isStopped ? 'warn' : 'fail' }];
  }
}

async function checkHost(): Promise<DoctorFinding[]> {
  const host = await openLocalHost(process.env);
  const findings = await Promise.all([
    checkTemporal(host).catch((error: unknown) => createFailedFinding('temporal', error)),
    checkSandbox(host),
    checkAgents(host),
    checkMinds(host).catch((error: unknown) => createFailedFinding('minds', error)),
  ]);
  return findings.flat();
}

function listSetupSuggestions(findings: DoctorFinding[]): CommandSuggestion[] {
  const workerSuggestion: CommandSuggestion = ['xmesh worker', "add this host's slots to a coordinator"];
  if (isWorkerRoot(process.env)) return [workerSuggestion];
  if (findings.some(({ name, state }) => name === 'service' && state === 'ok'))
    return [['xmesh mcp-config', 'connect your agents']];
  const canJoinAsWorker = listUnsetWorkerSettings().length === 0 && !existsSync(locateRoot(process.env).files.team);
  return [['xmesh', 'start the service'], ...(canJoinAsWorker ? [workerSuggestion] : [])];
}

export async function runDoctor(format: FormatOptions): Promise<void> {
  const isWorker = isWorkerRoot(process.env);
  const pendingFindings: (DoctorFinding | Promise<DoctorFinding | DoctorFinding[]>)[] = [
    checkNode(),
    checkGit(),
    checkHost().catch((error: unknown) => createFailedFinding('settings', error)),
  ];
  if (isWorker) pendingFindings.push(checkWorkerSettings());
  if (!isWorker || process.env.XMESH_URL?.trim()) pendingFindings.push(checkService());
  const findings = (await Promise.all(pendingFindings)).flat();
  const isHealthy = findings.every(({ state }) => state !== 'fail');
  await printResult(format, { ok: isHealthy, findings }, () => {
    for (const { name, state, detail, remedy } of findings) {
      const label = state === 'fail' ? 'FAIL' : state;
      printLines(formatHangingIndent(`${label.padEnd(6)}${name.padEnd(10)}`, remedy ? `${detail}\n${remedy}` : detail));
    }
    if (isHealthy) printSuggestions(...listSetupSuggestions(findings));
    else printSuggestions(['xmesh doctor', 'check again, once it is fixed']);
  });
  if (!isHealthy) process.exitCode = EXIT_CODES.finding;
}
