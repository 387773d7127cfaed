// The kind of pointing device, which affects hints and gestures.

/** Whether the primary pointer is a finger. */
export const IS_TOUCH_DEVICE = matchMedia("(pointer: coarse)").matches;

/** The verb with which hints ask for a click. */
export const CLICK_VERB = IS_TOUCH_DEVICE ? "Tap" : "Click";
