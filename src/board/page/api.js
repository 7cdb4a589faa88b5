// Talks to the board's server. The token lasts as long as the tab, and is no cookie.

export const token = {
  get: () => sessionStorage.getItem('token'),
  set: value => sessionStorage.setItem('token', value),
};

export const search = parameters => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));

const url = (path, parameters = {}) => new URL(`api/${path}?${search(parameters)}`, document.baseURI);

/** Fails with the server's message and `status`, or without a status if the server cannot be reached. */
export async function request(path, parameters, options) {
  // No other site can add a header, so this one marks the request as the page's, whatever a proxy does to `Host`.
  const headers = { 'x-taskloom-board': '1' };
  if (token.get()) headers.authorization = `Bearer ${token.get()}`;
  const response = await fetch(url(path, parameters), { headers, ...options });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

export const get = async (path, parameters) =>
  (await request(path, parameters, { signal: AbortSignal.timeout(30_000) })).json();

export const post = async (path, parameters, body) => (await request(path, parameters, { method: 'POST', body })).json();

export const eventSource = parameters => new EventSource(url('events', { ...parameters, token: token.get() }));

/**
 * Follows every node's transitions for good. It tries a WebSocket first, which is outside a browser's six
 * connections to a host, and then server-sent events, which need nothing of a proxy.
 */
export async function follow({ onTick, onState }) {
  let after;
  const onFrame = ({ type, id, value }) => {
    after = id;
    if (type === 'event') onTick(value);
    else onState(true);
  };
  const onOpen = () => onState(true);
  for (;;) {
    const hasOpened = await overWebSocket(after, onOpen, onFrame);
    if (!hasOpened && !document.hidden) await overEventSource(after, onOpen, onFrame);
    onState(false);
    await new Promise(resolve => setTimeout(resolve, 1000));
  }
}

/** Resolves when the socket has closed, and says whether it ever opened. */
const overWebSocket = (after, onOpen, onFrame) => new Promise(resolve => {
  const socket = new WebSocket(url('events', { after, token: token.get() }).href.replace(/^http/, 'ws'));
  socket.onclose = () => resolve(false);
  socket.onopen = () => {
    socket.onclose = () => resolve(true);
    onOpen();
  };
  socket.onmessage = ({ data }) => onFrame(JSON.parse(data));
});

/** Resolves when the stream has ended. A tab that is hidden ends it, to leave its connection to the others. */
const overEventSource = (after, onOpen, onFrame) => new Promise(resolve => {
  const source = eventSource({ after });
  const end = () => {
    removeEventListener('visibilitychange', end);
    source.close();
    resolve();
  };
  addEventListener('visibilitychange', end);
  source.onerror = end;
  source.onopen = onOpen;
  source.onmessage = ({ lastEventId: id, data }) => onFrame({ type: 'event', id, value: JSON.parse(data) });
  source.addEventListener('reload', ({ lastEventId: id }) => onFrame({ type: 'reload', id }));
});
