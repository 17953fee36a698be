// Draws a preview: its controls, its rows and its notes. The user's text only ever becomes text nodes.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

function drawControl({ option, label, value, auto, choices, doubted }, choose) {
  let input;
  if (choices) {
    input = element("select", {}, ...choices.map(([, name]) => new Option(name)));
    input.selectedIndex = choices.findIndex(([each]) => JSON.stringify(each) === JSON.stringify(value));
    input.onchange = () => choose({ [option]: choices[input.selectedIndex][0] });
  } else {
    input = element("input", { type: "number", min: 1, placeholder: auto, value: value ?? "" });
    input.onchange = () => choose({ [option]: input.value ? Number(input.value) : null });
  }
  input.ariaLabel = label;
  input.dataset.option = option;
  return element("label", { className: doubted ? "oi-doubted" : "" }, element("span", {}, label), input);
}

function drawRows({ columns, first, last, rows }) {
  const side = (at) => (/^(integer|float)$/.test(columns[at][1]) ? "oi-number" : "");
  const drawCell = (text, at) =>
    element("td", { className: `${side(at)} ${text === null ? "oi-muted" : ""}`, title: text ?? "no value" }, text ?? "–");
  // Rows have no numbers here, since notes and questions count the file's rows, not the table's.
  const drawRow = (cells) => element("tr", {}, element("th"), ...cells.map(drawCell));
  const heading = ([label, type], at) =>
    element(
      "th",
      { className: side(at), title: label },
      element("div", { className: label ? "" : "oi-muted" }, label || "(no label)"),
      element("div", { className: "oi-type" }, type),
    );
  const hasGap = rows > first.length + last.length;
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, element("th"), ...columns.map(heading))),
    element(
      "tbody",
      {},
      ...first.map(drawRow),
      hasGap && element("tr", { className: "oi-gap" }, element("th", {}, "⋮"), element("td", { colSpan: columns.length })),
      ...last.map(drawRow),
    ),
  );
}

function drawNote({ text, doubt, choices }, failed, choose) {
  const buttons = Object.entries(choices).map(([name, options]) =>
    element("button", { onclick: () => choose(options) }, name),
  );
  const sentence = element("span", failed ? { role: "alert" } : {}, text);
  return element("li", { className: failed ? "oi-failed" : doubt ? "oi-doubt" : "" }, sentence, " ", element("span", { className: "oi-choices" }, ...buttons));
}

function sizeOf({ rows, width, columns, failed }) {
  if (failed) return columns.length ? "as it is written" : "";
  if (rows === null) return "its first rows";
  const shown = width > columns.length ? `, the first ${columns.length} shown` : "";
  return `${counted(rows, "row")} × ${counted(width, "column")}${shown}`;
}
