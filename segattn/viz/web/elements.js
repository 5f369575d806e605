// Making HTML elements. Text is only ever added as text, so no name can become markup.

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

export function labelled(text, control, ...others) {
  control.setAttribute("aria-label", text);
  return element("label", {}, element("span", {}, text), control, ...others);
}

export function button(text, title, onclick) {
  return element("button", { type: "button", title, onclick }, text);
}

/** A menu of [text, value] pairs. Its `show(value)` selects the entry that has this value, or else none. */
export function menu(entries, onChoice) {
  const select = element("select", { onchange: () => onChoice(entries[select.selectedIndex][1]) });
  select.append(...entries.map(([text]) => element("option", {}, text)));
  select.show = (wanted) => (select.selectedIndex = entries.findIndex(([, value]) => String(value) === String(wanted)));
  return select;
}

/** A slider, which acts while it moves, or a box for a number, which acts once it is entered. */
export function numberInput(type, properties, onNumber) {
  const input = element("input", { type, ...properties });
  input.addEventListener(type === "range" ? "input" : "change", () => onNumber(input.valueAsNumber));
  return input;
}

export function checkbox(onToggle) {
  const input = element("input", { type: "checkbox", onchange: () => onToggle(input.checked) });
  return input;
}
