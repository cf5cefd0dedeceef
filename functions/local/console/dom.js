// Finds and creates elements. Strings are never parsed as HTML, because file names are untrusted.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`index.html has no fitting #${id}`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves equal text alone, so that polling does not make a screen reader repeat it.
 * @param {HTMLElement} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** @type {(caption: string, headings: string[], rows: (Node | string)[][]) => HTMLElement} */
export function table(caption, headings, rows) {
  const head = element("thead", "", element("tr", "", ...headings.map((heading) => element("th", "", heading))));
  const body = rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell))));
  const whole = element("table", "", element("caption", "", caption), head, element("tbody", "", ...body));
  return element("div", `scrolls ${caption.toLowerCase()}`, whole);
}
