// What is chosen (a conversation, a run of it, a compaction of that), and the controls that choose.

let conversation, run;
const chart = new Chart(byId("chart"), byId("legend"), chooseRewrite);

function chooseConversation(index) {
  conversation = DATA.conversations[index];
  document.title = `${conversation.name} · foldlog report`;
  byId("name").textContent = conversation.name;
  byId("overview").textContent = conversation.overview;
  byId("cost-note").textContent = conversation.costNote;
  byId("runs").replaceChildren(...conversation.runs.map(runRow));
  byId("runs").rows[conversation.opensOn].querySelector("input").click();
}

function runRow(candidate) {
  const [policy, ...figures] = candidate.cells;
  const radio = html("input", { type: "radio", name: "run", "aria-label": `${policy}, window ${figures[0]}` });
  radio.onchange = () => chooseRun(candidate);
  const cell = (text, index) => {
    const heading = DATA.headings[index + 1], isBad = DATA.faults.includes(heading) && text !== "0";
    return html("td", { "data-heading": heading, class: isBad ? "bad" : "" }, text);
  };
  const row = html("tr", {}, html("th", { scope: "row" }, html("label", {}, radio, policy)), figures.map(cell));
  row.onclick = () => radio.checked || radio.click();
  return row;
}

function chooseRun(chosen) {
  run = chosen;
  const count = run.rewrites.length;
  chart.show(run);
  byId("controls").hidden = byId("sides").hidden = !count;
  byId("rewrite").replaceChildren(...run.rewrites.map(({ step }, index) =>
    new Option(`${figure(index + 1)} of ${figure(count)}, at request ${figure(step + 1)}`)));
  byId("story").textContent = "Nothing was compacted.";
  chooseRewrite(0);
  showLosses("missed", run.missed, ([step, name]) => {
    const inForce = run.rewrites.findLastIndex((rewrite) => rewrite.step <= step);
    return [button(`request ${figure(step + 1)}`, () => trace(name, inForce)), html("code", {}, name)];
  });
  showLosses("lost", run.lost, ([number, words]) => [button(`#${number}`, () => trace(words, run.rewrites.length - 1)), words]);
}

function showLosses(id, losses, contents) {
  byId(id).replaceChildren(...(losses.length ? [] : [html("p", { class: "good" }, "None.")]));
  appendRows(byId(id), losses, (loss) => html("p", {}, contents(loss)));
}

/** Goes to the compaction that took this text away: the latest, up to `last`, that shadowed it. */
function trace(text, last) {
  const pattern = patternFor((byId("find").value = text));
  const holds = (place) => pattern.test(wholeText(conversation.messages[place]));
  const index = run.rewrites.findLastIndex((rewrite, index) =>
    index <= last && (rewrite.shadowed.some(holds) || rewrite.shortened.some(([place]) => holds(place))));
  chooseRewrite(index < 0 ? last : index);
  byId("find").focus();
}

function chooseRewrite(index) {
  const rewrite = run.rewrites[index];
  if (!rewrite) return;
  byId("rewrite").selectedIndex = index;
  byId("previous").ariaDisabled = index === 0; // not `disabled`, which would drop the keyboard's focus
  byId("next").ariaDisabled = index === run.rewrites.length - 1;
  byId("story").textContent = storyOf(rewrite, run);
  chart.mark(index);
  showCompaction(conversation.messages, rewrite, byId("find").value);
}

const turnBy = (offset) => () => chooseRewrite(byId("rewrite").selectedIndex + offset);
byId("previous").onclick = turnBy(-1);
byId("next").onclick = turnBy(1);
byId("rewrite").onchange = byId("find").oninput = turnBy(0);
byId("headings").append(...DATA.headings.map((heading) => html("th", { scope: "col" }, heading)));
byId("files").hidden = DATA.conversations.length < 2;
byId("file").append(...DATA.conversations.map(({ name }) => new Option(name)));
byId("file").onchange = (event) => chooseConversation(event.target.selectedIndex);
chooseConversation(0);
