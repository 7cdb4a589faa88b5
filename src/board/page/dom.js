// Builds elements and patches the page with them. Strings only ever become text nodes or attribute values.

const SVG = new Set(['svg', 'g', 'rect', 'line', 'text', 'title']);

export const $ = selector => document.querySelector(selector);

const nodes = children => children.flat(Infinity).filter(child => child || child === 0);

/** `tag` may carry classes, as in `td.number`. Attributes and children that are false or null are left out. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split('.');
  const element = SVG.has(name)
    ? document.createElementNS('http://www.w3.org/2000/svg', name)
    : document.createElement(name);
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (value !== false && value != null) element.setAttribute(key, value);
  }
  element.append(...nodes(children));
  return element;
}

/** A button whose click main.js passes to the action of this name. */
export const button = (label, action, argument, { style, ...attributes } = {}) =>
  h(style ? `button.${style}` : 'button',
    { type: 'button', 'data-action': action, 'data-argument': JSON.stringify(argument ?? null), ...attributes }, label);

export const card = (title, tools, ...body) =>
  h('section.card', { 'data-key': title }, h('div.card-head', {}, h('h2', {}, title), tools), body);

export const empty = text => h('p.empty', {}, text);

/** Each column is a heading, with its classes after a `|`. */
export function table(columns, rows) {
  const heading = column => {
    const [label, classes] = column.split('|');
    return h(classes ? `th.${classes}` : 'th', { scope: 'col' }, label);
  };
  return h('div.scroll', {}, h('table', {}, h('thead', {}, h('tr', {}, columns.map(heading))), h('tbody', {}, rows)));
}

/** Makes `parent`'s children match these, touching only what differs, so focus, scrolling and selection stay. */
export function patch(parent, ...children) {
  const keyOf = node => node.dataset?.key;
  const wanted = nodes(children).map(child => (child instanceof Node ? child : document.createTextNode(child)));
  const keyed = new Map([...parent.children].map(child => [keyOf(child), child]));
  const unkeyed = [...parent.childNodes].filter(child => keyOf(child) === undefined);
  const result = wanted.map(fresh => {
    const old = keyOf(fresh) === undefined ? unkeyed.shift() : keyed.get(keyOf(fresh));
    return old?.nodeName === fresh.nodeName ? update(old, fresh) : fresh;
  });
  const kept = new Set(result);
  [...parent.childNodes].filter(child => !kept.has(child)).forEach(child => child.remove());
  let place = parent.firstChild;
  for (const node of result) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  old.getAttributeNames().filter(name => !fresh.hasAttribute(name)).forEach(name => old.removeAttribute(name));
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
  return old;
}
