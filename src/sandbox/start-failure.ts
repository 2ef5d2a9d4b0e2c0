import { readFileSync } from 'node:fs';
import { tryFileOperation } from '../filesystem/file-operations.ts';
import { tryRealPath } from '../filesystem/real-paths.ts';
import { type Launch, superviseProcess } from '../process/supervise.ts';

const PROBE_TIMEOUT_MS = 20_000;

/** Runs `launch`, and returns the reason for its failure, or null if it exits 0. */
export async function findStartFailure(launch: Launch): Promise<string | null> {
  let firstOutputLine = '';
  const exit = await superviseProcess(launch, {
    tag: 'sandbox-probe',
    signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    maxLineBytes: 400,
    onLine: (line) => {
      firstOutputLine ||= line;
    },
  });
  if (exit.code === 0) return null;
  return exit.spawnError ?? (firstOutputLine || `it exited with ${exit.code ?? exit.signal} and no output`);
}

const readKernelSetting = (name: string): string | undefined =>
  tryFileOperation(() => readFileSync(`/proc/sys/${name.replaceAll('.', '/')}`, 'utf8').trim()) ?? undefined;

/** The commands that let the bubblewrap at `program` create user namespaces, given the kernel's settings. */
export function describeNamespaceRemedy(program: string, readSetting = readKernelSetting): string {
  if (readSetting('kernel.apparmor_restrict_unprivileged_userns') === '1') {
    const profile = `abi <abi/4.0>, profile xmesh-bwrap "${tryRealPath(program) ?? program}" flags=(unconfined) { userns, }`;
    return `AppArmor restricts user namespaces. Allow them for this program: echo '${profile}' | sudo tee /etc/apparmor.d/xmesh-bwrap && sudo apparmor_parser -r /etc/apparmor.d/xmesh-bwrap`;
  }
  const disabledSetting = Object.entries({
    'kernel.unprivileged_userns_clone': 1,
    'user.max_user_namespaces': 15_000,
  }).find(([name]) => readSetting(name) === '0');
  if (disabledSetting) {
    return `User namespaces are disabled. Enable them: echo ${disabledSetting.join('=')} | sudo tee /etc/sysctl.d/60-xmesh.conf && sudo sysctl --system`;
  }
  return 'In a container, allow user namespaces: docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined';
}
