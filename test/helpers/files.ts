import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { waitUntil } from './service/xmesh.ts';

export const touchFile = (path: string) => writeFileSync(path, '');

export const waitForFile = (path: string) => waitUntil(() => existsSync(path), `${path} to exist`);

export const findFilesContaining = (directory: string, text: string) =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .filter((path) => existsSync(path) && readFileSync(path).includes(text));
