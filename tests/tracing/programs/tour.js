// Uses the page of test_page.py's trace as a user would, and notes what it shows.
const noted = {};
seen.push(noted);
const one = (selector, words = "") => all(selector).find((each) => each.textContent.includes(words));
const place = () => [location.hash, text("position").split(" ")[0]];
const find = (query) => {
  one("#query").value = query;
  one("#query").dispatchEvent(new Event("input"));
  return all(".entry").map((each) => each.innerText.replace(/\s+/g, " "));
};
const follow = (title) => {
  click(one("#step tr", title).querySelector("button"));
  return `${one("#step .chip").innerText} ${one("#step h3").innerText}`;
};
const isWithin = (panel) => (element) => {
  const [outer, inner] = [one(panel), element].map((each) => each.getBoundingClientRect());
  return inner.top >= outer.top && inner.bottom <= outer.bottom && inner.left >= outer.left && inner.right <= outer.right;
};

noted.opened = [text("position").split(" ")[0], document.documentElement.dataset.theme];
const entries = history.length;
press("ArrowRight");
press("ArrowRight");
noted.stepped = [...place(), history.length - entries];
noted.firstRun = [text("findings"), text("notes")];

press("f");
noted.race = { address: location.hash, text: text("step"), lanes: text("lanes"), marks: all(".mark.error").length };
noted.race.inView = all("#strip .party, #strip .current").map(isWithin("#timeline"));
noted.race.fixInView = isWithin("#step")(one("#step h2", "Fix").nextSibling);

const shifts = [];
for (const deltaY of [0, -300]) {
  one("#strip").dispatchEvent(new WheelEvent("wheel", { deltaY }));
  shifts.push(one("#strip > g").transform.baseVal[0].matrix.e);
}
noted.panned = Math.round(shifts[1] - shifts[0]);

const party = one("#step button", "aclnnMul");
party.focus();
click(party);
noted.focusStays = one("#step").contains(document.activeElement);
noted.memory = text("state");
noted.links = ["planned by", "launched by", "runs as"].map(follow);

noted.matches = ["mul Stream 9", "mul block#2", "nothing"].map(find);
find("streamwaitevent");
click(one(".entry"));
noted.record = follow("waits for");

click(one("[data-tab=file]"));
noted.file = text("source");
click(one("#source .listing div", "Multiplication captured").querySelector("button"));
press("n");
press("n");
noted.captured = text("step");

click(one("[data-tab=findings]"));
noted.findings = all(".entry code").map((each) => each.innerText);
click(one(".entry", "use-after-free"));
click(one("#step button", "aclrtFree"));
noted.freeing = [one("#step li").innerText, one("#state .touched").innerText.replace(/\s+/g, " ")];

const luminance = (colour) => {
  const scale = colour.startsWith("rgb") ? 255 : 1;
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.match(/[\d.]+/g).map((part) => linear(part / scale));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
};
noted.contrasts = [];
for (const _ of ["light", "dark"]) {
  press("t");
  for (const hue of ["phase1", "phase2", "task", "wait", "copy", "other", "error"]) {
    const style = getComputedStyle(Object.assign(one("#step .chip"), { className: `chip ${hue}` }));
    const ratio = luminance(style.color) / luminance(style.backgroundColor);
    noted.contrasts.push(Math.max(ratio, 1 / ratio));
  }
}
