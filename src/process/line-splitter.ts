const LINE_FEED = 0x0a;

/** Splits a byte stream into lines. A line longer than `maxBytes` is truncated, and ends with a marker. */
export function createLineSplitter(maxBytes: number, onLine: (line: string) => void) {
  let parts: Buffer[] = [];
  let lineBytes = 0;

  const appendPart = (part: Buffer) => {
    if (lineBytes < maxBytes && part.length > 0) parts.push(part.subarray(0, maxBytes - lineBytes));
    lineBytes += part.length;
  };
  const emitLine = () => {
    const text = Buffer.concat(parts).toString();
    const truncatedBytes = lineBytes - maxBytes;
    parts = [];
    lineBytes = 0;
    onLine(
      truncatedBytes > 0 ? `${text.replace(/\ufffd$/, '')}[… ${truncatedBytes} bytes cut …]` : text.replace(/\r$/, ''),
    );
  };

  return {
    push(chunk: Buffer): void {
      let start = 0;
      for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED, start)) {
        appendPart(chunk.subarray(start, end));
        emitLine();
        start = end + 1;
      }
      appendPart(chunk.subarray(start));
    },
    end(): void {
      if (lineBytes > 0) emitLine();
    },
  };
}
