// Draws every chart on the page, one at a time so that the page stays responsive.

function drawChart(element, figure) {
  const config = { responsive: true, displayModeBar: false };
  return Plotly.react(element, figure.data, figure.layout, config);
}

(async () => {
  for (const element of document.querySelectorAll("[data-figure]")) {
    await drawChart(element, JSON.parse(element.dataset.figure));
    await new Promise((resume) => setTimeout(resume));
  }
  document.documentElement.dataset.drawn = "true";
})();

// In a notebook's frame, a link to a section would load the notebook itself.
for (const link of document.querySelectorAll(".jumps a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
