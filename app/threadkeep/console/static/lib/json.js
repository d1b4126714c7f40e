// JSON as a reviewer must see it: with every digit, and with no character that hides or reorders others.

const INVISIBLE = /[\p{Cf}\p{Zl}\p{Zp}\u007f-\u009f]/gu;
// Those that reorder words or spell hidden ones. Emoji and some scripts need the joiners and marks among the rest.
const MISLEADING = /[\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;

/** Keeps integers beyond 2^53 exact, where the browser can. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  const exact = (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;
  return JSON.parse(text, exact);
}

export function parseTyped(text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`That is not valid JSON: ${error.message}`);
  }
}

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

const escaped = (character) =>
  character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const revealed = (text) => text.replace(INVISIBLE, escaped);
export const prose = (text) => String(text).replace(MISLEADING, escaped);
export const pretty = (value) => revealed(JSON.stringify(value ?? null, null, 2));
export const compact = (value) => revealed(JSON.stringify(value ?? null));
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
