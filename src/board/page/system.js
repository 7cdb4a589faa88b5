// The views beside the tasks: schedules, channels, and nodes with their activity.

import { eventSource } from './api.js';
import { button, card, empty, h, table } from './dom.js';
import { badge, count, inline, kindName, number, taskLink, when } from './format.js';
import { href } from './route.js';

/** How many lines a log keeps. */
const LINES = 50;

export function schedules(overview) {
  const row = ({ name, kind, paused, next_at, last_at, last_task, ...schedule }) => {
    const [label, verb] = paused ? ['Resume', 'resume'] : ['Pause', 'pause'];
    return h('tr', { 'data-key': name },
      h('td.wrap', {}, h('b', {}, name)),
      h('td.medium', {}, kindName(kind)),
      h('td.code.wrap', {}, schedule.when),
      h('td', {}, paused ? badge('suspended', 'paused') : when(next_at)),
      h('td.medium', {}, last_task && [taskLink(last_task), ' '], h('span.muted', {}, when(last_at))),
      h('td.end', {}, button(label, 'toggle', { sort: 'schedules', verb, name }, { 'aria-label': `${label} ${name}` })));
  };
  return card('Schedules', null, overview.schedules.length
    ? table(['Name', 'Kind|medium', 'Fires', 'Next', 'Last|medium', ''], overview.schedules.map(row))
    : empty('No schedule is defined.'));
}

let activity = [];

export function addActivity({ at, latest }) {
  activity = [...latest.map(change => ({ at, ...change })).reverse(), ...activity].slice(0, LINES);
}

export function nodes(overview) {
  const node = ({ id, host, process, workers, kinds, seen_at, is_here, is_late }) => h('tr', { 'data-key': id },
    h('td.code', {}, id),
    h('td', {}, is_late ? badge('failed', 'silent') : badge('completed', 'alive')),
    h('td.wrap', {}, host, h('span.muted', {}, is_here ? ' this process' : ` process ${process}`)),
    h('td.number.medium', {}, is_here && h('span.muted', {}, `${overview.health.running} busy of `), workers),
    h('td.wrap.medium', {}, kinds.map(kind => [kindName(kind), ' '])),
    h('td.number.muted.wide', {}, is_here ? 'now' : when(seen_at)));
  const change = ({ at, id, kind, transition, status }) => h('tr', {},
    h('td', {}, taskLink(id)),
    h('td.grow', {}, h('div.line', {}, kindName(kind))),
    h('td', {}, badge(status, transition === 'terminal' ? status : transition.replace('_', ' '))),
    h('td.number.muted.medium', {}, when(at)));
  const columns = ['Node', 'Health', 'Where', 'Workers|number.medium', 'Kinds|medium', 'Heartbeat|number.wide'];
  return [
    card('Nodes', null, overview.nodes.length ? table(columns, overview.nodes.map(node)) : empty('No node is at work.')),
    card('Activity', h('span.muted', {}, 'the latest transitions on all nodes'), h('div', { id: 'list' }, activity.length
      ? table(['Task', 'Kind', 'Transition', 'When|number.medium'], activity.map(change))
      : empty('Nothing has happened since this page opened.'))),
  ];
}

/** The channel that is being followed. */
let tail;

const keyOf = ({ source, info }) => `${source}:${info.name}`;

/** Follows the chosen channel and no other. The browser resumes the stream by itself. */
export function followChannel(list, chosen, onChange) {
  const channel = list?.find(channel => keyOf(channel) === chosen);
  if (channel && tail?.key === chosen && tail.source.readyState !== EventSource.CLOSED) return;
  tail?.source.close();
  tail = null;
  if (!channel) return;
  const { name, first_seq, last_seq } = channel.info;
  const source = eventSource({ channel: name, source: channel.source, after: Math.max(first_seq - 1, last_seq - LINES) });
  const lines = [];
  const add = line => {
    lines.unshift(line);
    lines.splice(LINES);
    onChange();
  };
  source.onmessage = ({ lastEventId: id, data }) => add({ id, text: data.slice(0, 2000), cut: data.length > 2000 });
  source.addEventListener('reload', ({ lastEventId: id }) => add({ id: `gap ${id}` }));
  tail = { key: chosen, name, source, lines };
}

export function channels(list, route) {
  const row = channel => {
    const [key, { name, first_seq, last_seq, subscribers, dropped }] = [keyOf(channel), channel.info];
    return h('tr', { 'data-key': key, 'aria-current': key === route.channel },
      h('td.grow', {}, h('div.line', {}, h('a.clip', { href: href({ channel: key }) }, name))),
      h('td.muted.medium', {}, channel.persistent ? 'persistent' : 'in memory'),
      h('td.number', {}, number(last_seq)),
      h('td.number.medium', {}, number(last_seq + 1 - first_seq)),
      h('td.number', {}, number(subscribers)),
      h('td.number.wide', {}, number(dropped)));
  };
  const event = line => h('tr', { 'data-key': line.id }, line.text == null
    ? h('td.problem', { colspan: 2 }, 'Events were missed here.')
    : [h('td.number.muted', {}, line.id.split('-').at(-1)), h('td.grow.code.wrap', {}, inline(line))]);
  const columns = ['Channel', 'Kept|medium', 'Last seq|number', 'Replayable|number.medium', 'Subscribers|number',
    'Dropped|number.wide'];
  return [
    card('Channels', h('span.muted', {}, count(list.length, 'channel')),
      list.length ? table(columns, list.map(row)) : empty('This board has no channels to show.')),
    tail && card('Events', h('span.muted.clip', {}, tail.name),
      tail.lines.length ? table(['Seq|number', 'Value'], tail.lines.map(event)) : empty('Waiting for an event.')),
  ];
}
