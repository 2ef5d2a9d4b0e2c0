import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { projectRoot } from './build-support.mjs';
import { PROVIDERS } from './prisma-clients.mjs';
import { computeMissingSql, getMigrationPath, listMigrationNames } from './schema-diff.mjs';

const USAGE = `npm run migration -- <name>            write the next migration, for both databases
npm run migration -- <name> --rewrite  write an unreleased migration again, from the ones before it
npm run migration -- --check           fail if the migrations and prisma/models.prisma differ
A name has small letters, digits and underscores.`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    check: { type: 'boolean' },
    rewrite: { type: 'boolean' },
    directory: { type: 'string', default: join(projectRoot, 'prisma') },
  },
});
const prismaDirectory = values.directory;

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

const [names, ...otherNameLists] = PROVIDERS.map((provider) => listMigrationNames(prismaDirectory, provider));
if (otherNameLists.some((otherNames) => otherNames.join() !== names.join()))
  exitWithError('The two databases must have the same migrations.');

async function checkMigrations() {
  for (const provider of PROVIDERS) {
    const sql = await computeMissingSql(prismaDirectory, provider, names);
    if (sql)
      exitWithError(`The ${provider} migrations lack this. Write it with: npm run migration -- <name>\n\n${sql}`);
  }
  console.log(`The migrations match the models on ${PROVIDERS.join(' and ')}.`);
}

async function writeMigration(label) {
  const migrationIndex = values.rewrite ? names.findIndex((name) => name.slice(5) === label) : names.length;
  if (migrationIndex < 0) exitWithError(`No migration is named ${label}. There are: ${names.join(', ')}`);
  const name =
    names[migrationIndex] ?? `${String(Number(names.at(-1)?.slice(0, 4) ?? 0) + 1).padStart(4, '0')}_${label}`;
  const scripts = await Promise.all(
    PROVIDERS.map((provider) => computeMissingSql(prismaDirectory, provider, names.slice(0, migrationIndex))),
  );
  if (values.rewrite && !scripts.some(Boolean))
    exitWithError(`${name} has no change of the models to hold, so it is kept.`);
  for (const [index, provider] of PROVIDERS.entries()) {
    const file = getMigrationPath(prismaDirectory, provider, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, scripts[index] || '-- The models have not changed: this migration is written by hand.\n');
    console.log(file);
    if (scripts[index].includes('RedefineTables')) console.log('  It rebuilds a table: add its triggers again.');
  }
}

const label = positionals[0]?.replace(/^\d{4}_/, '');
if (values.check) await checkMigrations();
else if (positionals.length === 1 && /^[a-z0-9_]+$/.test(label)) await writeMigration(label);
else exitWithError(USAGE);
