// The panel about one task, with its tree.

import { get } from './api.js';
import { button, empty, h } from './dom.js';
import { badge, brief, count, isLive, kindName, pretty, taskLink, when } from './format.js';
import { href } from './route.js';
import { elapsed, summary } from './tasks.js';

/** The tree starts at most this many levels above the task. */
const ANCESTORS = 6;

/** The tasks whose children are shown, each with the cursor of the page of them. */
export const branches = new Map();
let unfoldedFor;

export async function loadDetail(id) {
  const task = await get(`tasks/${encodeURIComponent(id)}`);
  const line = [task];
  while (line[0].parent != null && line.length <= ANCESTORS) line.unshift(await get(`tasks/${line[0].parent}`));
  if (unfoldedFor !== id) {
    unfoldedFor = id;
    line.filter(({ id }) => !branches.has(id)).forEach(({ id }) => branches.set(id, null));
  }
  return { task, tree: await loadBranch(line[0]) };
}

async function loadBranch(task) {
  if (!task.has_children || !branches.has(task.id)) return { task };
  const { tasks, next } = await get(`tasks/${task.id}/children`, { after: branches.get(task.id) });
  return { task, next, children: await Promise.all(tasks.map(loadBranch)) };
}

function branch({ task, children, next }, chosen) {
  const { id } = task;
  const fold = { style: 'fold', 'aria-expanded': String(!!children), 'aria-label': `Children of task ${id}` };
  return h('li', { 'data-key': id },
    h('div.line', { 'aria-current': id === chosen },
      task.has_children ? button('›', 'fold', id, fold) : h('span.fold'),
      h(`span.dot.${task.status}`, { role: 'img', 'aria-label': task.status, title: task.status }),
      h('a', { href: href({ task: id }) }, task.kind),
      h('span.clip.code.muted', {}, brief(task.input)),
      h('span.clip.code.result', {}, summary(task))),
    children && h('ul', {},
      branches.get(id) && h('li', {}, button('First children', 'turn', { id, after: null })),
      children.map(child => branch(child, chosen)),
      next && h('li', {}, button('More children', 'turn', { id, after: next }))));
}

export function detail({ task, tree, problem }) {
  const close = h('a.button', { href: href({ task: null }), 'aria-label': 'Close', 'aria-keyshortcuts': 'Escape' }, '✕');
  if (!task) return [h('div.card-head', {}, h('h2.spacer', {}, 'Task'), close), empty(problem)];
  const { id, status } = task;
  const section = (title, ...body) => h('section', { 'data-key': title }, h('h3', {}, title), body);
  const text = (title, json) => json && section(title, pretty(json),
    json.cut && h('p.muted', {}, 'This is the first 64 KiB. The download has all of it.'));
  const facts = Object.entries({
    Submitted: when(task.submitted_at),
    Started: task.started_at && when(task.started_at),
    Due: task.due_at && when(task.due_at),
    Finished: task.finished_at && when(task.finished_at),
    'Last round': elapsed(task),
    Attempt: task.attempt,
    Priority: task.priority,
    Key: task.key,
    Group: task.group,
    Metadata: task.meta.map(([name, value]) => `${name}=${value}`).join(', '),
    Node: task.node,
    Parent: task.parent && taskLink(task.parent),
    Root: task.root !== id && task.root !== task.parent && taskLink(task.root),
    Unread: task.unread_messages && count(task.unread_messages, 'message'),
  }).filter(([, value]) => value);
  const failure = ({ attempt, at, node, message, causes }) => h('li', {},
    h('span.muted', {}, `Attempt ${attempt}, `, when(at), `, on ${node}`),
    h('p.problem', {}, message),
    causes.map(cause => h('p', {}, 'caused by: ', cause)));
  return [
    h('div.card-head', {}, h('h2.line', {}, kindName(task.kind), h('span.muted', {}, `#${id}`)), badge(status),
      h('span.spacer'), close),
    h('div.tools', {},
      isLive(status) && button('Cancel', 'steer', { id, verb: 'cancel' }, { style: 'danger', 'data-key': 'cancel' }),
      (status === 'failed' || status === 'cancelled')
        && button('Requeue', 'steer', { id, verb: 'requeue' }, { style: 'primary', 'data-key': 'requeue' }),
      button('Download JSON', 'download', id, { 'data-key': 'download' })),
    h('dl', {}, facts.map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value)))),
    text(status === 'running' ? 'Live state' : 'State', task.state),
    text('Input', task.input),
    text('Output', task.output),
    task.failures.length > 0 && section('Failures', h('ol.failures', {}, task.failures.toReversed().map(failure))),
    tree.task.has_children && section('Tree', h('ul.tree', {}, branch(tree, id))),
  ];
}
