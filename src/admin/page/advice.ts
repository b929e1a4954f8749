import { passagesOf } from '../../advice/text.js';
import { ask } from './client.js';
import { element, input, onSubmit, showResult } from './dom.js';

function suggestion(lines: readonly string[]): HTMLElement {
  const text = element('pre', '', lines.join('\n'));
  const button = element('button', '', 'Copy');
  button.addEventListener('click', () => {
    // The newer clipboard API is missing on a page that is served over plain HTTP.
    getSelection()?.selectAllChildren(text);
    button.textContent = document.execCommand('copy') ? 'Copied' : 'Press Ctrl+C';
  });
  button.addEventListener('blur', () => (button.textContent = 'Copy'));
  return element('div', 'suggestion', text, button);
}

export function showAdvice(): void {
  const query = new URLSearchParams({
    workers: input('advice-workers').value,
    trino_catalog: input('advice-catalog').value,
  });
  void showResult('advice', async () =>
    passagesOf(await ask(`v1/advice?${query.toString()}`)).flatMap(({ heading, parts }) => [
      element('h3', '', heading),
      ...parts.map((part) =>
        typeof part === 'string' ? element('p', '', part) : suggestion(part),
      ),
    ]),
  );
}

export function setUpAdvice(): void {
  onSubmit('advice-form', showAdvice);
}
