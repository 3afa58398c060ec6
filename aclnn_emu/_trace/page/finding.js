// The panel of a finding.

const OF_ORDER = ["stream.race", "stream.missing-sync", "memory.use-after-free"];

// The picture can show a task safely done, although nothing in the program made it so.
function whyOrderDeceives(run, finding) {
  const [earlier] = finding.blamed.toSorted((a, b) => a.index - b.index);
  if (!OF_ORDER.includes(finding.rule) || earlier?.kind !== "task") return null;
  const cause =
    run.schedule === "eager"
      ? "The eager schedule runs each task as soon as it is queued"
      : "This schedule happened to run it early";
  return html(
    "p",
    "",
    `The picture shows task ${earlier.number} done in time, but nothing in the program makes sure of that. `,
    `${cause}; a card may run it much later. `,
    run.schedule !== "late" && ["Try ", html("code", "flag", "--schedule late"), "."],
  );
}

function findingReport(run, finding, hue) {
  const partyRow = ({ role, name, note, shownAt }, index) => {
    const partyHue = index < 2 ? hue : "other";
    const who = shownAt === null ? chip(partyHue, name) : link(partyHue, name, shownAt);
    return row(quiet(role), [who, " ", note]);
  };
  const times = finding.count > 1 && quiet(counted(finding.count, "time"));
  return [
    html("div", "heading", html("h3", "", finding.rule), chip(hue, finding.severity), times),
    html("p", `lesson ${hue}`, finding.message),
    finding.detail && html("p", "quiet", finding.detail),
    headed("Fix", html("p", "", finding.fix)),
    headed("Why it is a mistake", whyOrderDeceives(run, finding)),
    headed("Parties", table(finding.parties.map(partyRow))),
  ];
}
