import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Parts } from '../cli/parts.js';
import { BUCKET_SECONDS } from './call-times.js';
import type { CallTimes } from './call-times.js';
import { CALL_DURATION, METRICS } from './definitions.js';
import type { MetricDefinition } from './definitions.js';

export interface Scraper {
  readonly contentType: string;
  metrics(): Promise<string>;
}

/** Gauges whose names break Prometheus's rules. Each is the sum of one that stays. */
const MISNAMED = ['handles', 'requests', 'resources'].map((kind) => `nodejs_active_${kind}_total`);

export function createScraper(parts: Parts, withProcess: boolean): Scraper {
  const registry = new Registry();
  for (const definition of METRICS) register(registry, definition, parts);
  registry.registerMetric(new CallHistogram(parts.callTimes));
  if (withProcess) collectDefaultMetrics({ register: registry });
  for (const name of MISNAMED) registry.removeSingleMetric(name);
  return registry;
}

function register(registry: Registry, definition: MetricDefinition, parts: Parts): void {
  const { name, help, label } = definition;
  const options = {
    name,
    help,
    labelNames: label ? [label] : [],
    registers: [registry],
    collect(): void {
      metric.reset();
      const value = definition.read(parts);
      if (typeof value === 'number') metric.inc(value);
      else if (!label) metric.remove();
      else for (const [text, each] of value ?? []) metric.labels(text).inc(each);
    },
  };
  const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
}

type Exposed = Awaited<ReturnType<Histogram['get']>>;

/** Shows `CallTimes` as a histogram. */
class CallHistogram extends Histogram {
  readonly #times: CallTimes;

  constructor(times: CallTimes) {
    const { name, help, label } = CALL_DURATION;
    super({ name, help, labelNames: [label], registers: [] });
    this.#times = times;
  }

  /** What the registry calls, if a metric has it, in place of `get`. */
  getForPromString(): Promise<Omit<Exposed, 'type' | 'aggregator' | 'collect'> & { type: string }> {
    const { name, help } = CALL_DURATION;
    const values = Object.entries(this.#times.byOutcome).flatMap(([outcome, times]) => {
      let below = 0;
      return [
        ...[...BUCKET_SECONDS, '+Inf'].map((le, at) => {
          return {
            metricName: `${name}_bucket`,
            labels: { outcome, le },
            value: (below += times.buckets[at]),
          };
        }),
        { metricName: `${name}_sum`, labels: { outcome }, value: times.seconds },
        { metricName: `${name}_count`, labels: { outcome }, value: times.count },
      ];
    });
    return Promise.resolve({ name, help, type: 'histogram', values });
  }
}
