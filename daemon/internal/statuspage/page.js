// Fetches the page again and again. A reload would lose what the reader has opened or selected.
const pause = 2000;

function sections(root) {
  return new Map([...root.querySelectorAll("details")].map((each) => [each.dataset.table, each]));
}

function show(fresh) {
  const shown = sections(document);
  let focused;
  for (const [table, section] of sections(fresh)) {
    const old = shown.get(table);
    if (old?.dataset.default === section.dataset.default) section.open = old.open;
    if (old?.contains(document.activeElement)) focused = section.querySelector("summary");
  }
  document.title = fresh.title;
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  focused?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    if (document.hidden) return;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (getSelection().isCollapsed && !document.querySelector("a:focus-visible")) show(fresh);
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  } finally {
    setTimeout(refresh, pause);
  }
}

setTimeout(refresh, pause);
