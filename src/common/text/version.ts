export const isVersionAtLeast = (version: string, minVersion: string): boolean =>
  version.localeCompare(minVersion, 'en', { numeric: true }) >= 0;
