import { expect, test } from 'vitest';
import { expandHome } from '../../../src/common/paths/home-path.ts';

test.each([
  ['~', '/home/me', '/home/me'],
  ['~/project', '/home/$&/', '/home/$&/project'],
  ['~/project', '/', '/project'],
  ['~other/project', '/home/me', '~other/project'],
  ['a/~/b', '/home/me', 'a/~/b'],
])('%s with the home directory %s is %s', (path, homeDirectory, expected) => {
  expect(expandHome(path, homeDirectory)).toBe(expected);
});
