/** Whether `path` equals `directory` or is under it. Both must be absolute and normalized. */
export const isPathWithin = (directory: string, path: string): boolean =>
  path === directory || path.startsWith(directory.endsWith('/') ? directory : `${directory}/`);

export const doPathsOverlap = (leftPath: string, rightPath: string): boolean =>
  isPathWithin(leftPath, rightPath) || isPathWithin(rightPath, leftPath);
