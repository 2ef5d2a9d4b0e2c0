import { Agent, Pool, ProxyAgent } from 'undici';
import { findProxyUrl } from '../../common/proxy-variables.ts';

// Node's built-in `fetch` embeds another version of undici, whose dispatcher interface can differ.
export { fetch } from 'undici';

/** Creates a dispatcher that selects a proxy for each origin, a redirect's included, from the variables in `env`. */
export const createProxyDispatcher = (env: NodeJS.ProcessEnv): Agent =>
  new Agent({
    factory(origin, options) {
      const proxyUrl = findProxyUrl(env, new URL(origin));
      // Proxies commonly allow CONNECT only to port 443, so http:// requests are forwarded without a tunnel.
      return proxyUrl ? new ProxyAgent({ uri: proxyUrl.href, proxyTunnel: false }) : new Pool(origin, options);
    },
  });
