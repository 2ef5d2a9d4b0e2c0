const UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];

/** Formats a size with at most one decimal, such as "1.5 MiB". */
export function formatByteCount(byteCount: number): string {
  const exponent = Math.min(Math.floor(Math.log2(Math.max(byteCount, 1)) / 10), UNITS.length - 1);
  return `${Number((byteCount / 1024 ** exponent).toFixed(1))} ${UNITS[exponent]}`;
}
