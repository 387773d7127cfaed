/** Resolve after `delayMs` milliseconds. */
export const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));
