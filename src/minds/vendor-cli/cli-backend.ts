import { delimiter } from 'node:path';
import which from 'which';
import { getErrorMessage } from '../../common/errors.ts';
import { getSearchPath } from '../../sandbox/access-policy.ts';
import type { BackendDetector, MindBackend } from '../backend.ts';
import { buildAgentEnvironment, type Environment } from '../mind-host.ts';
import { createSettingError } from '../setting-error.ts';
import { createCliMind } from './cli-mind.ts';
import { queryCli } from './query-cli.ts';
import type { VendorCli } from './vendor-cli.ts';

/** Describes a back end that runs a vendor's CLI with that vendor's sandbox for its commands. `name` is also the executable's name. */
export interface CliBackendDefinition
  extends Pick<MindBackend, 'name' | 'instructionFile' | 'templateFile' | 'costEstimateMargin'> {
  /** Matches the names and aliases of the vendor's models. */
  modelPattern: RegExp;
  minimumVersion: string;
  /** Completes "<name> is not on PATH: …". */
  installHint: string;
  /** Completes "<name> is not logged in: …". */
  loginHint: string;
  listCredentialFiles(env: Environment): string[];
  /** Throws a `ServiceError` if the user's configuration file cannot be read. */
  openCli(path: string, env: Environment): VendorCli;
}

/** Searches only the absolute entries of PATH, so that a file in the working directory is never executed. */
export function findExecutable(name: string, env: Environment): string | null {
  const directories = getSearchPath(env);
  // `which` treats an empty search path as the working directory.
  if (directories.length === 0) return null;
  return which.sync(name, { path: directories.join(delimiter), nothrow: true });
}

function createCliDetector({
  name,
  modelPattern,
  minimumVersion,
  installHint,
  loginHint,
  openCli,
}: CliBackendDefinition): BackendDetector {
  return {
    isVendorModel: (model) => modelPattern.test(model),
    async findProblem(env) {
      const path = findExecutable(name, env);
      if (!path) return `${name} is not on PATH: ${installHint}`;
      try {
        const isLoggedIn = await openCli(path, env).isLoggedIn();
        return isLoggedIn ? null : `${name} is not logged in: ${loginHint}`;
      } catch (error) {
        return getErrorMessage(error);
      }
    },
    async getInstallation(env) {
      const path = findExecutable(name, env);
      const output = path && (await queryCli([path, '--version'], buildAgentEnvironment(env)));
      const version = /^[\w -]*?(\d+\.\d+\.\d+\S*)/m.exec(output ?? '')?.[1] ?? null;
      const isOutdated = version !== null && version.localeCompare(minimumVersion, 'en', { numeric: true }) < 0;
      const problem = `${name} at ${path} is version ${version}, and xmesh needs ${minimumVersion} or later`;
      return { path, version, versionProblem: isOutdated ? `${problem}: ${installHint}` : null };
    },
  };
}

export function createCliBackend(definition: CliBackendDefinition): MindBackend {
  const { name, instructionFile, templateFile, costEstimateMargin, listCredentialFiles } = definition;
  return {
    name,
    instructionFile,
    templateFile,
    costEstimateMargin,
    listCredentialFiles,
    detector: createCliDetector(definition),
    configure({ settings, variableSuffix, host, credentialFiles }) {
      const path = findExecutable(name, host.env);
      if (!path) {
        throw createSettingError(
          `XMESH_MISSION_MIND${variableSuffix} is ${name}, but ${name} is not on PATH`,
          `Unset it, or ${definition.installHint}.`,
        );
      }
      const cli = definition.openCli(path, host.env);
      return {
        model: settings.model ?? cli.model,
        modelCatalog: cli,
        createMind: (model) => createCliMind({ kind: name, cli, model, host, credentialFiles }),
      };
    },
    describeIdentityConflict: ({ model }) =>
      `XMESH_MISSION_MODEL and XMESH_MISSION_MODEL_B resolve to the same model (${model ?? `${name}'s default`})`,
  };
}
