// The page's data, as rendering.py packed it, and the search in its tables.
// A row is known by its place in its table.

export const packed = await unpack(document.getElementById("data").textContent);

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** A column that holds nothing is not packed, and reads as null. */
export function table(columns) {
  const size = Object.values(columns)[0]?.length ?? 0;
  return {
    size,
    has: (column) => column in columns,
    get: (column, row) => columns[column]?.[row] ?? null,
    column: (column) => (row) => columns[column]?.[row] ?? null,
    all: () => Array.from({ length: size }, (_, row) => row),
  };
}

/** A look-up of the rows that have a value in one of the columns. It is built on first use. */
export function index(source, ...columns) {
  let rows = null;
  return (wanted) => {
    if (!rows) {
      rows = new Map();
      for (let row = 0; row < source.size; row++) {
        for (const column of columns) {
          const value = source.get(column, row);
          if (rows.has(value)) rows.get(value).push(row);
          else if (value !== null) rows.set(value, [row]);
        }
      }
    }
    return rows.get(wanted) ?? [];
  };
}

// A search ranks rows by a score. A row whose mass is near a number of the query scores between
// HAS_WORDS and HAS_PHRASE: the nearer, the higher.
export const HAS_WORDS = 1;
const HAS_PHRASE = 3;
export const IS_EXACT = 4;

const LEAST_REACH = 0.005; // Da
// A number and the "m/z" before or after it are one word.
const WORD = /m\/?z\s*[=:]?\s*\d\S*|\d\S*\s+m\/z$|\S+/g;
const MZ_WORD = /^(m\/?z\s*[=:]?\s*)?(\d+(?:[.,](\d+))?)(\s*m\/z)?$/;

export const folded = (text) => text.normalize("NFKC").toLowerCase();

/**
 * Makes a table searchable by the texts and the mass of each row. The result takes a term
 * { text, massScore } and gives every row's score for it, which is 0 where the row lacks it.
 */
export function searchable(source, textsOf, massOf = () => null) {
  let texts = null;
  return ({ text, massScore }) => {
    // With a line break on either side of each text, a term can ask for a whole one.
    texts ??= source.all().map((row) => folded(`\n${textsOf(row).join("\n")}\n`));
    const scores = new Float64Array(source.size);
    for (let row = 0; row < source.size; row++) {
      scores[row] = massScore?.(massOf(row)) || (texts[row].includes(text) ? HAS_WORDS : 0);
    }
    return scores;
  };
}

/**
 * A function that scores a subject { kind, place } for a query. The subject must have every word.
 * `scoresFor(term)` gives, for each kind, a function from a place to its score for that one term.
 */
export function searchFor(query, scoresFor) {
  const whole = folded(query).trim();
  const words = whole.match(WORD).map((text) => scoresFor({ text, massScore: massScorer(text) }));
  const exact = scoresFor({ text: `\n${whole}\n` });
  const phrase = words.length > 1 ? scoresFor({ text: whole }) : null;
  return ({ kind, place }) => {
    let best = 0;
    for (const word of words) {
      const score = word[kind](place);
      if (!score) return 0;
      best = Math.max(best, score);
    }
    if (exact[kind](place)) return IS_EXACT;
    return phrase?.[kind](place) ? HAS_PHRASE : best;
  };
}

/**
 * A number finds masses within one unit of its last digit, and those that round to it tie for the
 * best score. A whole number must be marked as an m/z, since most are parts of ids.
 */
function massScorer(word) {
  const [, before, number, decimals = "", after] = word.match(MZ_WORD) ?? [];
  if (!decimals && !before && !after) return null;
  const [wanted, unit] = [Number(number.replace(",", ".")), 10 ** -decimals.length];
  const reach = Math.max(LEAST_REACH, unit);
  return (mass) => {
    const distance = mass === null ? Infinity : Math.abs(mass - wanted);
    return distance <= reach ? HAS_WORDS + 1 - Math.max(0, distance - unit / 2) / reach : 0;
  };
}
