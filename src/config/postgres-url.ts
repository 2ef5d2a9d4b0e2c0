/** The last value of a query parameter, as node-postgres reads it. `new URL` rejects a Unix socket's empty host. */
export function getUrlParameter(url: string, name: string): string | undefined {
  return new URLSearchParams(/\?([^#]*)/.exec(url)?.[1]).getAll(name).at(-1) || undefined;
}

function overrideUrlParameters(url: string, parameters: Record<string, string>): string {
  return `${url.replace(/#.*/, '')}${url.includes('?') ? '&' : '?'}${new URLSearchParams(parameters)}`;
}

/** For each `sslmode`, the node-postgres modes to try in order. Its `prefer` is unverified TLS, with no second attempt. */
export const SSL_MODE_ATTEMPTS: Record<string, string[]> = {
  disable: ['disable'],
  allow: ['disable', 'require'],
  prefer: ['require', 'disable'],
  require: ['require'],
  'no-verify': ['prefer'],
  'verify-ca': ['verify-ca'],
  'verify-full': ['verify-full'],
};

/** The node-postgres connection strings that give `sslmode` its libpq meaning, in the order to try them. */
export function listConnectionStrings(url: string, env: NodeJS.ProcessEnv): string[] {
  const rootCertificate = getUrlParameter(url, 'sslrootcert') ?? env.PGSSLROOTCERT ?? '';
  // Any public authority can issue a certificate, so the system's authorities need the host name check.
  if (rootCertificate === 'system') return [overrideUrlParameters(url, { sslmode: 'verify-full', sslrootcert: '' })];
  const sslMode = getUrlParameter(url, 'sslmode') ?? (getUrlParameter(url, 'ssl') ? undefined : env.PGSSLMODE);
  if (!sslMode) return [url];
  return (SSL_MODE_ATTEMPTS[sslMode] ?? [sslMode]).map((sslmode) =>
    overrideUrlParameters(url, {
      uselibpqcompat: 'true',
      sslmode,
      sslrootcert: sslmode === 'disable' ? '' : rootCertificate,
    }),
  );
}
