// One incident or alert: why it was raised, its flows, and what can be done about it.

import { badge, compact, html, quiet, severity, time, whole, words } from "./elements.js";

export const review = ({ mark, suppression }) => [mark && badge(mark, `marked ${mark}`), suppression && badge("suppressed")];

export function detailOf(detail, { mark, suppress }) {
  const { document: it, flows } = detail;
  const markButton = (name, label) =>
    html("button", { "aria-pressed": detail.mark === name, click: () => mark(detail.mark === name ? null : name) }, label);
  return [
    html("div", { class: "badges" }, severity(detail.severity), review(detail), quiet(html("code", {}, detail.id))),
    html("div", { class: "heading" },
      html("h2", { class: "title" }, it.message),
      html("div", { class: "actions" },
        markButton("right", "Right"),
        markButton("wrong", "Wrong"),
        html("button", { click: () => suppress(suggested(it)) }, "Suppress…"),
      ),
    ),
    it.event.reason && html("p", { class: "why" }, html("b", {}, "Why "), it.event.reason),
    html("dl", {}, facts(it).map(([name, value]) => value && html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
    flows.length > 0 && [
      html("h3", {}, detail.scored_by ? ["Example flows", quiet(`as model ${detail.scored_by} scores them now`)] : "Flow"),
      flowTable(flows),
    ],
    html("details", {}, html("summary", {}, "Document"), html("pre", {}, JSON.stringify(it, null, 2))),
  ];
}

function facts({ event, flowwarden: ours, network = {}, threat, rule, observer }) {
  const sample = (some = [], count) => some.slice(0, 3).join(", ") + (count > 3 ? ` +${whole(count - 3)}` : "");
  const volume = [ours.flows && `${whole(ours.flows)} flows`, network.bytes && bytes(network.bytes)];
  return [
    ["First seen (UTC)", event.start && time(event.start)],
    ["Last seen (UTC)", event.end && time(event.end)],
    ["State", ours.state && (ours.state === "close" ? "closed" : "open")],
    ["Direction", network.direction],
    ["Behaviour", ours.behaviour && words(ours.behaviour)],
    ["Class", ours.class],
    ["ATT&CK", threat && `${threat.technique.id} ${threat.technique.name}`],
    ["Volume", volume.filter(Boolean).join(", ")],
    ["Second opinion", ours.second_opinion],
    ["Model", rule?.version],
    ["Seen by", observer?.name],
    ["Peers", ours.peer_count > 1 && sample(ours.peers, ours.peer_count)],
    ["Ports", ours.port_count > 1 && sample(ours.ports, ours.port_count)],
  ];
}

function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, count)) / 3));
  return `${compact(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function flowTable(flows) {
  const end = ({ ip = "?", port } = {}) => (port === undefined ? ip : ip.includes(":") ? `[${ip}]:${port}` : `${ip}:${port}`);
  const sent = (side) => (side?.packets === undefined ? "–" : `${whole(side.packets)} pkt, ${bytes(side.bytes ?? 0)}`);
  const cells = (tag, contents) => html("tr", {}, contents.map((content) => html(tag, {}, content)));
  const body = ({ event, source, destination, network, flowwarden: ours }) =>
    html("tbody", {},
      cells("td", [
        event.start ? time(event.start).slice(11) : "–",
        [html("code", {}, `${end(source)} → ${end(destination)}`), " ", quiet(network?.transport)],
        sent(source),
        sent(destination),
        badge(ours.verdict, `${ours.verdict} ${ours.score.toFixed(2)}`),
      ]),
      event.reason && html("tr", { class: "reason" }, html("td", {}), html("td", { colspan: 4 }, event.reason)),
    );
  const head = html("thead", {}, cells("th", ["Time", "Flow", "Sent", "Received", "Model"]));
  return html("div", { class: "wide" }, html("table", {}, head, flows.map(body)));
}

// The narrowest match that covers the document. With no source to name, the class keeps it from hiding a whole service.
function suggested({ source, destination, network, flowwarden: ours }) {
  return {
    source: source?.ip,
    destination: destination?.ip,
    port: destination?.port,
    protocol: network?.transport ?? network?.iana_number,
    class: source?.ip ? "" : (ours.behaviour ?? ours.class),
  };
}
