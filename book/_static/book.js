// Sphinx's search takes "AEA's" for two words, and would then mark every letter s on the page.
{
  const address = new URL(location);
  const query = address.searchParams.get("q");
  if (query) {
    address.searchParams.set("q", query.replace(/['’]s\b/gi, ""));
    history.replaceState(null, "", address);
  }
}

// It also ignores numbers, so "Table 1" and "Table 12" would give the same list.
// Put first the pages whose title holds the most of the query, with "table 1" as one word.
document.addEventListener("DOMContentLoaded", () => {
  if (!window.Scorer) return;
  const words = (text) => text.toLowerCase().match(/(?:table|figure) \d+|[\p{L}\p{N}]+/gu) ?? [];
  const query = words(new URLSearchParams(location.search).get("q") ?? "");
  Scorer.score = ([, title, , , score]) =>
    score + 100 * query.filter((word) => words(title).includes(word)).length;
});

// "ours" and "quoted" stay in view beside a row's label, so they must know how wide that is.
document.addEventListener("DOMContentLoaded", () => {
  const observer = new ResizeObserver((changes) => {
    for (const { target } of changes) {
      target.closest("table").style.setProperty("--tta-label", `${target.offsetWidth}px`);
    }
  });
  for (const label of document.querySelectorAll(".tta-cells tbody tr:first-child th.level0")) {
    observer.observe(label);
  }
});
