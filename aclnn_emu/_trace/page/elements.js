// Builds elements. Text only ever becomes a text node, so a name or a source line is never markup.

const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function html(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...present(children));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS(byId("strip").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
const chip = (hue, text) => html("span", `chip ${hue}`, text);
const quiet = (text) => html("span", "quiet", text);
const code = (text) => html("code", "", text);
const row = (...cells) => html("tr", "", cells.map((cell) => html("td", "", cell)));
const table = (rows) => rows.length > 0 && html("table", "", rows);
const headed = (title, content) => content && [html("h2", "", title), content];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// controls.js says what a click on each kind of `data` does.
function button(classes, content, data) {
  const element = html("button", classes, content);
  Object.assign(element.dataset, data);
  return element;
}

const link = (hue, text, step) => button(`chip ${hue}`, text, { step });

// Scrolls a panel to an element that is out of its view. scrollIntoView would move the page too.
function reveal(panel, element) {
  if (!element) return;
  const [outer, inner] = [panel, element].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    panel.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
  }
}

function byteSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
