// One compaction: what the model saw, beside what that shadowed.

const PREVIEW_LENGTH = 160, MAX_MARKS = 500;

const wholeText = (message) => message.parts.map(([, text]) => text).join("\n");

/** Literal and blind to case. Any white space matches any other, as it does in the scores. */
function patternFor(query) {
  const words = query.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return query.trim() ? new RegExp(`(${words.join("\\s+")})`, "i") : null;
}

function marked(text, pattern) {
  if (!pattern) return [text];
  const pieces = text.split(pattern, 2 * MAX_MARKS);
  const rest = text.slice(pieces.join("").length);
  return [...pieces.map((piece, index) => (index % 2 ? html("mark", {}, piece) : piece)), rest];
}

function checkpointView(message, pattern) {
  const pieces = wholeText(message).split(/^(## .*)$/m);
  return html("pre", {}, pieces.flatMap((piece, index) => (index % 2 ? html("b", {}, marked(piece, pattern)) : marked(piece, pattern))));
}

/** The text is laid out only when the row is opened. */
function messageRow(message, pattern, badge) {
  const parts = message.parts.filter(([, text]) => text);
  const [kind, text] = ["user", "error", "call"].map((wanted) => parts.find(([kind]) => kind === wanted)).find(Boolean)
    ?? parts.at(-1) ?? [message.parts[0]?.[0] ?? "assistant", ""];
  const source = pattern ? wholeText(message) : text, from = pattern ? Math.max(0, source.search(pattern) - 16) : 0;
  const row = html("details", {}, html(
    "summary", {},
    html("span", { class: "number" }, kind === "checkpoint" ? "" : `#${message.number}`),
    html("span", { class: `key ${kind}` }, LABELS[kind]),
    html("span", { class: "preview" }, from ? "…" : "", marked(source.slice(from, from + PREVIEW_LENGTH), pattern)),
    badge,
    html("span", { class: "muted", title: "tokens" }, figure(message.tokens)),
  ));
  const fill = () => row.append(...parts.map(([kind, text]) => html("pre", { class: kind }, marked(text, pattern))));
  row.addEventListener("toggle", fill, { once: true });
  return row;
}

function storyOf(rewrite, run) {
  const acts = [
    rewrite.span && `messages #${rewrite.span[0]} to #${rewrite.span[1]} became a checkpoint`,
    rewrite.shortened.length && `${counted(rewrite.shortened.length, "message")} had to be shortened`,
  ];
  const when = rewrite.step < run.totals.length ? `Before request ${figure(rewrite.step + 1)}` : "At the end";
  return `${when}, ${acts.filter(Boolean).join(" and ")}: from ${figure(rewrite.before)} to ${figure(rewrite.after)} tokens.`;
}

function showCompaction(messages, rewrite, query) {
  const pattern = patternFor(query), matches = (place) => !pattern || pattern.test(wholeText(messages[place]));
  const tokens = (places) => counted(places.reduce((sum, place) => sum + messages[place].tokens, 0), "token");
  const note = (className, text) => html("span", { class: className }, text);
  const shortened = rewrite.shortened.map(([, place]) => place), originals = rewrite.shortened.map(([place]) => place);
  const saw = rewrite.checkpoint === null ? shortened : [rewrite.checkpoint, ...shortened];
  const shadowed = [...rewrite.shadowed, ...originals], found = shadowed.filter(matches);

  byId("saw-note").textContent = pattern ? (saw.some(matches) ? "holds that text" : "does not hold that text") : tokens(saw);
  byId("saw").replaceChildren(...(rewrite.checkpoint === null ? [] : [checkpointView(messages[rewrite.checkpoint], pattern)]));
  appendRows(byId("saw"), shortened, (place) =>
    Object.assign(messageRow(messages[place], pattern, note("muted", "shortened")), { open: rewrite.checkpoint === null }));
  byId("saw").scrollTop = (byId("saw").querySelector("mark")?.offsetTop ?? 0) - 60;

  const all = counted(shadowed.length, "message");
  byId("shadowed-note").textContent = pattern ? `found in ${figure(found.length)} of ${all}` : `${tokens(shadowed)} in ${all}`;
  byId("shadowed").replaceChildren();
  byId("shadowed").scrollTop = 0;
  appendRows(byId("shadowed"), found, (place) => {
    const quoted = rewrite.quoted[place];
    const badge = originals.includes(place) ? note("muted", "in full")
      : quoted !== undefined && (quoted ? note("good", "quoted") : note("bad", "not quoted"));
    return messageRow(messages[place], pattern, badge);
  });
}
