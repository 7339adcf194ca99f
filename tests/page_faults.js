// What a reader would find wrong with the page as it is now shown. `browser.faults_in` runs it.
() => {
  const faults = new Set();
  const LONGEST_WHOLE_WORD = 24, LEAST_CONTRAST = 4;
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.add("the page scrolls sideways");

  const paint = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = colour => {
    paint.fillStyle = colour;
    paint.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(value => (value / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const ancestors = element => element ? [element, ...ancestors(element.parentElement)] : [];
  const backgroundOf = element => ancestors(element).map(one => getComputedStyle(one).backgroundColor)
    .find(colour => colour !== "rgba(0, 0, 0, 0)") ?? "white";
  if (luminance(backgroundOf(document.querySelector("h1"))) < 0.5 !== matchMedia("(prefers-color-scheme: dark)").matches)
    faults.add("the page ignores the colour scheme");

  const range = document.createRange();
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, element = node.parentElement, text = node.data.trim();
    if (!text || !element.checkVisibility()) continue;

    for (const word of node.data.matchAll(/[!-\u2fff]+/g)) {  // Chinese and Japanese may break anywhere
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const lines = [...range.getClientRects()];
      if (word[0].length <= LONGEST_WHOLE_WORD && !element.closest(".long") && lines.some(line => line.top >= lines[0].bottom - 2))
        faults.add(`broken in the middle: ${word[0]}`);
      for (const holder of ancestors(element)) {
        const style = getComputedStyle(holder), box = holder.getBoundingClientRect();
        if (style.overflowX === "visible" && !holder.matches("html, .card, td, th, dd, li")) continue;
        const cutsBelow = style.overflowY === "hidden";  // scrolling down is natural, and sideways is not
        const isCut = line => line.left < box.left - 1 || line.right > box.right + 1
          || cutsBelow && (line.top < box.top - 2 || line.bottom > box.bottom + 2);
        if (lines.some(isCut)) faults.add(`clipped: ${word[0]}`);
      }
    }

    const style = getComputedStyle(element);
    const shades = [element instanceof SVGElement ? style.fill : style.color, backgroundOf(element)].map(luminance);
    if ((Math.max(...shades) + 0.05) / (Math.min(...shades) + 0.05) < LEAST_CONTRAST) faults.add(`too faint: ${text}`);
  }

  const overlap = (a, b) => Math.min(a.right, b.right) > Math.max(a.left, b.left) + 0.5
    && Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top) + 2;
  for (const chart of document.querySelectorAll("svg")) {
    if (!chart.checkVisibility()) continue;
    const parts = [...chart.querySelectorAll("circle, text")].map(part => [part.textContent || "a point", part.getBoundingClientRect()]);
    parts.forEach(([name, box], index) => parts.slice(index + 1).filter(([, other]) => overlap(box, other))
      .forEach(([other]) => faults.add(`${name} hides ${other}`)));
  }

  for (const link of document.querySelectorAll("a[href^='#']")) {
    const anchor = link.getAttribute("href").slice(1);
    if (!document.getElementById(anchor)) faults.add(`dead link: #${anchor}`);
  }
  return [...faults];
}
