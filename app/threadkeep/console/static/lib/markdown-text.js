// A Markdown text that grows, and which piece of it the server still has to parse.

export const MOST_CHARACTERS = 200_000;
const USUAL_PIECE = 20_000;
// More text can change the last block, and can join it to the one before: "2" becomes "2." of a list.
const OPEN_BLOCKS = 2;
// It can define a link that any block uses, so such a text is parsed whole.
const DEFINITION = /^ {0,3}\[[^\]\n]{1,200}\]: *<?(?:https?|mailto):/m;

const plain = (text) => [{ tag: "p" }, text, null];

export class MarkdownText {
  /** Whether text that isn't parsed yet is shown as it is. A streaming answer's last words just wait. */
  showsRest = true;
  #text = "";
  #settled = [];
  #open = [];
  #settledTo = 0;
  #parsedTo = 0;
  #pieceLength = USUAL_PIECE;

  get text() {
    return this.#text;
  }

  set text(text) {
    if (!text.startsWith(this.#text)) {
      this.#settled = [];
      this.#open = [];
      this.#settledTo = this.#parsedTo = 0;
      this.showsRest = true;
    }
    this.#text = text;
  }

  get isParsed() {
    return this.#parsedTo === this.#text.length;
  }

  get unsettledLength() {
    return this.#parsedTo - this.#settledTo;
  }

  /** The tokens of each block. */
  get blocks() {
    const rest = this.showsRest && !this.isParsed ? [plain(this.#text.slice(this.#parsedTo))] : [];
    return [...this.#settled, ...this.#open, ...rest];
  }

  nextPiece() {
    const whole = this.#text.length <= MOST_CHARACTERS && DEFINITION.test(this.#text);
    const from = whole ? 0 : this.#settledTo;
    const text = whole ? this.#text : this.#text.slice(from, from + this.#pieceLength);
    return { from, text, isCut: from + text.length < this.#text.length, of: this.#text };
  }

  /** `blocks` is the server's reply for the piece: null if it was too costly, and then it stays plain text. */
  take({ from, text, isCut, of }, blocks) {
    if (!this.#text.startsWith(of)) return;
    if (from === 0) this.#settled = [];
    this.#settledTo = from;
    this.#parsedTo = from + text.length;
    this.showsRest = isCut;
    const parsed = blocks?.map(({ tokens }) => tokens) ?? [plain(text)];
    let count = Math.max(0, parsed.length - OPEN_BLOCKS);
    if (!blocks || (!count && text.length === MOST_CHARACTERS)) {
      count = parsed.length;
      this.#settledTo = this.#parsedTo;
    } else if (count) this.#settledTo += startOfLine(text, blocks[count].line);
    else if (isCut) this.#pieceLength = Math.min(MOST_CHARACTERS, this.#pieceLength * 2);
    this.#settled = this.#settled.concat(parsed.slice(0, count));
    this.#open = parsed.slice(count);
  }
}

function startOfLine(text, line) {
  const ends = /\r\n?|\n/g;
  for (let passed = 0; passed < line; passed++) ends.exec(text);
  return ends.lastIndex;
}
