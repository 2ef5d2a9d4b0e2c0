import { closeSync, existsSync, fstatSync, openSync, readSync } from 'node:fs';

// Hashing a smaller file is fast, and it may be a version manager's shim, which needs its own path.
const MIN_EXECUTABLE_BYTES = 100 * 1024 * 1024;
// The program headers and the interpreter's path are at the start of an executable.
const HEADER_BYTES = 8192;
const ELF64_LITTLE_ENDIAN_MAGIC = Buffer.from('\x7fELF\x02\x01', 'latin1');
const ELF_HEADER_OFFSETS = { programHeaders: 32, programHeaderSize: 54, programHeaderCount: 56 };
const PROGRAM_HEADER_OFFSETS = { type: 0, segmentOffset: 8 };
const PT_INTERP = 3;

/** Returns the PT_INTERP path of a 64-bit little-endian ELF file. Throws if an offset is outside `header`. */
function parseInterpreterPath(header: Buffer): string | null {
  if (!header.subarray(0, ELF64_LITTLE_ENDIAN_MAGIC.length).equals(ELF64_LITTLE_ENDIAN_MAGIC)) return null;
  const tableOffset = Number(header.readBigUInt64LE(ELF_HEADER_OFFSETS.programHeaders));
  const entrySize = header.readUInt16LE(ELF_HEADER_OFFSETS.programHeaderSize);
  for (let index = 0; index < header.readUInt16LE(ELF_HEADER_OFFSETS.programHeaderCount); index += 1) {
    const entry = header.subarray(tableOffset + index * entrySize);
    if (entry.readUInt32LE(PROGRAM_HEADER_OFFSETS.type) !== PT_INTERP) continue;
    const pathOffset = Number(entry.readBigUInt64LE(PROGRAM_HEADER_OFFSETS.segmentOffset));
    return header.toString('utf8', pathOffset, header.indexOf(0, pathOffset));
  }
  return null;
}

function findDynamicLoader(binary: string): string | null {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(binary, 'r');
    if (fstatSync(descriptor).size < MIN_EXECUTABLE_BYTES) return null;
    const header = Buffer.alloc(HEADER_BYTES);
    readSync(descriptor, header);
    const loaderPath = parseInterpreterPath(header);
    return loaderPath && existsSync(loaderPath) ? loaderPath : null;
  } catch {
    // `binary` is unreadable or has another layout. Running it directly reports any real error.
    return null;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/**
 * Returns the start of the argv that runs the Temporal CLI at `binary`. At each start, the server's internal workers
 * hash /proc/self/exe for a build id that xmesh does not use: a second of CPU time for conda-forge's 590 MB build. Under
 * its dynamic loader, that file is the loader. A static or non-ELF executable runs directly.
 */
export function buildLaunchPrefix(binary: string): string[] {
  const loaderPath = findDynamicLoader(binary);
  return loaderPath ? [loaderPath, binary] : [binary];
}
