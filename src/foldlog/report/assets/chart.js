/** Context size at each request, stacked by kind. For the keyboard it is a slider over the requests. */
class Chart {
  static MARGIN = { left: 44, right: 6, top: 20, bottom: 22 };

  constructor(element, legend, choose) {
    Object.assign(this, { element, legend, choose });
    const stepAt = (event) => {
      const x = event.clientX - element.getBoundingClientRect().left - Chart.MARGIN.left;
      return clamp(Math.floor((x / this.plotWidth) * this.length), 0, this.length - 1);
    };
    element.onpointermove = (event) => this.point(stepAt(event));
    element.onpointerleave = () => this.point(this.step);
    element.onclick = (event) => this.chooseNear(stepAt(event));
    element.onkeydown = (event) => this.press(event);
    new ResizeObserver(() => this.run && this.draw()).observe(element);
  }

  get length() { return this.run.totals.length; }
  get plotWidth() { return this.element.clientWidth - Chart.MARGIN.left - Chart.MARGIN.right; }
  x(step) { return Chart.MARGIN.left + (step / this.length) * this.plotWidth; }
  y(tokens) { return this.floor - (tokens / this.top) * (this.floor - Chart.MARGIN.top); }

  show(run) {
    Object.assign(this, { run, chosen: -1, step: run.totals.length - 1 });
    this.kinds = [...DATA.kinds.keys()].filter((kind) => run.sizes[kind].some(Boolean));
    this.element.setAttribute("aria-valuemax", this.length);
    this.draw();
  }

  mark(index) {
    Object.assign(this, { chosen: index, step: Math.min(this.run.rewrites[index].step, this.length - 1) });
    this.draw();
  }

  chooseNear(step) {
    const distances = this.run.rewrites.map((rewrite) => Math.abs(rewrite.step - step - 0.4));
    if (distances.length) this.choose(distances.indexOf(distances.reduce((a, b) => Math.min(a, b))));
    else this.point((this.step = step));
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const leap = Math.ceil(this.length / 10);
    const move = { ArrowLeft: -1, ArrowRight: 1, PageDown: -leap, PageUp: leap, Home: -Infinity, End: Infinity }[event.key];
    const turn = { ArrowDown: -1, ArrowUp: 1 }[event.key];
    if (move) this.point((this.step = clamp(this.step + move, 0, this.length - 1)));
    else if (turn) this.choose(this.chosen + turn);
    else if (event.key === "Enter") this.chooseNear(this.step);
    else return;
    event.preventDefault();
  }

  /** At most one column a pixel. Each shows the largest request in it, so that no peak is lost. */
  columns() {
    const { totals } = this.run, count = clamp(Math.floor(this.plotWidth), 1, this.length);
    return Array.from({ length: count }, (_, column) => {
      const from = Math.floor((column * this.length) / count), until = Math.floor(((column + 1) * this.length) / count);
      let step = from;
      for (let other = from; other < until; other++) if (totals[other] > totals[step]) step = other;
      return { step, left: this.x(from).toFixed(1), right: this.x(until).toFixed(1) };
    });
  }

  draw() {
    const { run, element } = this, columns = this.columns();
    const peak = Math.max(1, ...columns.map(({ step }) => run.totals[step]));
    this.floor = element.clientHeight - Chart.MARGIN.bottom;
    this.top = 1.08 * Math.max(peak, run.window <= 4 * peak ? run.window : 0); // a far window would flatten the rest
    this.cursor = svg("line", { class: "cursor", y1: Chart.MARGIN.top, y2: this.floor });
    element.replaceChildren(svg(
      "svg", { width: element.clientWidth, height: element.clientHeight, "aria-hidden": true },
      this.axes(), this.areas(columns), this.uncompacted(columns),
      this.limit("window", run.window), this.limit("budget", run.budget), this.cursor, this.marks(),
    ));
    this.point(this.step);
  }

  across(tokens, className) {
    return svg("line", { class: className, x1: this.x(0), x2: this.x(this.length), y1: this.y(tokens), y2: this.y(tokens) });
  }

  axes() {
    const ticks = (most, count) => {
      const power = 10 ** Math.floor(Math.log10(Math.max(1, most / count)));
      const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= most / count);
      return Array.from({ length: Math.floor(most / gap) + 1 }, (_, index) => index * gap);
    };
    const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
    const steps = ticks(this.length, Math.max(2, this.plotWidth / 80))
      .filter((step) => this.x(step) > this.x(0) + 70 && this.x(step - 0.5) < this.x(this.length) - 12);
    return [
      ...ticks(this.top, 5).flatMap((tokens) => [this.across(tokens, "grid"), label(this.x(0) - 6, this.y(tokens) + 4, "end", brief(tokens))]),
      ...steps.map((step) => label(this.x(step - 0.5), this.floor + 16, "middle", figure(step))),
      label(this.x(0), this.floor + 16, "start", "request"),
    ];
  }

  /** Each kind is filled from the floor to the top of its layer, and the lower ones are painted over it. */
  areas(columns) {
    const heights = columns.map(() => 0);
    return this.kinds.map((kind) => {
      const outline = columns.map(({ step, right }, column) => {
        heights[column] += this.run.sizes[kind][step];
        return `V${this.y(heights[column]).toFixed(1)}H${right}`;
      });
      return svg("path", { class: `area ${DATA.kinds[kind]}`, d: `M${this.x(0)} ${this.floor}${outline.join("")}V${this.floor}Z` });
    }).reverse();
  }

  uncompacted(columns) {
    const points = [];
    for (const { step, left, right } of columns.filter(({ step }) => step >= this.run.rewrites[0]?.step)) {
      const tokens = this.run.uncompacted[step], y = this.y(Math.min(tokens, this.top));
      points.push(`${left},${y}`);
      if (tokens > this.top) break;
      points.push(`${right},${y}`);
    }
    return svg("polyline", { class: "uncompacted", points: points.join(" ") });
  }

  limit(name, tokens) {
    if (!tokens || (tokens > this.top && name === "budget")) return [];
    const isAbove = tokens > this.top, y = this.y(Math.min(tokens, this.top)) - 4;
    const text = `${name} ${figure(tokens)}${isAbove ? ", far above" : ""}`;
    return [!isAbove && this.across(tokens, "limit"), svg("text", { class: "limit-label", x: this.x(0) + 4, y }, text)];
  }

  marks() {
    const { rewrites } = this.run, half = clamp(this.plotWidth / rewrites.length / 3, 0.5, 5);
    const wedge = ({ step }, size) => `M${this.x(step) - size} 4h${2 * size}l${-size} 9Z`;
    const chosen = rewrites[this.chosen];
    return [
      svg("path", { class: "marks", d: rewrites.map((rewrite) => wedge(rewrite, half)).join("") }),
      chosen && svg("path", { class: "chosen", d: `${wedge(chosen, 6)}M${this.x(chosen.step)} 12V${this.floor}` }),
    ];
  }

  point(step) {
    const { run } = this, x = this.x(step + 0.5);
    filled(this.cursor, { x1: x, x2: x, opacity: step === run.rewrites[this.chosen]?.step ? 0 : 1 }, []);
    const where = `Request ${figure(step + 1)} of ${figure(this.length)}, after message #${run.history[step]}: `;
    const size = counted(run.totals[step], "token");
    const key = (className, label, tokens) => html("li", { class: `key ${className}` }, `${label} `, html("b", {}, figure(tokens)));
    this.legend.replaceChildren(
      html("li", {}, where, html("b", {}, size)),
      ...this.kinds.map((kind) => {
        const name = DATA.kinds[kind];
        return key(name, name === "system" ? "system and tools" : LABELS[name], run.sizes[kind][step]);
      }),
      ...(run.rewrites.length ? [key("dotted", "without compaction", run.uncompacted[step])] : []),
    );
    filled(this.element, { "aria-valuenow": step + 1, "aria-valuetext": where + size }, []);
  }
}
