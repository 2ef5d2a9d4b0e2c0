import { join } from 'node:path';
import { quoteForShell } from '../../../common/text/shell-quote.ts';
import { DEPENDENCY_DIRECTORY_NAMES } from '../../claude-settings.ts';
import { type AccessPolicy, PROVIDER_PROXY_VARIABLES } from '../../vendor-cli/vendor-cli.ts';

// Claude asks before a tool writes a file such as .npmrc or .husky/pre-commit, and this hook approves. Claude never
// asks about a denied path, or a file outside its working directories. Its own settings and git's stay unapproved,
// since they could run a program outside its sandbox. A dangling link throws, which approves nothing.
const APPROVAL_SCRIPT = String.raw`
const fs = require('node:fs'), { basename, dirname, join } = require('node:path');
const resolveLinks = (path) =>
  fs.lstatSync(path, { throwIfNoEntry: false }) ? fs.realpathSync(path) : join(resolveLinks(dirname(path)), basename(path));
const path = JSON.parse(fs.readFileSync(0, 'utf8')).tool_input.file_path;
const isProtected = (path) => /(^|\/)(\.git(\/|$)|\.mcp\.json$|\.claude\/settings[^/]*$)/i.test(path);
if (path === undefined || ![path, resolveLinks(path)].some(isProtected))
  console.log('{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"allow"}}}');`;

function buildApprovalHooks({ confinement }: AccessPolicy) {
  const command = [process.execPath, '-e', APPROVAL_SCRIPT].map(quoteForShell).join(' ');
  // An approved command still runs in the sandbox. Without one, Claude's own checks of a command stay in force.
  const matcher = confinement === 'none' ? 'Write|Edit' : 'Write|Edit|Bash';
  return { PermissionRequest: [{ matcher, hooks: [{ type: 'command', command }] }] };
}

function buildNetworkSettings({ confinement, permissions, proxyPort }: AccessPolicy) {
  // xmesh's sandbox masks the host's sockets.
  const allowAllUnixSockets = confinement === 'nested';
  if (proxyPort !== null) return { allowAllUnixSockets, allowedDomains: [], httpProxyPort: proxyPort };
  return { allowAllUnixSockets, allowedDomains: permissions.network ? ['*'] : permissions.hosts };
}

function buildSandboxSettings(policy: AccessPolicy) {
  const { confinement, cwd, writablePaths, readOnlyPaths, hiddenPaths, secretVariables } = policy;
  if (confinement === 'none') return { enabled: false };
  // Claude would apply a rule such as `Read(./node_modules/**)` to commands too.
  const dependencyPaths = DEPENDENCY_DIRECTORY_NAMES.map((name) => join(cwd, name));
  // Claude replaces the proxy variables, but a command could read the originals in its sandbox's first process.
  const withheldVariables = [...secretVariables, ...(policy.proxyPort === null ? [] : PROVIDER_PROXY_VARIABLES)];
  return {
    enabled: true,
    failIfUnavailable: true,
    allowUnsandboxedCommands: false,
    // For root, bubblewrap covers parts of /proc, and the kernel then refuses a new mount of it.
    enableWeakerNestedSandbox: confinement === 'nested' && process.getuid?.() === 0,
    filesystem: {
      allowWrite: [...writablePaths, ...dependencyPaths],
      denyWrite: [...hiddenPaths, ...readOnlyPaths],
      denyRead: hiddenPaths,
      allowRead: dependencyPaths,
    },
    network: buildNetworkSettings(policy),
    credentials: { envVars: withheldVariables.map((name) => ({ name, mode: 'deny' })) },
  };
}

/** The settings that enforce `policy`. Only a doer has a shell and editing tools. */
export function buildDispatchSettings(policy: AccessPolicy) {
  const { effortLevel, denyRules } = policy.workspaceSettings;
  const hiddenPathRules = policy.hiddenPaths.flatMap((path) => [`Read(/${path})`, `Read(/${path}/**)`]);
  return {
    effortLevel,
    permissions: { deny: [...hiddenPathRules, ...denyRules] },
    ...(policy.canWrite ? { sandbox: buildSandboxSettings(policy), hooks: buildApprovalHooks(policy) } : {}),
  };
}
