// Numbers, times, statuses and JSON text, for people.

import { h } from './dom.js';
import { href } from './route.js';

export const STATUSES = ['queued', 'running', 'suspended', 'completed', 'failed', 'cancelled'];

export const isLive = status => STATUSES.indexOf(status) < 3;

export const number = new Intl.NumberFormat('en').format;

export const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 }).format;

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** The server's clock, which the times of tasks are closer to than the browser's. */
export const clock = { offset: 0, now: () => Date.now() + clock.offset };

export function duration(millis) {
  const [size, unit] = [[864e5, 'd'], [36e5, 'h'], [6e4, 'min'], [1e3, 's']].find(([size]) => millis >= size) ?? [1, 'ms'];
  const amount = Math.max(0, millis) / size;
  return `${amount < 10 && size > 1 ? Math.floor(amount * 10) / 10 : Math.floor(amount)} ${unit}`;
}

export function when(at) {
  if (at == null) return '–';
  const seconds = Math.trunc((at - clock.now()) / 1000);
  const span = duration(Math.abs(seconds) * 1000);
  const date = new Date(at);
  const text = seconds === 0 ? 'now' : seconds < 0 ? `${span} ago` : `in ${span}`;
  return h('time', { datetime: date.toISOString(), title: date.toLocaleString() }, text);
}

export const badge = (status, label = status) => h(`span.badge.${status}`, {}, label);

export const taskLink = id => h('a.id', { href: href({ task: id }) }, `#${id}`);

const shades = new Map();

/** The class that gives a kind its colour. */
export function shade(kind) {
  if (!shades.has(kind)) shades.set(kind, shades.size % 8);
  return `shade-${shades.get(kind)}`;
}

export const kindName = kind => h(`span.kind.${shade(kind)}`, { title: kind }, kind);

// JSON is never parsed, only split into tokens, so numbers keep their digits and cut text can still be shown.
const tokens = text => text.match(/"(?:[^"\\]|\\.)*"?|[{}[\],:]|[^\s{}[\],:"]+/gs) ?? [];

/** JSON text on one line. A lone string loses its quotes. */
export function inline({ text, cut }) {
  const parts = tokens(text);
  if (!cut && parts.length === 1 && text[0] === '"' && !text.includes('\\')) return text.slice(1, -1);
  return parts.map(part => (part === ',' || part === ':' ? `${part} ` : part)).join('') + (cut ? '…' : '');
}

/** Only the values in JSON text, where there is room for little. */
export const brief = ({ text }) => tokens(text)
  .filter((part, index, parts) => !/^[{}[\],:]$/.test(part) && parts[index + 1] !== ':')
  .map(part => part.replace(/^"|"$/g, ''))
  .join(' · ');

/** JSON text, indented and coloured. */
export function pretty({ text, cut }) {
  const parts = tokens(text);
  let depth = 0;
  const line = () => `\n${'  '.repeat(Math.max(0, Math.min(depth, 16)))}`;
  const pieces = parts.map((part, index) => {
    if (part === '{' || part === '[') return ++depth && /^[}\]]$/.test(parts[index + 1]) ? part : part + line();
    if (part === '}' || part === ']') return depth-- && /^[{[]$/.test(parts[index - 1]) ? part : line() + part;
    if (part === ',') return part + line();
    if (part === ':') return ': ';
    const sort = parts[index + 1] === ':' ? 'name' : part[0] === '"' ? 'string' : 'literal';
    return parts.length > 2000 ? part : h(`span.${sort}`, {}, part);
  });
  return h('pre', { tabindex: 0 }, parts.length > 2000 ? pieces.join('') : pieces, cut && ' …');
}
