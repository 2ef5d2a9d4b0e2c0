import { z } from 'zod';

export const CONFIG_FILE_NAME = 'xmesh.toml';

/** The settings of `xmesh.toml` that determine a mission's environment, as they applied at its offer. */
export const repositoryConfigSchema = z.object({
  /** The command that prepares a tree. Null infers it from the lockfile, and an empty string disables it. */
  setup: z.string().nullable(),
  /** The command that runs before a tree's checks. Null infers it, and an empty string disables it. */
  build: z.string().nullable(),
  /** The timeout of the set-up, the build and each `run` check. Null selects XMESH_RUN_TIMEOUT_MS. */
  checkTimeoutMs: z.int().nullable(),
  env: z.record(z.string(), z.string()),
  /** Globs of the ignored files that a worktree includes, relative to the repository's root. */
  copy: z.array(z.string()),
  /** Paths outside the repository that the set-up and the checks may read. Each is absolute or starts with `~/`. */
  readPaths: z.array(z.string()),
  /** The hosts that the set-up and the doer may reach, as `host`, `host:port` or `*.domain`. */
  allowedHosts: z.array(z.string()),
  /** Globs of further files that count as tests, relative to the repository's root. */
  testPaths: z.array(z.string()).optional(),
});
export type RepositoryConfig = z.infer<typeof repositoryConfigSchema>;

export const DEFAULT_REPOSITORY_CONFIG: RepositoryConfig = {
  setup: null,
  build: null,
  checkTimeoutMs: null,
  env: {},
  copy: [],
  readPaths: [],
  allowedHosts: [],
};
