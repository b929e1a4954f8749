import type { Timing } from './measure.js';

type Target = ['≥' | '≤' | '<', number];

const figure = (value: number) =>
  Number(value.toPrecision(value < 1000 ? 3 : 15)).toLocaleString('en', {
    maximumFractionDigits: value < 1000 ? 3 : 0,
  });
const row = (cells: string[]) => `| ${cells.join(' | ')} |`;
const table = (headings: string[], rows: string[][]) =>
  [headings, headings.map(() => '-'), ...rows].map(row).join('\n');

/** Collects one run's figures, and prints them as Markdown. */
export class Report {
  readonly rates = new Map<string, [side: string, rate: number][]>();
  readonly #results: string[][] = [];
  readonly #timings: string[][] = [];
  readonly #costs: string[][] = [];

  result(work: string, value: number, unit: string, target?: Target) {
    const [sign, bound = 0] = target ?? [];
    const met = sign === '≥' ? value >= bound : sign === '≤' ? value <= bound : value < bound;
    const cells = [
      work,
      figure(value) + unit,
      target ? `${sign} ${figure(bound)}${unit}` : '',
      target ? (met ? 'met' : '**missed**') : '',
    ];
    this.#results.push(cells);
    console.error(row(cells));
  }

  timings(work: string, sides: Record<string, Partial<Timing>>) {
    for (const [index, [side, { rate, p50, p99, generatorBusy }]] of Object.entries(
      sides,
    ).entries()) {
      const busy = generatorBusy === undefined ? '' : `${Math.round(generatorBusy * 100)}%`;
      const cells = [
        index === 0 ? work : '',
        side,
        ...[rate, p50, p99].map((value) => (value === undefined ? '' : figure(value))),
        busy,
      ];
      this.#timings.push(cells);
      console.error(row(cells));
      if (rate !== undefined) this.rates.set(work, [...(this.rates.get(work) ?? []), [side, rate]]);
    }
  }

  /** What one workload cost the metastore on one side. */
  costs(work: string, side: string, figures: number[]) {
    const cells = [work, side, ...figures.map(figure)];
    this.#costs.push(cells);
    console.error(row(cells));
  }

  toString() {
    const results = table(['Work', 'Measured', 'Target', ''], this.#results);
    const costs = table(
      [
        'Workload',
        'Side',
        'Client calls',
        'Full reads',
        'Checks',
        'Other calls',
        'HMS CPU ms',
        'Database CPU ms',
        'Planning ms',
      ],
      this.#costs,
    );
    return `${results}\n\n${costs}\n\n${table(['Work', 'Side', 'Calls/s', 'p50 ms', 'p99 ms', "Generator's CPU"], this.#timings)}`;
  }

  /** Bars of calls a second, on a scale of its own for each work. */
  chart(works: string[]) {
    let y = 8;
    const shapes = works.flatMap((work) => {
      const rates = this.rates.get(work)!;
      const most = Math.max(...rates.map(([, rate]) => rate));
      const title = `<text x="12" y="${(y += 24)}" font-weight="bold">${work.replaceAll('`', '')}</text>`;
      const bars = rates.map(([side, rate]) => {
        const width = Math.max(Math.round((480 * rate) / most), 1);
        const bar = `<rect x="150" y="${(y += 20) - 12}" width="${width}" height="15" fill="${side.startsWith('proxy') ? '#0b62c4' : '#9aa5b1'}"/>`;
        return `<text x="142" y="${y}" text-anchor="end">${side}</text>${bar}<text x="${156 + width}" y="${y}">${figure(rate)}/s</text>`;
      });
      y += 6;
      return [title, ...bars];
    });
    const frame = `viewBox="-24 0 744 ${y + 10}" font-family="sans-serif" font-size="13"`;
    return `<svg xmlns="http://www.w3.org/2000/svg" ${frame}>\n<rect x="-24" width="100%" height="100%" fill="#fff"/>\n${shapes.join('\n')}\n</svg>\n`;
  }
}
