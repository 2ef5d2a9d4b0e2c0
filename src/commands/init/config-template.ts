/** What `xmesh init` found out about one package manager of a project. */
export type ManagerFindings = { name: string; testCommand: string | null; hosts: string[]; mayRedirect: boolean };

// A JSON string is also a TOML string.
const formatList = (key: string, entries: readonly string[]): string =>
  `${key} = [${[...new Set(entries)].map((entry) => JSON.stringify(entry)).join(', ')}]`;

function describeRegistry({ name, hosts, mayRedirect }: ManagerFindings): string[] {
  if (hosts.length === 0) return [`# ${name} did not report its registry. To let it download packages, add that host.`];
  return mayRedirect ? [`# ${name} may download files from another host. If one is denied, the failure names it.`] : [];
}

/** The text of a commented `xmesh.toml`. */
export function formatConfigTemplate(managers: readonly ManagerFindings[]): string {
  const checks = managers.flatMap(({ testCommand }) => (testCommand ? `run ${testCommand}` : []));
  const hosts = managers.flatMap((manager) => manager.hosts);
  return `# Settings for xmesh missions in this repository. \`xmesh init\` tries them in a worktree.

# Added to every offer. Checks have no network.
${checks.length > 0 ? formatList('checks', checks) : '# No test command was found.\n# checks = ["run make test"]'}

# A doer's change to one of these paths is an objection.
# protect = ["test/**"]

# Prepares a tree when its manifests or lockfiles change. By default it is inferred from the lockfile; false disables it.
# setup = "make deps"

# Runs on each tree before its checks. By default it is the project's build script; false disables it.
# build = "make"

# The timeout of the set-up, the build and each check.
# check_timeout = "10m"

# Literal values for the set-up, the checks and the doer's commands. They are recorded, so give no secret.
# env = { TZ = "UTC" }

# The keys below apply only as an operator last approved them with \`xmesh trust\`.

# Hosts that the set-up and the doer may reach.
${[...managers.flatMap(describeRegistry), formatList('allowed_hosts', hosts)].join('\n')}

# Ignored files that a worktree includes.
# copy = [".env"]

# Paths outside the repository that the set-up and the checks may read.
# read_paths = ["~/datasets"]

# Automatic replays of a delivery that would break, from 0 to 5.
# revisions = 1
`;
}
