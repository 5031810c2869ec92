// Keeps the parts of a page that are marked `data-live` up to date, while someone is looking.

const PAUSE_MILLISECONDS = 2000;

/**
 * Leaves a part alone while text in it is selected.
 * @param {Element} part
 * @param {Element | null} fresh
 * @returns {void}
 */
function update(part, fresh) {
  const selection = getSelection();
  const isInUse = selection && !selection.isCollapsed && selection.containsNode(part, true);
  if (fresh && !isInUse && !part.isEqualNode(fresh)) part.replaceWith(fresh);
}

/** @returns {Promise<void>} */
async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (parts.length === 0) return;
  if (!document.hidden) {
    const answer = fetch(location.href).then((response) => (response.ok ? response.text() : null));
    const text = await answer.catch(() => null);
    document.body.classList.toggle("stale", text === null);
    const page = new DOMParser().parseFromString(text ?? "", "text/html");
    parts.forEach((part) => update(part, page.getElementById(part.id)));
  }
  setTimeout(refresh, PAUSE_MILLISECONDS);
}

setTimeout(refresh, PAUSE_MILLISECONDS);
