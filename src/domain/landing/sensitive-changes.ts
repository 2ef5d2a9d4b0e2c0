import { z } from 'zod';

// These files run, or decide what runs, with the user's or the repository's secrets.

const CI_PATH =
  /(^|\/)(\.(github|gitea|forgejo)\/(workflows|actions)\/|\.(ci|circleci|buildkite|woodpecker|gitlab)\/|(\.(gitlab-ci|travis|drone|woodpecker|cirrus)|(azure|bitbucket)-pipelines|\.?appveyor|cloudbuild)\.ya?ml$|Jenkinsfile$)/i;
const HOOK_PATH =
  /(^|\/)(\.(husky|githooks|hooks|claude|codex|devcontainer)\/|(\.pre-commit-config\.yaml|\.?lefthook[^/]*|\.huskyrc[^/]*|\.lintstagedrc[^/]*|\.envrc|\.mcp\.json|\.gitmodules|\.gitattributes)$)/i;
const PACKAGE_MANAGER_PATH =
  /(^|\/)(\.yarn\/(releases|plugins)\/|(\.npmrc|\.yarnrc(\.yml)?|\.pnpmfile\.[cm]js|pnpm-workspace\.yaml|bunfig\.toml|pip\.conf|(uv|poetry|xmesh)\.toml|\.cargo\/config(\.toml)?|\.bundle\/config|nuget\.config)$)/i;
const INSTALL_SCRIPT = /^(pre|post)?(install|prepare)$|^(prepublish|dependencies)$/;

export const isSensitivePath = (path: string): boolean =>
  [CI_PATH, HOOK_PATH, PACKAGE_MANAGER_PATH].some((pattern) => pattern.test(path));

const manifestSchema = z.looseObject({ scripts: z.record(z.string(), z.unknown()).default({}) });

/** The parts of a package.json that run at an installation or a commit. Text that is not valid is returned whole. */
export function extractManifestHooks(text: string): string {
  try {
    const { scripts, packageManager, husky, 'simple-git-hooks': gitHooks } = manifestSchema.parse(JSON.parse(text));
    const installScripts = Object.entries(scripts).filter(([name]) => INSTALL_SCRIPT.test(name));
    return JSON.stringify([installScripts, packageManager, husky, gitHooks]);
  } catch {
    // Any edit of such a file then counts as a change.
    return text;
  }
}
