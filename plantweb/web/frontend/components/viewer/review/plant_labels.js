// The editor of each plant's name, genotype and treatment.
import { createElement } from "./elements.js";

const FIELD_TITLES = { name: "Name", genotype: "Genotype", treatment: "Treatment" };

/** Shows a row of fields for each plant, next to the image. An assignment's lists replace the free text. */
export class PlantLabels {
  #layer;
  #section;
  #rows;
  #choicesKey; // the lists that the rows were created with

  constructor(layer) {
    this.#layer = layer;
    this.#section = Object.assign(layer.viewer.findElement(".labels"), { open: true });
    this.#rows = this.#section.querySelector(".plants");
    const header = createElement("div", "", { className: "label-header", ariaHidden: true });
    header.append(...["Plant", ...Object.values(FIELD_TITLES)].map((title) => createElement("span", title)));
    this.#rows.before(header);
    layer.viewer.findElement(".edit-section").before(this.#section);
  }

  update({ labels, suggestions, label_choices: choices, revision }) {
    const container = this.#rows;
    if (this.#choicesKey !== JSON.stringify(choices)) container.replaceChildren();
    this.#choicesKey = JSON.stringify(choices);
    // Existing rows are not recreated, because the user may be typing in one.
    for (const row of [...container.children]) {
      if (!labels.some(({ plant }) => plant === Number(row.dataset.plant))) row.remove();
    }
    labels.forEach(({ plant }, index) => {
      const row = container.children[index] ?? null;
      if (Number(row?.dataset.plant) !== plant) container.insertBefore(this.#createRow(plant, choices), row);
    });
    const hasPendingLabel = this.#layer.viewer.syncClient.pendingEvents.some(({ edit }) => edit.kind === "label");
    labels.forEach((label, index) => {
      for (const control of hasPendingLabel ? [] : container.children[index].querySelectorAll("[name]")) {
        if (control.matches(":focus") && control.value !== control.dataset.savedValue) continue;
        const value = label[control.name];
        if (control.name in choices) showChoice(control, value, choices[control.name]);
        else if (control.value !== value) control.value = value;
        Object.assign(control.dataset, { savedValue: control.value, baseRevision: revision });
      }
    });
    for (const [field, usedValues] of Object.entries(suggestions)) {
      const values = [...new Set([...labels.map((label) => label[field]), ...usedValues])].filter(Boolean);
      this.#section.querySelector(`#${field}s`).replaceChildren(...values.map((value) => new Option("", value)));
    }
  }

  /** Select the name of plant `plantId`. */
  focusName(plantId) {
    this.#section.open = true;
    const input = this.#rows.querySelector(`[data-plant="${plantId}"] input`);
    input.focus();
    input.select();
  }

  #createRow(plantId, choices) {
    const { kind, colours: colors } = this.#layer.data;
    const row = createElement("div", "", { className: "label-row" });
    const number = createElement("b", plantId);
    row.dataset.plant = plantId;
    if (kind === "shoots") {
      number.style.borderColor = colors[(plantId - 1) % colors.length];
      // A shoot's plant is its track, so the image shows which one is being labeled.
      row.addEventListener("focusin", () => this.#layer.actionBar.mode || this.#layer.selectTrack(plantId));
    }
    row.append(number, ...Object.keys(FIELD_TITLES).map((field) => this.#createControl(plantId, field, choices[field])));
    return row;
  }

  #createControl(plantId, field, choices) {
    const control = createElement(choices ? "select" : "input", "", { name: field });
    control.setAttribute("aria-label", `${FIELD_TITLES[field]} of plant ${plantId}`);
    if (choices) control.append(new Option("", ""), ...choices.map((choice) => new Option(choice, choice)));
    else Object.assign(control, { maxLength: 200, autocomplete: "off" }).setAttribute("list", `${field}s`);
    control.onchange = control.onblur = () => {
      if (control.value === control.dataset.savedValue) return;
      control.dataset.savedValue = control.value;
      const edit = { kind: "label", plant: plantId, [field]: control.value.trim() };
      this.#layer.sendEdit(edit, Number(control.dataset.baseRevision));
    };
    return control;
  }
}

/** Select `value`. If it is not among `choices`, the first option shows it, and the list is marked as invalid. */
function showChoice(select, value, choices) {
  const isListed = choices.includes(value);
  const textContent = value && !isListed ? `${value} (not listed)` : "Choose";
  Object.assign(select.options[0], { textContent, disabled: true });
  select.value = isListed ? value : "";
  select.setAttribute("aria-invalid", !isListed);
}
