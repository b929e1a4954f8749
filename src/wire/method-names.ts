const recent = new Array<string>(256).fill('');

/** The same few names come again and again, and making a string costs more than comparing one. */
export function nameAt(bytes: Buffer, start: number, end: number): string {
  const size = end - start;
  const place = (size * 37 + bytes[end - 1] * 5 + bytes[start + (size >> 1)]) & 0xff;
  const name = recent[place];
  let same = name.length === size;
  for (let at = 0; same && at < size; at++) same = name.charCodeAt(at) === bytes[start + at];
  return same ? name : (recent[place] = bytes.toString('latin1', start, end));
}
