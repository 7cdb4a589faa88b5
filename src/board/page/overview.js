// The figures above the task list: warnings, counts, throughput and kinds.

import { chart, rate } from './chart.js';
import { button, card, empty, h, table } from './dom.js';
import { STATUSES, badge, compact, count, kindName, number, taskLink } from './format.js';
import { href } from './route.js';

/** How many tasks have this status, of one kind or of all. */
export const total = ({ kinds }, kind, status) =>
  kinds.filter(({ name }) => kind == null || name === kind).reduce((sum, { counts }) => sum + counts[status], 0);

const isStranded = ({ handled, counts }) => !handled && counts.queued + counts.suspended > 0;

export function alerts({ health, kinds, nodes }) {
  const names = list => list.slice(0, 8).join(', ') + (list.length > 8 ? ` and ${list.length - 8} more` : '');
  const stranded = kinds.filter(isStranded).map(({ name }) => name);
  const late = nodes.filter(node => node.is_late).map(node => node.id);
  return [
    health.error && alert('failed', `The store is failing: ${health.error}`),
    health.closed && alert('failed', 'This queue has been shut down, so it can be read but not steered.'),
    late.length > 0 && alert('failed', `No heartbeat from node ${names(late)}.`),
    health.overdue.length > 0
      && alert('suspended', 'Told to stop, and still running: ', health.overdue.map(id => [taskLink(id), ' '])),
    health.alone != null
      && alert('suspended', 'After three crashes, this node takes nothing else until it has run ', taskLink(health.alone), '.'),
    health.resting.length > 0 && alert('suspended', `Resting after many failures in a row: ${names(health.resting)}.`),
    health.listeners_behind && alert('suspended', 'Listeners are behind, so claims and submits are paused.'),
    stranded.length > 0 && alert('suspended', 'Tasks are waiting, but no node handles ', h('b', {}, names(stranded)), '.'),
  ];
}

export const alert = (tone, ...content) => h(`p.alert.${tone}`, {}, content);

export function tiles(overview, { kind, status: chosen }) {
  return h('nav.tiles', { 'aria-label': 'Filter by status' }, STATUSES.map(status => {
    const tasks = total(overview, kind, status);
    const link = href({ status: status === chosen ? null : status, after: null });
    return h(`a.tile.${status}`, { href: link, 'aria-current': status === chosen, title: count(tasks, 'task') },
      h('span', {}, status), h('strong', {}, tasks < 1e7 ? number(tasks) : compact(tasks)));
  }));
}

export const throughput = ({ kind }) =>
  card('Throughput', h('span.rate', {}, h('strong', {}, compact(rate(kind))), ' finished / s'), chart(kind));

export function kinds(overview, { kind: chosen }) {
  const figure = (value, classes = '') => h(`td.number${classes}${value ? '' : '.zero'}`, {}, compact(value));
  const row = kind => {
    const { name, counts, paused } = kind;
    const [label, verb] = paused ? ['Resume', 'resume'] : ['Pause', 'pause'];
    return h('tr', { 'data-key': name, 'aria-current': name === chosen },
      h('td.grow', {}, h('div.line', {},
        h('a', { href: href({ kind: name === chosen ? null : name, after: null }) }, kindName(name)),
        paused && badge('suspended', 'paused'),
        isStranded(kind) && badge('suspended', 'no node'))),
      figure(counts.queued), figure(counts.running, '.wide'), figure(counts.completed), figure(counts.failed, '.bad'),
      figure(rate(name), '.wide'),
      h('td.end', {}, button(label, 'toggle', { sort: 'kinds', verb, name }, { 'aria-label': `${label} ${name}` })));
  };
  const columns = ['Kind', 'Queued|number', 'Running|number.wide', 'Done|number', 'Failed|number', '/ s|number.wide', ''];
  return card('Kinds', chosen != null && h('a', { href: href({ kind: null, after: null }) }, 'Show all'),
    overview.kinds.length ? table(columns, overview.kinds.map(row)) : empty('No task has been submitted yet.'));
}
