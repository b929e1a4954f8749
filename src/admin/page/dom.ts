/* Nothing on the page is built from markup, so a client's names can only ever be text. */

export type Content = Node | string;

export function byId(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`The page has no #${id}`);
  return found;
}

export function input(id: string): HTMLInputElement {
  return byId(id) as HTMLInputElement;
}

export function element(tag: string, className: string, ...content: Content[]): HTMLElement {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

export function table(
  headings: readonly string[],
  rows: readonly (readonly Content[])[],
): HTMLElement {
  const row = (tag: string, cells: readonly Content[]): HTMLElement =>
    element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  const body = element('tbody', '', ...rows.map((cells) => row('td', cells)));
  return element('table', '', element('thead', '', row('th', headings)), body);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Shows what `work` gives in the place with that id, or else why it failed. */
export function showResult(id: string, work: () => Promise<Content[]>): void {
  work().then(
    (content) => byId(id).replaceChildren(...content),
    (error: unknown) => byId(id).replaceChildren(element('span', 'bad', messageOf(error))),
  );
}

export function onSubmit(formId: string, action: () => void): void {
  byId(formId).addEventListener('submit', (event) => {
    event.preventDefault();
    action();
  });
}

export const formatCount = (count: number): string => count.toLocaleString('en');
export const formatPercent = (share: number): string => `${(share * 100).toFixed(1)}%`;
