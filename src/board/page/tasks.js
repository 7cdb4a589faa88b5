// The task list.

import { get } from './api.js';
import { button, card, empty, h, table } from './dom.js';
import { badge, brief, clock, duration, inline, isLive, kindName, taskLink, when } from './format.js';
import { total } from './overview.js';
import { href } from './route.js';

export const loadTasks = ({ kind, status, after, order }) =>
  get('tasks', { kind, status, after, oldest_first: order === 'oldest' });

export const loadRunning = ({ kind }) => get('tasks', { kind, status: 'running', oldest_first: true, limit: 3 });

/** The one line that says most about a task now. */
export function summary(task) {
  const failure = task.failures.at(-1);
  if (failure && (task.status === 'failed' || task.status === 'queued')) return h('span.problem', {}, failure.message);
  const text = task.output ?? task.state;
  return text && h(task.output ? 'span' : 'span.state', {}, inline(text));
}

export function elapsed({ status, started_at, finished_at }) {
  const end = status === 'running' ? clock.now() : finished_at;
  return started_at != null && end != null && status !== 'cancelled' ? duration(end - started_at) : null;
}

/** Long tasks soon drop off the list, though their progress is what people come to see. */
export function running({ tasks }) {
  const task = task => h('a.at-work', { href: href({ task: task.id }), 'data-key': task.id },
    h('span.line', {}, kindName(task.kind), h('span.spacer'), h('span.muted', {}, elapsed(task))),
    h('span.clip.code', {}, summary(task) ?? h('span.muted', {}, brief(task.input))));
  return h('section.card.running-now', { 'aria-label': 'Running now' },
    h('h2', {}, 'Running now'), tasks.length ? tasks.map(task) : h('span.muted', {}, 'Nothing is running.'));
}

export function taskList(overview, page, route) {
  const { kind, status, after, order } = route;
  const row = task => h('tr.task', { 'data-key': task.id, 'aria-current': String(task.id) === route.task },
    h('td', {}, taskLink(task.id)),
    h('td.clip', {}, kindName(task.kind)),
    h('td', {}, badge(task.status), task.attempt > 1 && h('span.muted', { title: 'Attempt' }, ` ×${task.attempt}`)),
    h('td.clip.code.wide', {}, inline(task.input)),
    h('td.clip.code.medium', {}, summary(task)),
    h('td.number.muted.wide', {}, elapsed(task)),
    h('td.number.muted.medium', {}, when(task.finished_at ?? task.due_at ?? task.submitted_at)));
  const columns = ['Task|w-id', 'Kind|w-kind', 'Status|w-status', 'Input|wide', 'State or result|medium',
    'Took|number.wide.w-time', 'When|number.medium.w-time'];
  const chip = (key, value) =>
    value != null && h('a.chip', { href: href({ [key]: null, after: null }), title: 'Remove this filter' }, value, ' ✕');
  const bulk = (label, verb) => button(`${label}…`, 'bulk', { label, verb, kind, status });
  const tools = h('div.tools', {},
    chip('kind', kind), chip('status', status), h('span.spacer'),
    total(overview, kind, status) > 0 && [
      isLive(status) && bulk('Cancel all', 'cancel'),
      (status === 'failed' || status === 'cancelled') && bulk('Requeue all', 'requeue'),
      !isLive(status) && bulk('Purge all', 'purge'),
    ],
    h('a.button', { href: href({ order: order ? null : 'oldest', after: null }), 'data-key': 'order' },
      order ? 'Oldest first ↑' : 'Newest first ↓'),
    h('input', { id: 'find', 'data-key': 'find', placeholder: 'Go to id  /', 'aria-label': 'Go to the task with this id' }));
  return card('Tasks', tools,
    h('div.list', { id: 'list', tabindex: -1 },
      page.tasks.length ? table(columns, page.tasks.map(row)) : empty(page.problem ?? 'No tasks here.')),
    h('div.pager', {},
      h('span.muted.spacer', {}, page.forgotten && 'The memory store has dropped older finished tasks.'),
      after && h('a.button', { href: href({ after: null }), 'data-key': 'first' }, 'First page'),
      page.next && h('a.button', { href: href({ after: page.next }), 'data-key': 'next' }, 'Next page →')));
}
