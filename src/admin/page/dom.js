// Builds elements, and brings the document up to date with as few changes as it can.

/**
 * @typedef {Node | string | null | undefined | false} Leaf
 * @typedef {Leaf | Children} Child
 * @typedef {{[index: number]: Child, length: number}} Children Arrays, nested at will.
 * @typedef {Record<string, string | number | null | undefined>} Attributes
 */

// Controls and direction marks would let a name hide or reorder the text around it.
const INVISIBLE = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}]/gu;

/**
 * An HTML element. A string always becomes text. `data-key` identifies it to {@link patch}.
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * An element that index.html must have.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`${selector} is not a ${type.name}`);
}

/**
 * Makes `parent` hold `children`. Nodes that are there already are kept, and with them the
 * focus, the scroll position and whether a `<details>` is open.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  patchChildren(parent, toNodes(children));
}

/** @param {Element} element */
export function hasSelection(element) {
  const selection = getSelection();
  return selection?.isCollapsed === false && selection.getRangeAt(0).intersectsNode(element);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function toNodes(child) {
  if (!child) return [];
  if (child instanceof Node) return [child];
  if (typeof child !== "string") return Array.from(child).flatMap(toNodes);
  return [new Text(child.replace(INVISIBLE, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`))];
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((node) => {
    const kept = spare.get(identity(node))?.shift();
    if (kept) patchNode(kept, node);
    return kept ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // A node that is moved loses the focus, so the others move around that one.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * @param {Node} kept
 * @param {Node} wanted
 */
function patchNode(kept, wanted) {
  if (kept.isEqualNode(wanted)) return;
  if (!(kept instanceof Element && wanted instanceof Element)) {
    kept.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  patchChildren(kept, [...wanted.childNodes]);
}
