// node scripts/build.mjs [directory]: builds the programs, the workflow bundle and the Station into dist/.
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buildCacheDirectory, projectRoot, readOptionalFile, runCachedStep, withLock } from './build-support.mjs';
import { generateClients } from './prisma-clients.mjs';

const PROGRAMS = { xmesh: 'src/cli/main.ts', 'xmesh-mcp': 'src/mcp/main.ts' };

// Bundled CommonJS packages call require() for Node's own modules.
const BANNER = `#!/usr/bin/env node
import { createRequire as createBundleRequire } from 'node:module';
const require = createBundleRequire(import.meta.url);`;

// Parsing these slows each start, and nothing uses them: zod's other languages, and the
// validator that the MCP SDK keeps for forms that a server asks a user to fill in.
const MODULE_STUBS = [
  { filter: /zod.v4.locales.index\.js$/, contents: "export { default as en } from './en.js';" },
  { filter: /sdk.dist.esm.validation.ajv-provider\.js$/, contents: 'export class AjvJsonSchemaValidator {}' },
];
const stubPlugin = {
  name: 'without-unused',
  setup(build) {
    for (const { filter, contents } of MODULE_STUBS) build.onLoad({ filter }, () => ({ contents }));
  },
};

async function bundleProgram(outdir, [name, entry]) {
  const { build } = await import('esbuild');
  await build({
    absWorkingDir: projectRoot,
    entryPoints: { [name]: entry },
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    banner: { js: BANNER },
    plugins: [stubPlugin],
    // Temporal's packages share state with its native worker, so there must be one copy of each.
    external: ['@temporalio/*', 'better-sqlite3', 'pg-native'],
    logLevel: 'warning',
  });
  chmodSync(join(outdir, `${name}.js`), 0o755);
}

// Apart, since chunks shared with the service would make xmesh-mcp load more files and more of each.
const bundlePrograms = (outdir) =>
  Promise.all(Object.entries(PROGRAMS).map((program) => bundleProgram(outdir, program)));

async function bundleWorkflows(outdir) {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const workflowsPath = join(projectRoot, 'workflows/index.ts');
  const { code } = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('ERROR') });
  writeFileSync(join(outdir, 'workflows.js'), code);
}

async function bundleStation(outdir) {
  // A test run sets this to "test", which would give React's development build.
  process.env.NODE_ENV = 'production';
  const { build } = await import('vite');
  await build({
    root: join(projectRoot, 'src/station'),
    logLevel: 'warn',
    build: {
      outDir: join(outdir, 'station'),
      emptyOutDir: true,
      // react-query's "use client" directives concern server rendering, which the Station does not use.
      rolldownOptions: { onwarn: (warning, warn) => warning.code === 'MODULE_LEVEL_DIRECTIVE' || warn(warning) },
    },
  });
}

const BUILD_STEPS = [
  { name: 'workflows', inputs: ['workflows'], make: bundleWorkflows },
  { name: 'programs', inputs: ['src', 'activities', 'api', 'workflows', 'package.json'], make: bundlePrograms },
  { name: 'station', inputs: ['src/station', 'src/contract', 'src/domain', 'src/common'], make: bundleStation },
];

/** Replaces only what an earlier build put in `target`. A file never appears half written. */
function publishBuild(target, digest) {
  const manifest = join(target, '.build.json');
  const previousManifest = JSON.parse(readOptionalFile(manifest) ?? '{"names":[]}');
  if (previousManifest.digest === digest && previousManifest.names.every((name) => existsSync(join(target, name))))
    return;

  mkdirSync(target, { recursive: true });
  const stagingDirectory = join(target, '.staged');
  rmSync(stagingDirectory, { recursive: true, force: true });
  for (const buildStep of BUILD_STEPS)
    cpSync(join(buildCacheDirectory, buildStep.name), stagingDirectory, { recursive: true });
  const isProgram = (name) => name.replace(/\.js$/, '') in PROGRAMS;
  const names = readdirSync(stagingDirectory).sort((a, b) => isProgram(a) - isProgram(b));
  rmSync(join(target, 'station'), { recursive: true, force: true });
  for (const name of names) renameSync(join(stagingDirectory, name), join(target, name));
  for (const name of [...previousManifest.names, '.staged'].filter((previousName) => !names.includes(previousName))) {
    rmSync(join(target, name), { recursive: true, force: true });
  }
  writeFileSync(manifest, JSON.stringify({ digest, names }));
}

try {
  await generateClients();
  await withLock('build', async () => {
    const digests = [];
    for (const { name, inputs, make } of BUILD_STEPS) {
      digests.push(
        await runCachedStep({
          name,
          make,
          inputs: [...inputs, 'scripts/build.mjs'],
          output: join(buildCacheDirectory, name),
        }),
      );
    }
    publishBuild(resolve(process.argv[2] ?? join(projectRoot, 'dist')), digests.join());
  });
} catch (error) {
  // esbuild has printed its own errors.
  console.error(`The build failed. ${error.errors && error.warnings ? '' : error.message}`);
  process.exitCode = 1;
}
