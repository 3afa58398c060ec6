// Marks above the slider: where in the whole run the findings and the matches of a search are.

const MOST_MARKS = 200;

function drawOverview(run, hits) {
  const share = (index) => index / Math.max(1, run.steps.length - 1);
  const mark = (step, hue) => {
    const element = button(`mark ${hue}`, "", { step: step.index });
    element.style.left = `${share(step.index) * 100}%`;
    return Object.assign(element, { title: `${step.index + 1}: ${step.name}`, tabIndex: -1 });
  };
  const spread = Map.groupBy(hits, (step) => Math.round(share(step.index) * MOST_MARKS));
  const found = run.findings.map((finding) => run.steps[finding.step]);
  fill(
    "marks",
    [...spread.values()].map(([first]) => mark(first, "hit phase2")),
    found.map((step) => mark(step, step.category)),
  );
}
