import { routes } from '../src/contract/routes.ts';
import { connectMcp } from '../test/helpers/mcp-client.ts';
import { chromiumSkipReason, startBrowser } from '../test/helpers/service/browser.ts';
import { computePercentile, measureMs, type ResultRow, withMaximumRatio } from './measure.ts';

const ROUNDS = { REST: 100, MCP: 60, CLI: 20, Station: 20 };
const FILTERS = ['status=withdrawn', 'status=root-cause', 'by=operator', 'by=nobody', 'q=billing', 'q=zeppelin'];

/** Every read of one service, by interface and name. Each round reads a different mission. */
async function createReadOperations({ xmesh, callApi }, browser) {
  const { breaks } = await callApi('GET', '/api/eod/breaks');
  const pickMissionKey = (round: number) => breaks[round % breaks.length].key;
  const [page] = (await callApi('GET', '/api/eod')).pages;
  const paths = Object.values(routes).flatMap(({ method, path }) => (method === 'GET' ? [path] : []));
  const createRestRead = (path) => (round) =>
    callApi('GET', path.replace(':key', pickMissionKey(round)).replace(':id', page.id));
  const mcp = await connectMcp(xmesh.env);
  const createCliRead =
    (...args) =>
    async (round) => {
      const { code, stderr } = await xmesh.runCli(args.map((arg) => arg.replace(':key', pickMissionKey(round))));
      if (code > 1) throw new Error(stderr);
    };
  const tab = browser && (await browser.openPage((await callApi('POST', '/api/session/link', {})).url));
  const waitForFirstScreen = () =>
    tab.page.getByRole('article', { name: 'Selected mission' }).getByRole('button', { name: 'Replay' }).waitFor();
  if (tab) await waitForFirstScreen();

  const rest = [...paths, ...FILTERS.map((filter) => `/api/commissions?${filter}`), '/api/dispatches?task=:key'];
  const reads = {
    REST: {
      ...Object.fromEntries(rest.map((path) => [path, createRestRead(path)])),
      '/metrics': () =>
        fetch(`${xmesh.url}/metrics`, { headers: { 'x-mesh-token': xmesh.passcode } }).then((answer) => answer.text()),
    },
    MCP: {
      mesh_status: () => mcp.call('mesh_status'),
      'mesh_status of one': (round) => mcp.call('mesh_status', { key: pickMissionKey(round) }),
      mesh_breaks: () => mcp.call('mesh_breaks'),
      mesh_rca: (round) => mcp.call('mesh_rca', { key: pickMissionKey(round) }),
    },
    CLI: {
      status: createCliRead('status'),
      breaks: createCliRead('breaks'),
      harness: createCliRead('harness'),
      rca: createCliRead('rca', ':key'),
      logs: createCliRead('logs', ':key'),
    },
    Station: tab ? { 'the first screen': () => tab.page.reload().then(waitForFirstScreen) } : {},
  };
  return { reads, close: mcp.close };
}

/** Interleaves the two roots, so that both are exposed to the same noise. Reports each interface's slowest read. */
export async function compareReads(small, large): Promise<ResultRow[]> {
  const browser = chromiumSkipReason ? null : await startBrowser();
  const sides = [await createReadOperations(small, browser), await createReadOperations(large, browser)];
  const rows = [];
  for (const [interfaceName, rounds] of Object.entries(ROUNDS)) {
    const compared = [];
    for (const name of Object.keys(sides[0].reads[interfaceName])) {
      const times = [[], []];
      for (let round = -rounds / 5; round < rounds; round += 1) {
        for (const [side, { reads }] of sides.entries()) {
          const elapsedMs = await measureMs(() => reads[interfaceName][name](Math.abs(round)));
          if (round >= 0) times[side].push(elapsedMs);
        }
      }
      const [baseline, ours] = times.map((side) => computePercentile(0.95, side));
      compared.push(
        withMaximumRatio(2, {
          measure: `${interfaceName} read at 100,000 against 1,000, p95: \`${name}\``,
          ours,
          baseline,
          unit: 'ms',
        }),
      );
    }
    compared.sort((a, b) => b.ours / b.baseline - a.ours / a.baseline);
    const slowestWithinTarget = compared.find(({ met }) => met);
    rows.push(...compared.filter(({ met }) => !met));
    if (slowestWithinTarget)
      rows.push({
        ...slowestWithinTarget,
        measure: `${slowestWithinTarget.measure}, the worst of ${compared.filter(({ met }) => met).length} that meet it`,
      });
  }
  await Promise.all([...sides.map(({ close }) => close()), browser?.close()]);
  return rows;
}
