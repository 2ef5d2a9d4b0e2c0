import { unescape as percentDecode } from 'node:querystring';

/** `credential` is `user:password`. */
export const encodeBasicCredential = (credential: string): string =>
  `Basic ${Buffer.from(credential).toString('base64')}`;

/** Returns the header `headerName` with the credentials of a URL, or no header if it has none. */
export const buildAuthorizationHeader = (headerName: string, { username, password }: URL): Record<string, string> =>
  username || password ? { [headerName]: encodeBasicCredential(percentDecode(`${username}:${password}`)) } : {};
