// What is selected, the lists, and keeping them fresh.

import { call } from "./api.js";
import { detailOf, review } from "./detail.js";
import { badge, byId, counted, empty, html, quiet, severity, show, time, whole } from "./elements.js";
import { showSummary } from "./summary.js";

const PAGE = 100;
const view = { tab: "incidents", limit: PAGE, selected: null, loading: false };
const problems = {};

// Draws only the answer to the latest call, and only if it differs, so that focus and selected text stay.
function pane(name, ask, draw) {
  let latest = 0;
  let drawn;
  return async () => {
    const turn = ++latest;
    try {
      const answer = await ask();
      if (turn !== latest) return;
      report(name, answer?.problem);
      const state = JSON.stringify([answer, view.tab]);
      if (state !== drawn) draw(answer);
      drawn = state;
    } catch (error) {
      report(name, error.message);
    }
  };
}

function report(name, problem) {
  problems[name] = problem;
  byId("problem").textContent = Object.values(problems).find(Boolean) ?? "";
}

const refreshSummary = pane("summary", () => call("overview", { seconds: Number(byId("span").value) }), showSummary);

const refreshList = pane(
  "list",
  () => {
    if (view.tab === "suppressions") return call("suppressions");
    const [text, shown, order] = ["text", "show", "order"].map((id) => byId(id).value);
    return call("search", { kind: view.tab, text, show: shown, order, limit: view.limit });
  },
  (answer) => show(byId("lines"), answer.suppressions ? suppressionLines(answer) : eventLines(answer)),
);

const refreshDetail = pane(
  "detail",
  async () => view.selected && call("detail", view.selected),
  (detail) => {
    const mark = (mark) => change("mark", { ...view.selected, id: detail.id, mark });
    const hint = empty("Choose an incident or an alert to see why it was raised.");
    const unfolded = byId("detail").querySelector("details")?.open;
    show(byId("detail"), detail ? detailOf(detail, { mark, suppress: askToSuppress }) : hint);
    if (unfolded) byId("detail").querySelector("details").open = true;
  },
);

const refresh = () => Promise.all([refreshSummary(), refreshList(), refreshDetail()]);

function change(name, body) {
  return call(name, body).then(
    () => (report("change"), refresh()),
    (error) => report("change", error.message),
  );
}

function eventLines({ lines, more, loading }) {
  view.loading = loading;
  const kind = view.tab;
  const line = (it) => {
    const choose = (event) => {
      view.selected = { kind, id: it.id, partition: it.partition, offset: it.offset };
      for (const other of byId("lines").children) other.setAttribute("aria-current", other === event.currentTarget);
      refreshDetail();
    };
    const facts = [time(it.time), it.state && counted(it.flows, "flow"), it.state && (it.state === "close" ? "closed" : "open")];
    return html("button", { class: "line", "aria-current": it.id === view.selected?.id, click: choose },
      severity(it.severity),
      html("span", { class: "what" }, html("span", {}, it.message), quiet(facts.filter(Boolean).join(" · "))),
      review(it),
    );
  };
  const showMore = () => ((view.limit += PAGE), refreshList());
  return [
    loading && empty("Reading the topic…"),
    lines.map(line),
    !loading && !lines.length && empty("Nothing here."),
    more && view.limit < 20 * PAGE && html("button", { class: "more", click: showMore }, "Show more"),
  ];
}

function suppressionLines({ suppressions }) {
  const line = (it) => {
    const until = it.expires ? `until ${time(it.expires).slice(0, 16)}` : "no expiry";
    return html("div", { class: "line" },
      html("span", { class: "what" }, html("code", {}, it.match), quiet(`${it.note} · ${it.owner} · ${until}`)),
      it.live ? badge("suppressed", `${whole(it.hidden)} hidden`) : badge("expired"),
      html("button", { click: () => change("unsuppress", { id: it.id }) }, "Remove"),
    );
  };
  return [html("button", { class: "more", click: () => askToSuppress({}) }, "Add a suppression…"), suppressions.map(line)];
}

function askToSuppress(suggested) {
  const dialog = byId("suppress");
  const form = dialog.querySelector("form");
  const problem = dialog.querySelector(".error");
  form.reset();
  problem.textContent = "";
  for (const [name, value] of Object.entries(suggested)) form.elements[name].value = value ?? "";
  form.elements.cancel.onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    call("suppress", Object.fromEntries(new FormData(form))).then(
      () => (dialog.close(), refresh()),
      (error) => (problem.textContent = error.message),
    );
  };
  dialog.showModal();
}

function openTab(name) {
  Object.assign(view, { tab: name, limit: PAGE });
  for (const tab of tabs) tab.setAttribute("aria-selected", tab.dataset.tab === name);
  byId("filters").hidden = name === "suppressions";
}

async function keepFresh() {
  if (!document.hidden && !byId("sign-in").open) await refresh();
  setTimeout(keepFresh, view.loading ? 500 : 3000);
}

const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) tab.onclick = () => (openTab(tab.dataset.tab), refreshList());
byId("filters").oninput = () => ((view.limit = PAGE), refreshList());
byId("span").onchange = refreshSummary;
openTab(view.tab);
refreshDetail();
keepFresh();
