// The figures that a reader drives. A notebook shows a still, and names one of these with its data.
// Sliders and SVG are the browser's own, so they need no network and work by keyboard.
(() => {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const fixed = (value, digits = 2) =>
    (Number(value.toFixed(digits)) + 0).toFixed(digits).replace("-", "−");
  const shown = (name, value, digits) => `<span data-shows="${name}">${fixed(value, digits)}</span>`;

  // A pull is minus the gradient by a logit: the way in which a step on that loss moves it.
  function logits() {
    const controls = [
      ...[3, 1, 0].map((value, k) => ({ label: `Logit ${k}`, min: -5, max: 10, step: 0.1, value })),
      { label: "Add to all three", min: -5, max: 5, step: 0.1, value: 0 },
    ];
    const bar = (name, pull) => `<td>${shown(name, pull)}<div class="tta-pull"><i style="
      left: ${50 + 50 * Math.min(pull, 0)}%; width: ${50 * Math.abs(pull)}%"></i></div></td>`;
    function draw([z0, z1, z2, shift]) {
      const z = [z0, z1, z2].map((logit) => logit + shift);
      const E = -Math.log(sum(z.map(Math.exp)));
      const p = z.map((logit) => Math.exp(logit + E));
      const H = -sum(p.map((share) => share * Math.log(share)));
      const top = z.indexOf(Math.max(...z));
      const rows = p.map((share, k) => `<tr><th>${k}</th><td>${shown(`p ${k}`, share)}</td>
        ${bar(`entropy ${k}`, share * (Math.log(share) + H))}${bar(`energy ${k}`, share)}
        ${bar(`tcc ${k}`, (k === top) - share)}</tr>`);
      return `<p>The entropy is <b>${shown("entropy", H)}</b>, and the energy
        <b>${shown("energy", E)}</b>.</p>
        <table><tr><th>Class</th><th>Its share</th><th>Entropy's pull</th><th>Energy's pull</th>
        <th>TCC's pull</th></tr>${rows.join("")}</table>`;
    }
    return { controls, draw };
  }

  // `curves` has, by checkpoint and method, pairs of a rate and an accuracy.
  function rates({ curves, papers_rate: papersRate }) {
    const names = Object.keys(curves);
    const grid = [...new Set(names.flatMap((name) => curves[name].TENT.map(([lr]) => lr)))]
      .filter((rate) => names.every((name) => curves[name].TENT.some(([lr]) => lr === rate)))
      .sort((a, b) => a - b);
    const controls = [
      { label: "Checkpoint", choices: names },
      { label: "TENT's rate", steps: grid, value: grid.indexOf(papersRate) },
    ];
    function draw([name, rate]) {
      const at = (method, lr) => curves[name][method].find((point) => point[0] === lr)[1];
      const [tent, aea] = [at("TENT", rate), at("AEA", papersRate)];
      const best = Math.max(...curves[name].AEA.map((point) => point[1]));
      const [low, high] = [Math.floor(best) - 6, Math.floor(best) + 2];
      const x = (lr) => 55 + (260 * Math.log(lr / grid[0])) / Math.log(grid.at(-1) / grid[0]);
      const y = (accuracy) => 10 + (160 * (high - accuracy)) / (high - low);
      const line = (method) => `<polyline class="tta-${method}" points="${curves[name][method]
        .filter(([lr]) => grid.includes(lr)).map(([lr, value]) => `${x(lr)},${y(value)}`).join(" ")}"/>`;
      const ticks = [
        ...grid.map((lr) => `<text x="${x(lr)}" y="190" text-anchor="middle">${lr}</text>`),
        ...[0, 2, 4, 6, 8].map((k) => `<text x="4" y="${y(low + k) + 4}">${low + k} %</text>`),
      ];
      return `<p>TENT has <b>${shown("TENT", tent, 1)} %</b>. At the paper's rate AEA has
        ${shown("AEA", aea, 1)} %, a margin of <b>${shown("margin", aea - tent, 1)}</b>.
        At its own best rate it has ${shown("best", best, 1)} %.</p>
        <svg viewBox="0 0 340 210" role="img" aria-label="Accuracy by learning rate">
        <path class="tta-axis" d="M45 10V170H330"/>${ticks.join("")}
        <svg width="340" height="170">${line("TENT")}${line("AEA")}
        <circle class="tta-AEA" cx="${x(papersRate)}" cy="${y(aea)}" r="5"/>
        <circle class="tta-TENT" cx="${x(rate)}" cy="${y(tent)}" r="7"/></svg>
        <text x="185" y="207" text-anchor="middle">Learning rate</text>
        <text class="tta-TENT" x="60" y="20">TENT</text><text class="tta-AEA" x="110" y="20">AEA</text></svg>`;
    }
    return { controls, draw };
  }

  // Entropy's gradient is (1, 0).
  function gradients({ length, angle }) {
    const steps = [0.1, 0.3, 0.5, 1, 1.5, 2, 3, 10, 100, 10000];
    const controls = [
      { label: "Length of SSM's gradient", steps, value: steps.indexOf(length) },
      { label: "Its angle, in degrees", min: 0, max: 180, step: 5, value: angle },
    ];
    function arrow([dx, dy], kind) {
      const drawn = 85 * Math.min(Math.hypot(dx, dy), 1.9); // a longer one would leave the picture
      if (drawn < 1) return "";
      return `<path class="${kind}" d="M0 0H${drawn}m-8 -5l8 5l-8 5"
        transform="translate(170 175) rotate(${(-180 * Math.atan2(dy, dx)) / Math.PI})"/>`;
    }
    function draw([r, degrees]) {
      const [c, s] = [Math.cos, Math.sin].map((f) => f((degrees * Math.PI) / 180));
      const distance = 1 - 2 * r * c + r * r;
      const alpha = distance ? (r * r - r * c) / distance : 0;
      const weight = alpha === 0 ? 1 : Math.max(Math.min((1 - alpha) / alpha, 1), 0);
      const step = [1 + weight * r * c, weight * r * s];
      return `<p>λ₁ is <b>${shown("weight", weight, 4)}</b>, and SSM's share of the step is
        ${shown("share", weight * r)}. The step is (${shown("x", step[0])}, ${shown("y", step[1])}).</p>
        <svg viewBox="0 0 340 210" role="img" aria-label="The two gradients and the step, as arrows">
        ${arrow([1, 0], "tta-TENT")}${arrow([r * c, r * s], "tta-AEA")}${arrow(step, "tta-step")}
        <text class="tta-TENT" x="10" y="205">Entropy's gradient</text>
        <text class="tta-AEA" x="150" y="205">SSM's</text><text x="220" y="205">The step (dashed)</text></svg>`;
    }
    return { controls, draw };
  }

  function addControl(form, { label, choices, steps, ...range }) {
    const line = form.appendChild(document.createElement("label"));
    line.appendChild(document.createElement("span")).textContent = label;
    const input = line.appendChild(document.createElement(choices ? "select" : "input"));
    if (choices) {
      input.append(...choices.map((choice) => new Option(choice)));
      return () => input.value;
    }
    Object.assign(input, { type: "range" }, steps && { max: steps.length - 1 }, range);
    const beside = line.appendChild(document.createElement("span"));
    return () => {
      const value = steps ? steps[input.value] : Number(input.value);
      input.ariaValueText = beside.textContent = String(value).replace("-", "−");
      return value;
    };
  }

  document.addEventListener("DOMContentLoaded", () => {
    for (const still of document.querySelectorAll("[data-driven]")) {
      const { kind, ...data } = JSON.parse(still.dataset.driven);
      const { controls, draw } = { logits, rates, gradients }[kind](data);
      const figure = Object.assign(document.createElement("div"), { className: "tta-driven" });
      const readers = controls.map((control) => addControl(figure, control));
      const picture = figure.appendChild(document.createElement("div"));
      picture.ariaLive = "polite";
      figure.oninput = () => (picture.innerHTML = draw(readers.map((read) => read())));
      figure.oninput();
      still.replaceWith(figure);
    }
  });
})();
