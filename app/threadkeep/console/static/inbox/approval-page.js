// One approval at an address of its own, with the whole conversation that led to it. Opening it decides nothing.

import * as api from "../lib/api.js";
import { h, morph, show } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { isObject, prose } from "../lib/json.js";
import { callsOf, messagesIn, roleOf, textOf } from "../lib/messages.js";
import { poll } from "../lib/poll.js";
import { code, empty, fields, notice } from "../lib/widgets.js";
import { approvalCard, pageOf } from "./card.js";
import { outcomeOf } from "./history.js";
import { lastSeen } from "./view.js";
import { isUnsettled } from "./wording.js";

export function approvalView({ place, caller, pending, signal }) {
  const [slot, outcome, problems] = [h("div"), h("div", { class: "stack" }), h("div")];
  const conversation = h("section", { class: "stack conversation", "aria-label": "Conversation" });
  let record, card;
  let hasConversation = false;

  async function load() {
    if (!record || isUnsettled(record)) {
      record = await api.get(`approvals/${place}`, { include: "access" });
      if (!card) {
        card = approvalCard(record, { onAnswered: () => Promise.all([refresh(), pending.refresh()]) });
        show(slot, card.element);
      }
      card.update(record);
      morph(
        outcome,
        record.status !== "pending" && [closing(record), await sequelOf(record), outcomeOf(record)],
      );
    }
    if (!hasConversation) show(conversation, await conversationOf(record));
    hasConversation = true;
    show(problems);
  }

  function onError(error) {
    if (![404, 422].includes(error.status)) return morph(problems, notice("bad", error.message));
    if (card) return card.update((record = { ...record, status: "deleted" }));
    const who = caller.user === null ? "" : `, or it isn't open to ${caller.display_name}`;
    morph(
      problems,
      empty(
        "warning",
        "This request can't be found",
        `The link may be wrong, its conversation deleted${who}.`,
      ),
    );
  }

  const refresh = poll(load, { seconds: 3, signal, onError });
  return h(
    "div",
    { class: "page narrow inbox" },
    h(
      "header",
      { class: "row" },
      h("h1", null, `Request ${place}`),
      h("a", { href: lastSeen.address }, "Back to the inbox"),
    ),
    slot,
    problems,
    outcome,
    conversation,
  );
}

/** Someone else's thread is open to an approver only as the background of a request, so that page takes its place. */
export async function showAsApprover(thread_id, signal) {
  const asked = await api.get("approvals", { thread_id, status: "all" });
  const request = asked.findLast(({ status }) => status === "pending") ?? asked[0];
  if (request && !request.kept_until && !signal.aborted) location.replace(pageOf(request));
}

const closing = ({ status, decided_at }) =>
  decided_at &&
  h("small", { class: "muted" }, `${status === "decided" ? "Decided" : "Closed"} on ${moment(decided_at)}.`);

/** A decision that ran nothing leaves the same call waiting, as a new request. */
async function sequelOf({ result, thread_id, approval_id, value }) {
  if (result?.outcome !== "asked_again") return null;
  const later = await api.get("approvals", {
    thread_id,
    status: "all",
    order: "oldest",
    after_id: approval_id,
  });
  const sequel = later.find((one) => one.value?.tool_call_id === value.tool_call_id);
  return sequel && h("p", null, h("a", { href: pageOf(sequel) }, "Open the request that took its place"));
}

async function conversationOf({ thread_id, checkpoint_id, status, owns_thread, requested_by, kept_until }) {
  const link = owns_thread && h("a", { href: `#/chat/${thread_id}` }, "Open thread");
  const heading = h("div", { class: "row heading" }, h("h2", null, "What led to this"), link);
  const instead = (text) => [heading, h("p", { class: "muted" }, text)];
  if (kept_until) return instead("The conversation was deleted.");
  if (status !== "pending" && !owns_thread) {
    return instead(
      "The conversation is someone else's. It was open to you only while this waited for a decision.",
    );
  }
  try {
    const then = status !== "pending" && checkpoint_id ? `/${checkpoint_id}` : "";
    const { values } = await api.get(`threads/${thread_id}/state${then}`);
    const messages = messagesIn(values).map((one) => turn(one, requested_by));
    return [heading, messages.length ? messages : fields(values)];
  } catch (error) {
    if (error.transient) throw error;
    return instead("The conversation can't be read any more, or not by you.");
  }
}

/** As plain text: formatting could hide words from the person who decides on them. */
function turn(message, requester) {
  const [role, text] = [roleOf(message), prose(textOf(message))];
  const speaker = role === "human" ? (requester ?? "User") : role === "ai" ? "Agent" : role;
  const part = (title, content) =>
    h("div", { class: "utterance" }, h("h3", { class: "muted" }, prose(title)), content);
  if (role === "tool") return part(`${message.name ?? "A tool"} returned`, code(text));
  const calls = callsOf(message).map(({ name, args }) =>
    part(`Agent calls ${name}`, isObject(args) && fields(args)),
  );
  return [text && part(speaker, h("p", { class: "asked" }, text)), calls];
}
