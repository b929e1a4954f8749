import { passagesOf } from '../../advice/text.js';
import { ask } from './client.js';
import { element, input, onSubmit, showResult } from './dom.js';

export function showAdvice(): void {
  const query = new URLSearchParams({
    workers: input('advice-workers').value,
    trino_catalog: input('advice-catalog').value,
  });
  showResult('advice', async () =>
    passagesOf(await ask(`v1/advice?${query.toString()}`)).flatMap(({ heading, parts }) => [
      element('h3', '', heading),
      ...parts.map((part) =>
        typeof part === 'string' ? element('p', '', part) : element('pre', '', part.join('\n')),
      ),
    ]),
  );
}

export function setUpAdvice(): void {
  onSubmit('advice-form', showAdvice);
}
