// The drop-down list of shoots.

/** Lists the shoots of the displayed frame, and selects one. */
export class TrackSelect {
  #layer;
  #select;
  #optionsKey; // the options that were last rendered

  constructor(layer) {
    this.#layer = layer;
    this.#select = layer.viewer.findElement(".track-select");
    this.#select.onchange = () => layer.selectTrack(Number(this.#select.value) || null);
  }

  render(tips, selectedTip) {
    const options = [["No plant selected", ""], ...tips.map((tip) => [this.#layer.getTrackName(tip), tip.track])];
    const optionsKey = JSON.stringify(options);
    if (optionsKey !== this.#optionsKey)
      this.#select.replaceChildren(...options.map((option) => new Option(...option)));
    this.#optionsKey = optionsKey;
    Object.assign(this.#select, { value: selectedTip?.track ?? "", disabled: Boolean(this.#layer.actionBar.mode) });
  }
}
