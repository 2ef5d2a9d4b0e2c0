import { escapeRegExp } from './text/regexp.ts';

export type Redactor = (text: string) => string;

// A shorter value is a placeholder such as "dummy". Redacting it would corrupt ordinary words.
const MIN_SECRET_LENGTH = 8;
const PLACEHOLDER_WORDS = `administrator cassandra changeit changeme clickhouse database development elasticsearch influxdb
  keycloak localstack minioadmin password placeholder postgres postgresql rabbitmq sqlserver username`;
/** Well-known default passwords, which occur in ordinary text too: in lower case, in upper case and capitalized. */
const PLACEHOLDER_VALUES = new Set(
  PLACEHOLDER_WORDS.split(/\s+/).flatMap((word) => [
    word,
    word.toUpperCase(),
    word.charAt(0).toUpperCase() + word.slice(1),
  ]),
);
const DATABASE_PASSWORD_VARIABLE = /^(PG|(?:POSTGRES(?:QL)?|MYSQL|MARIADB|DB|DATABASE)_)(?:ROOT_)?PASSWORD$/;
const DATABASE_URL_NAMES = /:\/\/([^\s/:@]*)[^\s/]*(?:\/([^\s?#]*))?/;
const PEM_BOUNDARY = /^-----(?:BEGIN|END) [A-Z0-9 ]+-----$/;
// The location of a key, as in GOOGLE_APPLICATION_CREDENTIALS. The dot distinguishes it from base64.
const FILE_PATH = /^(?=.*\.)~?(?:\/[\w.-]+){2,}$/;
const URL_USERINFO_PASSWORD = /(:\/\/[^\s/:]*:)([^\s/]+)(?=@)/g;
const URL_QUERY_PASSWORD = /([?&](?:ssl)?password=)([^\s&#]+)/gi;

export const REDACTION_MARKER = '[masked]';

export const isSecretVariable = (name: string): boolean =>
  /(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSCODE|CREDENTIALS?)(_ID|_DATA)?$|^PGPASSWORD$|^XMESH_(DATABASE|NOTIFY)_URL$/i.test(
    name,
  );

/** Each password in `url`, as written and percent-decoded. */
function listUrlPasswords(url: string): string[] {
  const matches = [...url.matchAll(URL_USERINFO_PASSWORD), ...url.matchAll(URL_QUERY_PASSWORD)];
  return matches.flatMap(([, , password = '']) => {
    try {
      return [password, decodeURIComponent(password)];
    } catch {
      // The password is not valid percent-encoding, so it has no decoded form.
      return [password];
    }
  });
}

/** Redacts the password of every URL in `text`, including one that is too short or too common to be a secret. */
export const redactUrlPasswords = (text: string): string =>
  text.replace(URL_USERINFO_PASSWORD, `$1${REDACTION_MARKER}`).replace(URL_QUERY_PASSWORD, `$1${REDACTION_MARKER}`);

type Environment = Record<string, string | undefined>;

/**
 * The names of the user and the database whose password is in the variable `name`. A password equal to one is as public
 * as that name. Other services are left out, since some take one token as both user name and password.
 */
function listDatabaseNames(env: Environment, name: string): (string | undefined)[] {
  if (name === 'XMESH_DATABASE_URL') return DATABASE_URL_NAMES.exec(env[name] ?? '')?.slice(1) ?? [];
  const prefix = DATABASE_PASSWORD_VARIABLE.exec(name)?.[1];
  return prefix ? ['USER', 'USERNAME', 'DB', 'DATABASE', 'NAME'].map((suffix) => env[prefix + suffix]) : [];
}

export const listEnvironmentSecrets = (env: Environment): string[] =>
  Object.entries(env).flatMap(([name, value]) => {
    if (!value || !(isSecretVariable(name) || /^(?:https?|all)_proxy$/i.test(name))) return [];
    const passwords = listUrlPasswords(value);
    // A database or proxy URL with no password is only an address.
    const isAddress = passwords.length === 0 && /^XMESH_DATABASE_URL$|_proxy$/i.test(name);
    const databaseNames = listDatabaseNames(env, name);
    return isAddress ? [] : [value, ...passwords].filter((secret) => !databaseNames.includes(secret));
  });

const isSecretValue = (value: string): boolean =>
  value.length >= MIN_SECRET_LENGTH &&
  !PLACEHOLDER_VALUES.has(value) &&
  !PEM_BOUNDARY.test(value) &&
  !FILE_PATH.test(value);

/** The prefix of every passcode and session token, so that those stored only as hashes are redacted too. */
export const PASSCODE_PREFIX = 'xmesh_';

export function createRedactor(secrets: readonly string[]): Redactor {
  // Output is read a line at a time, so each line of a multi-line key is a secret of its own.
  const literals = secrets
    .flatMap((secret) => secret.split(/\r?\n/))
    .map((secret) => secret.trim())
    .filter(isSecretValue)
    .sort((left, right) => right.length - left.length)
    .map(escapeRegExp);
  const pattern = new RegExp([...literals, `${PASSCODE_PREFIX}[0-9a-f]{40}[\\w.-]*`].join('|'), 'g');
  return (text) => text.replace(pattern, REDACTION_MARKER);
}
