// Building the page. A string only ever becomes a text node, so nothing that a user wrote can become markup.

export const find = (selector) => document.querySelector(selector);

/** `h("p.quiet", {title}, "text")`. Properties that start with `--` are CSS variables, and false children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element[name] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const shown = new WeakMap();

/** Redraws only if the data have changed, which keeps the reader's focus and selected text. */
export function show(element, data, draw) {
  const text = JSON.stringify(data);
  if (shown.get(element) !== text) fill(element, draw());
  shown.set(element, text);
}
