// Talks to the board's server. The token lasts as long as the tab, and is no cookie.

export const token = {
  get: () => sessionStorage.getItem('token'),
  set: value => sessionStorage.setItem('token', value),
};

export const search = parameters => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));

const url = (path, parameters = {}) => new URL(`api/${path}?${search(parameters)}`, document.baseURI);

/** Fails with the server's message and `status`, or without a status if the server cannot be reached. */
export async function request(path, parameters, options) {
  const headers = token.get() ? { authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(url(path, parameters), { headers, ...options });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

export const get = async (path, parameters) =>
  (await request(path, parameters, { signal: AbortSignal.timeout(30_000) })).json();

export const post = async (path, parameters, body) => (await request(path, parameters, { method: 'POST', body })).json();

export const eventSource = parameters => new EventSource(url('events', { ...parameters, token: token.get() }));

/** Follows every node's transitions for good. A WebSocket is outside a browser's six connections to a host. */
export function follow({ onTick, onState }, after) {
  const address = url('events', { after, token: token.get() });
  const socket = new WebSocket(address.href.replace(/^http/, 'ws'));
  socket.onopen = () => onState(true);
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    after = frame.id;
    if (frame.type === 'event') onTick(frame.value);
    else onState(true);
  };
  socket.onclose = () => {
    onState(false);
    setTimeout(follow, 1000, { onTick, onState }, after);
  };
}
