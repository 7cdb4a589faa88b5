// What the page shows is in the URL's fragment, so every view can be linked to and the back button works.

import { search } from './api.js';

export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The link to the present view with these changes. */
export const href = changes => `#${search({ ...route(), ...changes })}`;

export const go = changes => location.assign(href(changes));
