import { parseExactHost } from '../domain/mission/host-pattern.ts';

const LOOPBACK_HOSTNAMES = ['localhost', '127.0.0.1'];
const MIN_UNPRIVILEGED_PORT = 1024;

/**
 * Clients bypass a proxy for the loopback interface, which is private in a sandbox. Returns a shell script that forwards
 * each loopback port in `allowedHosts` through the proxy. `socat` and `proxyPort` are shell words.
 */
export function buildPortForwardingScript(allowedHosts: readonly string[], socat: string, proxyPort: string): string {
  const hostnamesByPort = new Map<number, string>();
  for (const pattern of allowedHosts.map(parseExactHost)) {
    if (pattern?.port && pattern.port >= MIN_UNPRIVILEGED_PORT && LOOPBACK_HOSTNAMES.includes(pattern.hostname))
      hostnamesByPort.set(pattern.port, pattern.hostname);
  }
  const scripts = [...hostnamesByPort].map(([port, hostname]) => {
    const addresses = `TCP-LISTEN:${port},bind=127.0.0.1,fork,backlog=1024 PROXY:127.0.0.1:${hostname}:${port},proxyport=${proxyPort}`;
    const listeningEntry = `:${port.toString(16).toUpperCase().padStart(4, '0')} 00000000:0000 0A`;
    const waitForListener = `until grep -q '${listeningEntry}' /proc/net/tcp; [ $? != 1 ]; do kill -0 $! || break; done`;
    // The subshell keeps socat out of the jobs that a command's `wait` waits for.
    return `(${socat} -t 60 ${addresses} & ${waitForListener}) </dev/null >/dev/null 2>&1\n`;
  });
  return scripts.join('');
}
