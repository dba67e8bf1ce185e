// A scene for one variable whose edges the opening picture lacks.
"use strict";

const MOST_AROUND = 60;
const MOST_AMONG = 1000;

/** Its neighbours lie on a ring around it. Theirs lie on a second ring, if there are few enough. */
function neighbourhood(centre) {
  const neighbours = centre.edges.map((edge) => otherEnd(edge, centre));
  const seen = new Set([centre, ...neighbours]);
  const unseen = (variable) => !seen.has(variable) && seen.add(variable);
  const beyond = neighbours.map((near) => near.edges.map((edge) => otherEnd(edge, near)).filter(unseen));
  const branches = seen.size <= MOST_AROUND ? beyond : beyond.map(() => []);

  // Each neighbour gets a sector that is wide enough for its branch.
  const places = branches.reduce((sum, branch) => sum + (branch.length || 1), 0);
  const at = (radius, place) => {
    const angle = (2 * Math.PI * place) / Math.max(places, 4);
    return [1.3 * radius * Math.cos(angle), radius * Math.sin(angle)];
  };
  const positions = new Map([[centre, [0, 0]]]);
  let place = 0;
  branches.forEach((branch, turn) => {
    const width = branch.length || 1;
    positions.set(neighbours[turn], at(3, place + (width - 1) / 2));
    branch.forEach((far, step) => positions.set(far, at(5, place + step)));
    place += width;
  });

  const inside = (edge) => edge.ends.every((end) => positions.has(end) && end !== centre);
  const among = new Set([...positions.keys()].flatMap((variable) => variable.edges.filter(inside)));
  const strongest = [...among].sort((a, b) => a.rank - b.rank).slice(0, MOST_AMONG);
  return { centre, positions, edges: [...centre.edges, ...strongest] };
}
