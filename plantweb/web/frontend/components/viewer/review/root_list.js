// The list of roots, grouped by plant.

const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Give `container` one child per key, in order. Existing children are reused, so that they keep their focus and state. */
function reconcileChildren(container, keys, createChild) {
  const childrenByKey = new Map([...container.children].map((child) => [Number(child.dataset.id), child]));
  const retainedKeys = new Set(keys);
  for (const [key, child] of childrenByKey) if (!retainedKeys.has(key)) child.remove();
  return keys.map((key, index) => {
    const child = childrenByKey.get(key) ?? createChild(key);
    child.dataset.id = key;
    if (container.children[index] !== child) container.insertBefore(child, container.children[index] ?? null);
    return child;
  });
}

/** Shows a collapsible group per plant, with a button for each root of the displayed scan. One group is open at most. */
export class RootList {
  #layer;
  #container;
  #selectedButton = null;

  constructor(layer) {
    this.#layer = layer;
    this.#container = layer.viewer.findElement(".root-list");
  }

  /** Render `tips`, which are sorted by plant. */
  render(tips, selectedTip) {
    const layer = this.#layer;
    const plantIds = [...new Set(tips.map(({ plant }) => plant))];
    const groups = reconcileChildren(this.#container, plantIds, () => this.#createGroup());
    const doubtfulIds = new Set(layer.data.doubtful_spans.map(({ track }) => track));
    let selectedButton = null;
    plantIds.forEach((plantId, groupIndex) => {
      const [summary, buttonContainer] = groups[groupIndex].children;
      const roots = tips.filter(({ plant }) => plant === plantId);
      const trackIds = roots.map(({ track }) => track);
      this.#renderSummary(summary, plantId, roots, trackIds.filter((id) => doubtfulIds.has(id)).length);
      reconcileChildren(buttonContainer, trackIds, (id) => this.#createButton(id)).forEach((button, index) => {
        const tip = roots[index];
        const isDoubtful = doubtfulIds.has(tip.track);
        const lengthText = tip.status === "lost" ? "lost" : layer.formatLength(tip.steady_length_px);
        setText(button.firstChild, `${tip.track}${isDoubtful ? "?" : ""}`);
        setText(button.lastChild, lengthText);
        button.className = `${tip.root_class}${isDoubtful ? " doubtful" : ""}`;
        button.disabled = Boolean(layer.actionBar.mode);
        button.title = [`Root ${tip.track}`, tip.root_class, lengthText, isDoubtful && "doubtful"]
          .filter(Boolean)
          .join(", ");
        button.setAttribute("aria-label", button.title);
        button.setAttribute("aria-pressed", tip.track === selectedTip?.track);
        if (tip.track === selectedTip?.track) selectedButton = button;
      });
    });
    if (selectedButton && selectedButton !== this.#selectedButton) this.#revealButton(selectedButton);
    this.#selectedButton = selectedButton;
  }

  #renderSummary(summary, plantId, roots, doubtfulCount) {
    const layer = this.#layer;
    const locatedRoots = roots.filter(({ status }) => status !== "lost");
    const totalLengthPx = locatedRoots.reduce((sum, tip) => sum + (tip.steady_length_px ?? 0), 0);
    const name = layer.data.labels.find(({ plant }) => plant === plantId)?.name ?? `Plant ${plantId}`;
    const details = [
      `${roots.length} ${roots.length === 1 ? "root" : "roots"}`,
      layer.formatLength(totalLengthPx),
      doubtfulCount && `${doubtfulCount} doubtful`,
    ];
    setText(summary.firstChild, name === `Plant ${plantId}` ? name : `${plantId}. ${name}`);
    setText(summary.lastChild, ` · ${details.filter(Boolean).join(" · ")}`);
  }

  #createGroup() {
    const group = createElement("details");
    const summary = createElement("summary");
    summary.append(createElement("b"), createElement("span"));
    group.append(summary, createElement("div"));
    // The `name` attribute would do this, but only from Safari 17.2 on.
    summary.onclick = () => this.#closeOtherGroups(group);
    return group;
  }

  #closeOtherGroups(group) {
    for (const other of this.#container.children) if (other !== group) other.open = false;
  }

  #createButton(trackId) {
    const button = createElement("button", { onclick: () => this.#layer.focusRoot(trackId) });
    button.append(createElement("b"), createElement("small"));
    return button;
  }

  /** Open the button's group and scroll that to it. `scrollIntoView` would scroll the image out of a phone's screen. */
  #revealButton(button) {
    const buttonContainer = button.parentNode;
    this.#closeOtherGroups(buttonContainer.parentNode);
    buttonContainer.parentNode.open = true;
    const minScrollTop = button.offsetTop + button.offsetHeight - buttonContainer.clientHeight;
    buttonContainer.scrollTop = Math.min(button.offsetTop, Math.max(buttonContainer.scrollTop, minScrollTop));
  }
}
