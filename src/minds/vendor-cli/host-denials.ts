import { toHostCapability } from '../../domain/mission/capability.ts';
import type { EgressProxyOptions } from '../../sandbox/egress-proxy.ts';
import type { LaunchPlan } from '../runner/run-agent.ts';
import type { StreamListener } from '../runner/stream-parser.ts';

const MAX_REPORTED_HOSTS = 20;

/** Adds the egress proxy's denials to one run's evidence and result. */
export function createHostDenialTracker() {
  const commandHosts = new Set<string>();
  const cliHosts = new Set<string>();
  let listener: StreamListener | undefined;
  // A CLI reports a step when it ends, which is after the denials that it caused.
  let runningStepDenial: string | null = null;
  let lastStepDenial: string | null = null;

  const onDeniedHost: EgressProxyOptions['onDeniedHost'] = (host, { hasProviderCredential, isListed }) => {
    if (!hasProviderCredential && !isListed) runningStepDenial ??= toHostCapability(host);
    const hosts = hasProviderCredential ? cliHosts : commandHosts;
    if (hosts.has(host) || hosts.size >= MAX_REPORTED_HOSTS) return;
    hosts.add(host);
    if (!hasProviderCredential) listener?.onStep(`[the sandbox denied a connection to ${host}]`);
  };

  const wrapParser =
    (createParser: LaunchPlan['createParser']): LaunchPlan['createParser'] =>
    (runListener) => {
      listener = runListener;
      const parser = createParser({
        ...runListener,
        onStep(text) {
          [lastStepDenial, runningStepDenial] = [runningStepDenial, null];
          runListener.onStep(text);
        },
      });
      return {
        parseLine: parser.parseLine,
        finish(exit) {
          const run = parser.finish(exit);
          if (run.ending.kind === 'failed' && cliHosts.size > 0)
            run.ending.reason += ` (the sandbox denied the CLI a connection to ${[...cliHosts].join(', ')})`;
          const isOtherDenial = run.lastDenial !== null && !run.lastDenial.startsWith('network');
          return isOtherDenial ? run : { ...run, lastDenial: runningStepDenial ?? lastStepDenial ?? run.lastDenial };
        },
      };
    };

  return { onDeniedHost, wrapParser };
}
