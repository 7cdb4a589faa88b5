// The throughput chart: tasks finished in each second, stacked by kind.

import { h } from './dom.js';
import { clock, compact, count, shade } from './format.js';

const SECONDS = 60;
const HEIGHT = 100;
/** Rates are the mean of this many seconds. */
const RECENT = 5;

/** For each second, how many tasks of each kind finished in it. */
const seconds = new Map();
/** The first second that this page has figures for. */
let since = Infinity;

const secondOf = millis => Math.floor(millis / 1000);
const sum = numbers => [...numbers].reduce((a, b) => a + b, 0);

/** A second is drawn once all of its ticks have had time to arrive. */
const newest = () => secondOf(clock.now() - 100) - 1;

export function startChart() {
  since = Math.min(since, secondOf(clock.now()));
}

export function addTick({ at, finished }) {
  const second = secondOf(at);
  const kinds = seconds.get(second) ?? new Map();
  for (const [kind, tasks] of Object.entries(finished)) kinds.set(kind, (kinds.get(kind) ?? 0) + tasks);
  seconds.set(second, kinds);
  since = Math.min(since, second);
  [...seconds.keys()].filter(old => old < second - 2 * SECONDS).forEach(old => seconds.delete(old));
}

function series(length, kind) {
  const last = newest();
  return Array.from({ length }, (_, index) => {
    const second = last - length + 1 + index;
    const parts = [...(seconds.get(second) ?? [])].filter(([name]) => kind == null || name === kind).sort();
    return { second, parts, total: sum(parts.map(([, tasks]) => tasks)) };
  });
}

/** Tasks a second, of one kind or of all. */
export function rate(kind) {
  const recent = series(RECENT, kind).filter(({ second }) => second >= since);
  return sum(recent.map(({ total }) => total)) / Math.max(1, recent.length);
}

export function chart(kind) {
  const bars = series(SECONDS, kind);
  const peak = Math.max(2, ...bars.map(({ total }) => total));
  const step = 10 ** Math.floor(Math.log10(peak));
  const top = [1, 2, 4, 6, 8, 10].map(factor => factor * step).find(limit => limit >= peak);
  const bar = ({ second, parts }, index) => {
    let y = HEIGHT;
    return h('g', { 'data-key': second, transform: `translate(${index})` }, parts.map(([name, tasks]) => {
      const height = (tasks / top) * HEIGHT;
      y -= height;
      const label = h('title', {}, `${name}: ${count(tasks, 'task')}`);
      return h(`rect.${shade(name)}`, { x: 0.12, width: 0.76, y, height }, label);
    }));
  };
  const unknown = bars.filter(({ second }) => second < since).length;
  const label = `Tasks finished in each second of the last minute: now about ${compact(rate(kind))}`;
  return h('div.chart', {},
    h('div.y-axis', { 'aria-hidden': true }, [top, top / 2, 0].map(value => h('span', {}, compact(value)))),
    h('div.plot', {},
      h('svg', { viewBox: `0 0 ${SECONDS} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
        h('rect.unknown', { width: unknown, height: HEIGHT }),
        [0, HEIGHT / 2, HEIGHT].map(y => h('line', { x2: SECONDS, y1: y, y2: y })),
        bars.map(bar)),
      unknown > SECONDS / 2 && h('span.note', {}, 'Before this page opened')),
    h('div.x-axis', { 'aria-hidden': true }, ['1 min ago', '30 s', 'now'].map(text => h('span', {}, text))));
}
