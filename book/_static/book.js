// Open a clicked figure at its full size, in a scrollable dialog. A click or Escape closes it.
function enlargeFigure(clickEvent) {
  const figureImage = clickEvent.target;
  if (!figureImage.matches("article figure > img, article figure > a > img")) return;
  clickEvent.preventDefault();

  const enlargedImage = new Image();
  enlargedImage.src = figureImage.src;
  enlargedImage.alt = figureImage.alt;

  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  dialog.append(enlargedImage);
  dialog.onclick = () => dialog.close();
  // The theme prevents the default action of Escape, which would close the dialog.
  dialog.onkeydown = (keyEvent) => {
    if (keyEvent.key === "Escape") dialog.close();
  };
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

// Return the prose of a page, or of the section at `anchor`, without its buttons and its code.
function extractProse(html, anchor) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const section = anchor ? page.getElementById(anchor.slice(1)) : null;
  const container = section ?? page.querySelector("article");
  for (const element of container.querySelectorAll(".headerlink, .cell_input, script, style")) {
    element.remove();
  }
  return container.textContent;
}

// Make Sphinx's search results quote only prose. `Search` exists only on the search page.
function overrideSearchExcerpts() {
  if (typeof Search !== "undefined") Search.htmlToText = extractProse;
}

// Keep each confidence interval of a table on one line, with non-breaking spaces.
function preventLineBreaksInIntervals() {
  for (const cell of document.querySelectorAll("table.dataframe td")) {
    cell.textContent = cell.textContent.replace(/(\(\S+) to (\S+\))/, "$1\u00a0to\u00a0$2");
  }
}

document.addEventListener("click", enlargeFigure);
document.addEventListener("DOMContentLoaded", overrideSearchExcerpts);
document.addEventListener("DOMContentLoaded", preventLineBreaksInIntervals);
