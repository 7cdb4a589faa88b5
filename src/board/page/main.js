// Keeps the page equal to the store, and carries out what the visitor asks for.
//
// Nothing shown about tasks is built from events: a tick only says that it is time to read the store again.

import { follow, get, post, request, token } from './api.js';
import { addTick, startChart } from './chart.js';
import { branches, detail, loadDetail } from './detail.js';
import { $, button, h, patch } from './dom.js';
import { clock, count, pretty, shade } from './format.js';
import { alert, alerts, kinds, throughput, tiles, total } from './overview.js';
import { go, href, route } from './route.js';
import { addActivity, channels, followChannel, nodes, schedules } from './system.js';
import { loadRunning, loadTasks, running, taskList } from './tasks.js';

/** The least time between two readings, in milliseconds. */
const PACE = 300;
/** Pauses, purges, nodes and schedules make no tick, so the store is also read this often. */
const POLL = 1000;
/** The list stands still for this long after the visitor moved in it, so that a row can be hit. */
const HOLD = 1500;

const state = { overview: null, atWork: null, page: null, detail: null, channels: null, problem: null, live: false };
let [stale, urgent, heldUntil, wake, ticks] = [true, true, 0, () => {}, []];

function refresh() {
  [stale, urgent] = [true, true];
  wake();
}

/** A wrong id or cursor is a problem of one part of the page, not of all. */
const orProblem = (promise, rest) => promise.catch(error => {
  if (error.status === 400 || error.status === 404) return { ...rest, problem: error.message };
  throw error;
});

async function load(shown, held) {
  const [overview, atWork, page, detail, channels] = await Promise.all([
    get('overview'),
    held && state.atWork ? state.atWork : !shown.view && loadRunning(shown),
    held && state.page ? state.page : !shown.view && orProblem(loadTasks(shown), { tasks: [] }),
    shown.task && orProblem(loadDetail(shown.task)),
    shown.view === 'channels' && get('channels'),
  ]);
  // The time was read before the slowest answer came, so small differences say nothing about the clocks.
  if (Math.abs(overview.now - clock.now()) > 1000) clock.offset = overview.now - Date.now();
  overview.kinds.forEach(({ name }) => shade(name));
  if (!held) ticks.splice(0).forEach(addActivity);
  followChannel(channels || null, shown.channel, () => (stale = true));
  return { overview, atWork, page, detail, channels, problem: null };
}

function view(shown) {
  const { overview } = state;
  if (shown.view === 'schedules') return schedules(overview);
  if (shown.view === 'nodes') return nodes(overview);
  if (shown.view === 'channels') return state.channels && channels(state.channels, shown);
  const figures = h('div.figures', {}, throughput(shown), kinds(overview, shown));
  return [tiles(overview, shown), figures, state.page && [running(state.atWork), taskList(overview, state.page, shown)]];
}

function render(shown) {
  const { overview, problem, live } = state;
  const focused = document.activeElement.closest('#list, #detail');
  const closing = !$('#detail').hidden && !state.detail && $('#list [aria-current] a');
  const tab = (view, label) => h('a', { href: view ? `#view=${view}` : '#', 'aria-current': shown.view === view && 'page' }, label);
  patch($('#tabs'), tab(undefined, 'Tasks'), tab('schedules', 'Schedules'), tab('channels', 'Channels'), tab('nodes', 'Nodes'));
  patch($('#tools'),
    h(live ? 'span.link.completed' : 'span.link.failed', {}, h('span.dot'), live ? 'Live' : 'Connecting'),
    overview?.offers.length > 0 && button('Submit a task', 'compose', null, { style: 'primary' }));
  patch($('#alerts'), problem && alert('failed', problem), overview && alerts(overview));
  if (overview) patch($('#view'), view(shown));
  const opening = $('#detail').hidden && state.detail;
  $('#detail').hidden = !state.detail;
  patch($('#detail'), state.detail && detail(state.detail));
  if (opening) $('#detail').focus({ preventScroll: true });
  else if (closing) closing.focus({ preventScroll: true });
  // What had the focus has gone, and the keyboard should not have to start again from the top.
  else if (document.activeElement === document.body) focused?.focus({ preventScroll: true });
}

const sleep = millis => new Promise(resolve => {
  wake = resolve;
  setTimeout(resolve, millis);
});

async function run() {
  for (let last = 0; ;) {
    let took = 0;
    if (urgent || (!document.hidden && (stale || performance.now() - last >= POLL))) {
      const [shown, held] = [route(), !urgent && performance.now() < heldUntil];
      [stale, urgent, last] = [held, false, performance.now()];
      try {
        Object.assign(state, await load(shown, held));
      } catch (error) {
        if (error.status === 401) await logIn();
        else state.problem = error.status ? error.message : 'The board cannot be reached, so this may be out of date.';
      }
      render(shown);
      took = performance.now() - last;
    }
    // A slow store or a slow browser is asked less often.
    if (!urgent) await sleep(Math.min(Math.max(PACE, 3 * took), 3000));
  }
}

/** Shows a dialog, and says whether it was answered with yes. */
function ask(dialog) {
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise(resolve => (dialog.onclose = () => resolve(dialog.returnValue === 'yes')));
}

async function logIn() {
  $('#login .problem').textContent = token.get() ? 'That token was not accepted.' : '';
  if (await ask($('#login'))) token.set($('#login input').value);
  urgent = true;
}

let toastTimer;

function toast(text) {
  $('#toast').textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($('#toast').textContent = ''), 5000);
}

const DONE = { cancel: 'Cancelled', requeue: 'Requeued', purge: 'Purged', pause: 'Paused', resume: 'Resumed' };
const CONSEQUENCES = {
  cancel: 'Their descendants are cancelled too.',
  requeue: 'Each runs again, with all its attempts.',
  purge: 'Each tree that has ended is deleted for good, with its results and keys. A child goes only with its root.',
};

const actions = {
  async steer({ id, verb }) {
    const { changed } = await post(`tasks/${id}/${verb}`);
    toast(changed ? `${DONE[verb]} task ${id}.` : `Task ${id} had already moved on.`);
  },
  async toggle({ sort, verb, name }) {
    await post(`${sort}/${verb}`, { name });
    toast(`${DONE[verb]} ${name}.`);
  },
  async bulk({ label, verb, kind, status }) {
    const tasks = count(total(state.overview, kind, status), `${status} task`);
    $('#question').textContent = `${label}: ${tasks} of ${kind == null ? 'every kind' : `kind ${kind}`}?`;
    [$('#consequence').textContent, $('#yes').textContent] = [CONSEQUENCES[verb], label];
    if (!(await ask($('#confirm')))) return;
    toast(`${DONE[verb]} ${count((await post(`tasks/${verb}`, { kind, status })).changed, 'task')}.`);
  },
  async compose() {
    const { offers } = state.overview;
    const { kind, input } = $('#submit form').elements;
    kind.onchange = () => (input.value = pretty({ text: offers[kind.selectedIndex].example }).textContent);
    patch(kind, offers.map(offer => h('option', { value: offer.kind }, offer.kind)));
    if (!input.value) kind.onchange();
    $('#submit .problem').textContent = '';
    while (await ask($('#submit'))) {
      try {
        return go({ task: (await post('kinds/submit', { name: kind.value }, input.value)).id });
      } catch (error) {
        $('#submit .problem').textContent = error.message;
      }
    }
  },
  async download(id) {
    const href = URL.createObjectURL(await (await request(`tasks/${id}/record`)).blob());
    h('a', { href, download: `task-${id}.json` }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  },
  fold: id => branches.delete(id) || branches.set(id, null),
  turn: ({ id, after }) => branches.set(id, after),
};

addEventListener('click', async ({ target }) => {
  const { action, argument } = target.closest('[data-action]')?.dataset ?? {};
  if (action) {
    await Promise.resolve(actions[action](JSON.parse(argument))).catch(error => toast(error.message));
    refresh();
  } else if (!target.closest('a') && getSelection().isCollapsed) {
    target.closest('tr.task')?.querySelector('a').click();
  }
});

const hold = () => (heldUntil = performance.now() + HOLD);

addEventListener('pointermove', ({ target }) => target.closest?.('#list, .running-now') && hold());

addEventListener('keydown', event => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || $('dialog[open]')) return;
  const step = { j: 1, k: -1, ...(target.closest('#list') && { ArrowDown: 1, ArrowUp: -1 }) }[key];
  if (key === 'Escape') go({ task: null });
  else if (target.id === 'find') {
    if (key === 'Enter') go({ task: target.value.replace('#', '').trim() || null });
  } else if (key === '/') {
    event.preventDefault();
    $('#find')?.select();
  } else if (step) {
    event.preventDefault();
    const links = [...document.querySelectorAll('#list a')];
    const from = links.includes(target) ? target : $('#list [aria-current] a');
    links[Math.max(0, links.indexOf(from) + step)]?.focus();
  }
  if (document.activeElement.closest('#list')) hold();
});

addEventListener('hashchange', refresh);
addEventListener('visibilitychange', refresh);

if (route().token) {
  // A token has no spaces, so each was a plus sign in the link, as in base64.
  const linked = route().token.replaceAll(' ', '+');
  // Other characters cannot go in a header, so no request would be sent and the page would never ask.
  if (/^[!-~]+$/.test(linked)) token.set(linked);
  history.replaceState(null, '', href({ token: null }));
}
follow({
  onTick(tick) {
    addTick(tick);
    ticks = [...ticks.slice(-50), tick];
    stale = true;
  },
  onState(live) {
    if (live) startChart();
    state.live = live;
    stale = true;
  },
});
run();
