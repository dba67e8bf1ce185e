// What a reader's words stand for.
"use strict";

const SEARCHED = [
  graph.variables.map((variable) => ({ name: variable.name, members: [variable] })),
  graph.groups,
].map((kind) => kind.map((entry) => ({ ...entry, folded: folded(entry.name) })));

function folded(text) {
  return text.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();
}

/** A whole name finds only itself, or a short one could never be told from the names that contain it. */
function findVariables(query) {
  const words = folded(query);
  const members = (entries) => new Set(entries.flatMap((entry) => entry.members));
  for (const isWhole of [({ name }) => name === query.trim(), (entry) => entry.folded === words]) {
    const found = SEARCHED.map((kind) => kind.filter(isWhole)).find(({ length }) => length);
    if (found) return { variables: members(found), isWhole: true };
  }
  return {
    variables: members(SEARCHED.flat().filter((entry) => entry.folded.includes(words))),
    isWhole: false,
  };
}

/**
 * A test of a pair. The query names one end or both, and names may hold spaces themselves.
 * So every way to read it is tried, and the one with the fewest partial names wins.
 */
function findPairs(query) {
  const text = query.trim();
  if (!text) return () => true;
  const splits = [...text.matchAll(/\s*[,–]\s*|\s+/g)].map((gap) => [
    text.slice(0, gap.index),
    text.slice(gap.index + gap[0].length),
  ]);
  const guesses = (reading) => reading.filter(({ isWhole }) => !isWhole).length;
  const [best] = [[text], ...splits]
    .map((terms) => terms.map(findVariables))
    .filter((reading) => reading.every(({ variables }) => variables.size))
    .sort((a, b) => guesses(a) - guesses(b));
  if (!best) return () => false;
  const [first, second] = best.map(({ variables }) => variables);
  const fits = (one, other) => first.has(one) && (!second || second.has(other));
  return ({ ends: [a, b] }) => fits(a, b) || fits(b, a);
}
