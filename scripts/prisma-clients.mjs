// One models file, with a header for each provider, gives two clients of the same shape.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildCacheDirectory, projectRoot, runCachedStep, withLock } from './build-support.mjs';

export const PROVIDERS = ['sqlite', 'postgresql'];

export const buildSchema = (provider, models = readFileSync(join(projectRoot, 'prisma', 'models.prisma'), 'utf8')) =>
  `${models}\ndatasource db {\n  provider = "${provider}"\n}\n`;

async function generateClient(provider, output) {
  const schema = join(buildCacheDirectory, `${provider}.prisma`);
  const generator = `generator client {
  provider            = "prisma-client"
  output              = ${JSON.stringify(join(output, provider))}
  compilerBuild       = "small"
  moduleFormat        = "esm"
  importFileExtension = "ts"
}`;
  writeFileSync(schema, buildSchema(provider) + generator);
  // Prisma would download a schema engine that generating does not use. Any executable stands in for it.
  const env = { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
  const prisma = join(projectRoot, 'node_modules', '.bin', 'prisma');
  await promisify(execFile)(process.execPath, [prisma, 'generate', '--no-hints', '--schema', schema], {
    cwd: projectRoot,
    env,
  });
}

export const generateClients = () =>
  withLock('prisma', () =>
    runCachedStep({
      name: 'prisma',
      inputs: ['prisma/models.prisma', 'scripts/prisma-clients.mjs'],
      output: join(projectRoot, 'src', 'blotter', 'generated'),
      make: (output) => Promise.all(PROVIDERS.map((provider) => generateClient(provider, output))),
    }),
  );
