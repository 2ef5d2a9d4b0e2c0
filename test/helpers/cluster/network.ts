import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
const PROBE_SCRIPT = 'ip link add hub type bridge && command -v nsenter setpriv socat nft';

/** The reason to skip the suites that need network namespaces, or null if they are available. */
export const namespacesSkipReason =
  spawnSync('unshare', ['--net', 'sh', '-c', PROBE_SCRIPT], { env: { PATH } }).status === 0
    ? null
    : 'network namespaces need Linux, root, iproute2, nftables and socat';
if (namespacesSkipReason && process.env.CI === 'true') throw new Error(namespacesSkipReason);

/** Creates an anonymous network namespace, which exists until its holder process reads EOF from this process. */
async function createNamespace() {
  const holder = spawn('unshare', ['--net', 'sh', '-c', 'ip link set lo up; echo ready; exec cat'], { env: { PATH } });
  const exited = once(holder, 'exit');
  await once(holder.stdout, 'data');
  const nsenterPrefix = ['nsenter', `--net=/proc/${holder.pid}/ns/net`];
  return {
    pid: holder.pid,
    nsenterPrefix,
    /** A command prefix that runs a program in the namespace and kills it when this process exits. */
    wrapper: [...nsenterPrefix, 'setpriv', '--pdeathsig=KILL'],
    runShell: (script) =>
      promisify(execFile)(nsenterPrefix[0], [nsenterPrefix[1], 'sh', '-ec', script], { env: { PATH } }),
    remove() {
      holder.stdin.end();
      return exited;
    },
  };
}

/** Creates a hub namespace with a bridge, to which `addHost` attaches hosts. None is linked to the machine's network. */
export async function createNetwork() {
  const hub = { ...(await createNamespace()), address: '10.77.0.1' };
  await hub.runShell(`ip link add hub type bridge; ip address add ${hub.address}/24 dev hub; ip link set hub up
    ip link set hub address 02:00:00:00:00:01`);
  const hosts = [];
  let lastHostNumber = 1;

  async function addHost() {
    lastHostNumber += 1;
    const hostNumber = lastHostNumber;
    const host = await createNamespace();
    hosts.push(host);
    const linkName = `link${hostNumber}`;
    await hub.runShell(
      `ip link add ${linkName} type veth peer name eth0 netns ${host.pid}; ip link set ${linkName} master hub up`,
    );
    await host.runShell(`ip address add 10.77.0.${hostNumber}/24 dev eth0; ip link set eth0 up`);
    return {
      wrapper: host.wrapper,
      /** Drops all packets silently: no open connection receives a reset. */
      partition: () => hub.runShell(`ip link set ${linkName} nomaster`),
      blockPort: (port) =>
        host.runShell(`nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; }'
          nft add rule ip cut in tcp sport ${port} drop`),
      reconnect: () =>
        Promise.all([host.runShell('nft flush ruleset'), hub.runShell(`ip link set ${linkName} master hub`)]),
    };
  }

  return { hub, addHost, remove: () => Promise.all([...hosts, hub].map(({ remove }) => remove())) };
}
