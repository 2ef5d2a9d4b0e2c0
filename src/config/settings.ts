import { existsSync, realpathSync, statSync } from 'node:fs';
import { z } from 'zod';
import { ServiceError } from '../common/errors.ts';
import { getUrlParameter, SSL_MODE_ATTEMPTS } from './postgres-url.ts';
import { resolveUserPath } from './root-paths.ts';

// Node fires a timer with a longer delay immediately.
const MAX_TIMER_MS = 2 ** 31 - 1;
const DAY_MS = 86_400_000;
const YEAR_MS = 366 * DAY_MS;
const MEBIBYTE = 1024 ** 2;

const createIntegerSchema = (min: number, max: number, unit = '') =>
  z
    .string()
    .regex(/^\d+$/)
    .transform(Number)
    .pipe(z.number().min(min).max(max))
    .describe(`a whole number${unit} from ${min} to ${max}`);

const createDurationSchema = (max = MAX_TIMER_MS) => createIntegerSchema(1, max, ' of milliseconds');

const sizeSchema = createIntegerSchema(0, 1e9)
  .transform((mebibytes) => mebibytes * MEBIBYTE)
  .describe('a whole number of MiB from 0 to 1000000000, such as 2048');

const usdSchema = z
  .string()
  .regex(/^\$?\d*\.?\d+$/)
  .transform((text) => Number(text.replace('$', '')))
  .pipe(z.number().max(1e9));
const budgetSchema = usdSchema.describe('an amount in US dollars from 0 to 1000000000, such as 5 or 0.25');
const costCapSchema = usdSchema.refine((usd) => usd > 0).describe('an amount in US dollars above 0, such as 25');

const booleanSchema = z.stringbool().describe('on or off (also 1 or 0, true or false, yes or no)');

// `resolveMinds` checks the name against the registry of back ends.
const mindKindSchema = z.string().toLowerCase();

const hostSchema = z
  .string()
  .transform((text) => text.replace(/^\[(.*)\]$/, '$1'))
  .pipe(z.union([z.ipv6(), z.hostname()]))
  .describe('a host name or an IP address with no port, such as 127.0.0.1');

const timeOfDaySchema = z
  .string()
  .regex(/^([01]?\d|2[0-3]):[0-5]\d$/)
  .transform((text) => ({ hour: Number(text.slice(0, -3)), minute: Number(text.slice(-2)) }))
  .describe('a time on the 24-hour clock, such as 18:00');

function normalizeTimeZone(timeZone?: string): string | undefined {
  try {
    return new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  } catch {
    // Intl throws a RangeError for an unknown zone. The caller reports it.
    return undefined;
  }
}

// Newer Node versions accept an offset such as +01:00 as a zone, but Temporal's schedules do not.
const timeZoneSchema = z
  .string()
  .transform((name) => normalizeTimeZone(name))
  .pipe(z.string().regex(/^(?!Etc\/Unknown)[A-Z]/))
  .describe('an IANA time zone, such as Europe/London or UTC');

const webhookUrlSchema = z.url({ protocol: /^https?$/ }).describe('an http:// or https:// URL');

const postgresUrlSchema = z
  .string()
  .regex(/^postgres(ql)?:\/\/\S+$/i)
  .refine((url) => Object.hasOwn(SSL_MODE_ATTEMPTS, getUrlParameter(url, 'sslmode') ?? 'disable'), {
    params: { expected: `a URL whose sslmode is one of ${Object.keys(SSL_MODE_ATTEMPTS).join(', ')}` },
  })
  .refine((url) => /^(?!pg_)[\w-]{1,63}$/.test(getUrlParameter(url, 'schema') ?? 'public'), {
    params: { expected: 'a URL whose schema has at most 63 letters, digits, "_" or "-", and does not start with pg_' },
  })
  .describe('a URL such as postgresql://user:password@host/database; leave it unset for SQLite');

const createDirectorySchema = (env: NodeJS.ProcessEnv) =>
  z
    .string()
    .transform((text) => {
      try {
        const path = realpathSync(resolveUserPath(text, env));
        return statSync(path).isDirectory() ? path : undefined;
      } catch {
        // `readVariable` reports a missing or inaccessible path.
        return undefined;
      }
    })
    .pipe(z.string())
    .describe('the path of a directory that exists');

const createPathListSchema = (env: NodeJS.ProcessEnv) =>
  z
    .string()
    .transform((text) => text.split(':').flatMap((entry) => entry.trim() || []))
    .refine((entries) => entries.every((entry) => /^(\/|~(\/|$))/.test(entry)))
    .transform((entries) => entries.map((entry) => resolveUserPath(entry, env)))
    .refine((paths) => paths.every((path) => path !== '/' && existsSync(path)))
    .describe('absolute paths that exist, other than /, separated by ":", such as ~/.aider:/srv/cache');

/** The `XMESH_MISSION_MIND`, `XMESH_MISSION_MODEL` and `XMESH_MISSION_COMMAND` values of one role. */
interface MindVariables {
  kind: string | undefined;
  model: string | undefined;
  command: string | undefined;
}

/** The validated `XMESH_*` environment variables, with defaults applied. */
export interface Settings {
  /** Null selects the default locations in the home directory. */
  teamRoot: string | null;
  host: string;
  /** 0 selects a free port. */
  port: number;
  /** The real path of the default workspace. */
  workspace: string | null;
  minds: { doer: MindVariables; critic: MindVariables; isCriticEnabled: boolean };
  /** The time that a reviewer has to return a verdict. */
  settleMs: number;
  /** The maximum number of agents that run at once on this host. */
  slots: number;
  /** The limit on a doer's running time, summed over its attempts. */
  deadlineMs: number;
  /** A doer that produces no output for this long is stopped. */
  stallMs: number;
  /** The timeout of a `run` check. */
  runTimeoutMs: number;
  sandbox: boolean;
  /** The paths outside its working copy that a `command` mind may read and write. */
  mindPaths: string[];
  /** The webhook that receives notifications. */
  notifyUrl: string | null;
  endOfDay: { hour: number; minute: number; timeZone: string };
  /** The loop budget of each channel and pair within `budgetWindowMs`. */
  budgetUsd: number;
  budgetWindowMs: number;
  /** The cost cap of one mission. */
  missionMaxUsd: number;
  /** A PostgreSQL URL. Null selects SQLite. */
  databaseUrl: string | null;
  /** The duration of a host's lease. */
  leaseMs: number;
  /** No mission starts on a host with less free disk space. Null selects a floor by the file system's size. */
  minFreeBytes: number | null;
  /** The age at which clean-up removes stored data, and the size to which it reduces the caches. */
  retention: { maxAgeMs: number; maxCacheBytes: number };
}

/** A blank variable counts as unset. */
function readVariable<T>(env: NodeJS.ProcessEnv, name: string, schema: z.ZodType<T, string>): T | undefined {
  const text = env[name]?.trim();
  if (!text) return undefined;
  const parsed = schema.safeParse(text);
  if (parsed.success) return parsed.data;
  // The value is omitted, because a URL may contain a password.
  const quotedValue = name.endsWith('_URL') ? '' : ` (${JSON.stringify(text)})`;
  const [issue] = parsed.error.issues;
  const expected = (issue?.code === 'custom' && issue.params?.expected) || schema.description;
  throw new ServiceError('invalid', 'bad-setting', `${name}${quotedValue} must be ${expected}.`);
}

/** Throws a `ServiceError` with code `bad-setting` for the first invalid variable. */
export function readSettings(env: NodeJS.ProcessEnv): Settings {
  const readSetting = <T>(name: string, schema: z.ZodType<T, string>) => readVariable(env, name, schema);
  const readMindVariables = (suffix: '' | '_B') => ({
    kind: readSetting(`XMESH_MISSION_MIND${suffix}`, mindKindSchema),
    model: readSetting(`XMESH_MISSION_MODEL${suffix}`, z.string()),
    command: readSetting(`XMESH_MISSION_COMMAND${suffix}`, z.string()),
  });
  const teamRoot = readSetting('XMESH_TEAM_ROOT', z.string());
  return {
    teamRoot: teamRoot ? resolveUserPath(teamRoot, env) : null,
    host: readSetting('XMESH_HOST', hostSchema) ?? '127.0.0.1',
    port: readSetting('XMESH_PORT', createIntegerSchema(0, 65_535)) ?? 8787,
    workspace: readSetting('XMESH_WORKSPACE', createDirectorySchema(env)) ?? null,
    minds: {
      doer: readMindVariables(''),
      critic: readMindVariables('_B'),
      isCriticEnabled: readSetting('XMESH_MISSION_CRITIC', booleanSchema) ?? true,
    },
    settleMs: readSetting('XMESH_CRITIC_SETTLE_MS', createDurationSchema()) ?? 300_000,
    slots: readSetting('XMESH_MIND_SLOTS', createIntegerSchema(0, 10_000)) ?? 4,
    deadlineMs: readSetting('XMESH_MISSION_DEADLINE_MS', createDurationSchema()) ?? 3_600_000,
    stallMs: readSetting('XMESH_STALL_MS', createDurationSchema()) ?? 900_000,
    runTimeoutMs: readSetting('XMESH_RUN_TIMEOUT_MS', createDurationSchema()) ?? 600_000,
    sandbox: readSetting('XMESH_SANDBOX', booleanSchema) ?? true,
    mindPaths: readSetting('XMESH_MIND_PATHS', createPathListSchema(env)) ?? [],
    notifyUrl: readSetting('XMESH_NOTIFY_URL', webhookUrlSchema) ?? null,
    endOfDay: {
      ...(readSetting('XMESH_EOD_AT', timeOfDaySchema) ?? { hour: 18, minute: 0 }),
      timeZone:
        readSetting('XMESH_EOD_TZ', timeZoneSchema) ?? timeZoneSchema.safeParse(normalizeTimeZone()).data ?? 'UTC',
    },
    budgetUsd: readSetting('XMESH_BUDGET_USD', budgetSchema) ?? 5,
    budgetWindowMs: readSetting('XMESH_BUDGET_WINDOW_MS', createDurationSchema(YEAR_MS)) ?? 3_600_000,
    missionMaxUsd: readSetting('XMESH_MISSION_MAX_USD', costCapSchema) ?? 25,
    databaseUrl: readSetting('XMESH_DATABASE_URL', postgresUrlSchema) ?? null,
    leaseMs: readSetting('XMESH_LEASE_MS', createDurationSchema()) ?? 15_000,
    minFreeBytes: readSetting('XMESH_MIN_FREE_MB', sizeSchema) ?? null,
    retention: {
      maxAgeMs: (readSetting('XMESH_RETENTION_DAYS', createIntegerSchema(1, 36_500, ' of days')) ?? 30) * DAY_MS,
      maxCacheBytes: readSetting('XMESH_CACHE_MAX_MB', sizeSchema) ?? 5120 * MEBIBYTE,
    },
  };
}
