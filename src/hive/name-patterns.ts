const MAX_LENGTH = 1000;

/** Whether a name fits a listing's pattern, in which `|` parts choices, `*` is any text and `.` any character. */
export function fitsPattern(name: string, pattern: string): boolean {
  const choices = pattern.length > MAX_LENGTH ? [] : pattern.trim().toLowerCase().split('|');
  return choices.some((choice) => fitsChoice(name, choice));
}

/** Follows every way of matching at once, so that no pattern takes long. */
function fitsChoice(name: string, choice: string): boolean {
  let ends = [0];
  for (const symbol of choice) {
    const [first] = ends;
    if (first === undefined) return false;
    ends =
      symbol === '*'
        ? Array.from({ length: name.length + 1 - first }, (_, more) => first + more)
        : ends
            .filter((at) => at < name.length && (symbol === '.' || symbol === name[at]))
            .map((at) => at + 1);
  }
  return ends.includes(name.length);
}
