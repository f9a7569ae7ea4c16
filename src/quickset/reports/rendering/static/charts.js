// Draws every chart on the page, one at a time so that the page stays responsive.

const LEAST_PLOT_PIXELS = 160, USUAL_MARGINS = 85;

// Plotly takes the room for legends and labels from the plot. Here the chart grows instead.
async function drawChart(element, figure) {
  const least = figure.layout.meta?.least_pixels ?? LEAST_PLOT_PIXELS;
  if (element.offsetHeight < least + USUAL_MARGINS) element.style.minHeight = `${least + USUAL_MARGINS}px`;
  await Plotly.react(element, figure.data, figure.layout, { displayModeBar: false });
  if (!element.dataset.watched) followSize(element);
  for (let tries = 0; tries < 3 && element.offsetHeight; tries++) {
    const lack = least - element.querySelector(".nsewdrag").getBoundingClientRect().height;
    if (lack < 1) break;
    element.style.minHeight = `${element.offsetHeight + lack}px`;
    await fitToElement(element);
  }
}

function fitToElement(element) {
  const size = `${element.offsetWidth} ${element.offsetHeight}`;
  if (size === element.dataset.watched || !element.offsetWidth) return;
  element.dataset.watched = size;
  return Plotly.relayout(element, { width: element.offsetWidth, height: element.offsetHeight });
}

// A chart also changes size with the window, and with its neighbours.
function followSize(element) {
  element.dataset.watched = `${element.offsetWidth} ${element.offsetHeight}`;
  new ResizeObserver(() => fitToElement(element)).observe(element);
}

async function drawCharts(within) {
  for (const element of within.querySelectorAll("[data-figure]")) {
    if (element.isConnected) await drawChart(element, JSON.parse(element.dataset.figure));
    await new Promise((resume) => setTimeout(resume));
  }
  within.dataset.drawn = "true";
}

drawCharts(document.documentElement);

// In a notebook's frame, a link to a section would load the notebook itself.
for (const link of document.querySelectorAll(".jumps a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
