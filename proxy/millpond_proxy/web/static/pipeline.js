// The views and their sources as a graph.

export const STATES = ["fresh", "stale", "running", "failed", "inactive"];

const SOURCE_KINDS = {
  table: "table",
  source: "source",
  view: "plain view",
  macro: "macro",
  type: "type",
  file: "files",
  lake: "lake table",
  opaque: "changes unseen",
  missing: "does not exist",
};

const FEED_KINDS = { postgres: "PostgreSQL source", files: "files source" };

// An input keeps its id when it goes missing, so that it stays selected.
const TABLE_LIKE = ["missing", "view", "file", "lake", "opaque"];
const idOf = (kind, name) => `${kind === "materialized view" ? "mv" : TABLE_LIKE.includes(kind) ? "table" : kind}:${name}`;
export const nameInId = (id) => id.slice(id.indexOf(":") + 1);

export const isBroken = (node) => node.status === "failed" || node.status === "inactive";
export const faultOf = (node) => (node.status === "failed" ? "has failed" : "is inactive");

// A node's `status` is a view's state, or a source's kind. The table of a CREATE SOURCE has a `feed`.
// Its `causes` are the broken nodes upstream of it that have nothing broken upstream of themselves.
export function buildNodes({ views, lineage, sources = [] }) {
  const nodes = new Map();
  const add = (id, name, status, view) =>
    nodes.set(id, { id, name, status, view, parents: [], children: [], causes: [] }).get(id);
  for (const view of views) add(`mv:${view.name}`, view.name, view.state, view);
  for (const feed of sources)
    add(`source:${feed.relation}`, feed.relation, feed.state === "failed" ? "failed" : "source").feed = feed;
  // The table of a view that is stored in a lake is that view, under another name.
  const stored = new Map(views.map((view) => [view.stored_in && idOf("lake", view.stored_in), nodes.get(`mv:${view.name}`)]));
  for (const { source, source_kind: kind, view_name: reader } of lineage) {
    const [id, child] = [idOf(kind, source), nodes.get(`mv:${reader}`)];
    const status = kind === "materialized view" ? "missing" : kind;
    if (child) connect(nodes.get(id) ?? stored.get(id) ?? add(id, source, status), child);
  }
  for (const { name, target } of views) {
    const table = target && nodes.get(idOf("table", target));
    if (table) connect(nodes.get(`mv:${name}`), table);
  }
  findCauses([...nodes.values()]);
  return nodes;
}

function connect(parent, child) {
  if (parent === child || child.parents.includes(parent)) return;
  child.parents.push(parent);
  parent.children.push(child);
}

function findCauses(nodes) {
  const outages = nodes.filter(isBroken).map((node) => [node, [...downstreamOf(node)].slice(1)]);
  const affected = new Set(outages.flatMap(([, downstream]) => downstream));
  for (const [cause, downstream] of outages)
    if (!affected.has(cause)) for (const node of downstream) node.causes.push(cause);
}

export function summary({ view, feed, status, causes }) {
  if (feed) return `${FEED_KINDS[feed.kind]} · ${feed.state}`;
  if (!view) return SOURCE_KINDS[status];
  if (view.progress) return `${status} · ${view.progress}`;
  if (view.last_refresh_at === null) return `${status} · never built`;
  if (view.load_error) return `${status} · load failed`;
  if (causes.length && status !== "running") return `${status} · ${causes[0].status} upstream`;
  return view.work_method && status !== "running" ? `${status} · ${view.work_method}` : status;
}

// Returns a warning about rows or files that were turned away, if there is one.
export function warning({ view, feed, status }) {
  if (view) return view.has_violations && "has violations";
  return status !== "failed" && feed?.error;
}

// Returns the node and every node that `next` leads to from it.
export function reachable(node, next) {
  const found = new Set([node]);
  for (const each of found) for (const other of next(each)) found.add(other);
  return found;
}

export const upstreamOf = (node) => reachable(node, (each) => each.parents);
export const downstreamOf = (node) => reachable(node, (each) => each.children);
export const lineageOf = (node) => new Set([...upstreamOf(node), ...downstreamOf(node)]);

export function matching(nodes, search, states) {
  const words = search.toLowerCase().split(/\s+/);
  const isNamed = (node) => words.every((word) => node.name.toLowerCase().includes(word));
  return [...nodes].filter((node) => isNamed(node) && (!states.length || states.includes(node.status)));
}

// Returns 0 for the very name that was typed, and more the less closely a name matches it.
export function distanceFrom(search, { name }) {
  const [typed, own] = [search.trim().toLowerCase(), name.toLowerCase()];
  const bare = own.replaceAll('"', "");
  const last = bare.split(".").at(-1);
  const likenesses = [name === search.trim(), own === typed, bare === typed, last === typed, last.startsWith(typed)];
  return [...likenesses, true].indexOf(true);
}
