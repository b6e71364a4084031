"""One entry under `[notifications]`: which events it queues, and how it sends them."""

from fnmatch import fnmatchcase
from functools import partial

from executor.domain.errors import ExecutorError, NotFound
from executor.domain.events import EventType, Millis
from executor.domain.outcomes import StepError
from executor.domain.values import nearest
from executor.events.history import History
from executor.events.mailbox import Mailbox
from executor.events.sender import Sender
from executor.events.subscribers import NOTIFICATION, NOTIFIED_TYPES
from executor.events.subscription import Subscription
from executor.events.views import EventView
from executor.ledger.connection import Connection
from executor.ledger.ledger import Ledger
from executor.ledger.plan_record import PlanRecord
from executor.notifications.facts import UNREADABLE, FactFinder
from executor.notifications.holds import Holds
from executor.notifications.inert import inert
from executor.notifications.message import Message, Tone
from executor.notifications.receiver import Receiver
from executor.notifications.stalls import event_about, stall_of
from executor.notifications.wording import message_of, message_of_gap, outcome_of
from executor.settings import Settings
from executor.status.next_command import next_command
from executor.status.plans import describe_plan

# With two, one request that hangs keeps nobody from reading the feed.
_THREADS = 2
_COMMAND_LENGTH = 150


class Notification:
    def __init__(self, name: str, settings: Settings, connection: Connection, ledger: Ledger) -> None:
        self._name, self._settings, self._own = name, settings, settings.notifications[name]
        self._ledger, history = ledger, History(connection, ledger.plans)
        self._mailbox = Mailbox(connection, history, NOTIFICATION + name, self._sift)
        self._finder = FactFinder(connection, ledger, history)
        self._holds = Holds(connection, self._mailbox.name, settings.projection_ttl)

    def senders(self) -> list[Sender]:
        """Returns threads that have not been started. Raises BadInput if the URL cannot be used."""
        send = partial(self._send, Receiver(self._name, self._own))
        return [Sender(self._mailbox.name, self._subscribe, send) for _ in range(_THREADS)]

    def watch(self, record: PlanRecord, still_for: Millis) -> None:
        """Queues what no event announces: a stall, or a hold that was passed over and has lasted."""
        plan = record.plan
        if stall := stall_of(self._ledger, record, still_for):
            self._post(stall)
        elif plan.held_by_gate and not plan.directive:
            wave = plan.waves[plan.opened - 1].name
            hold = event_about(record, EventType.PLAN_GATE_HELD, wave=wave, reason=plan.held_by_gate)
            if self._holds.is_owed(hold):
                self._post(hold)
                self._holds.note_announced(hold)

    def _subscribe(self) -> Subscription:
        self._mailbox.open(NOTIFIED_TYPES)
        return Subscription(self._mailbox, self._own.retry, self._settings.lease_seconds, None)

    def _post(self, event: EventView) -> None:
        if worded := self._worded(event):
            self._mailbox.post_once(worded)

    def _sift(self, event: EventView) -> EventView | None:
        if event.type == EventType.EVENTS_MISSED:
            return _with_message(event, message_of_gap(event))
        if event.type != EventType.PLAN_GATE_HELD:
            return self._worded(event)
        hold = self._worded(event) if event.data["needs_person"] else None
        return hold if hold and self._holds.may_announce(hold) else None

    def _worded(self, event: EventView) -> EventView | None:
        """Adds the message now, because the plan may be gone by the time that the receiver takes it."""
        facts = self._finder.facts_of(event)
        outcome = outcome_of(facts)
        # An expired plan's name is not known, and a message too many is better than one too few.
        is_wanted = not facts.plan or any(fnmatchcase(facts.plan.name, wanted) for wanted in self._own.plans)
        if is_wanted and outcome.topics.intersection(self._own.on):
            return _with_message(event, message_of(facts, outcome))
        return None

    def _send(self, receiver: Receiver, event: EventView) -> None:
        message = Message.model_validate(event.data["message"])
        receiver.send(self._up_to_date(message, event.plan_id, event.sequence) if event.plan_id else message)

    def _up_to_date(self, message: Message, plan_id: str, sequence: int | None) -> Message:
        """Adds the command and the link that apply now, and what has become of the plan since the event."""
        command, since, url = f"executor status {plan_id}", None, self._settings.dashboard_url
        try:
            record = self._ledger.plans.get(plan_id)
            view = describe_plan(self._ledger, record)
        except NotFound:
            url = None
            if self._ledger.plans.archived_to(plan_id):
                since = "the plan has been archived"
            else:
                command, since = "executor plans", "the plan's retention has ended"
        except UNREADABLE:
            pass  # `executor status` says what is wrong with the plan.
        else:
            # An on-demand worker leaves as it sends this. A person's decision matters more than that.
            suggested = next_command(view.model_copy(update={"blockers": []}) if view.needs_person else view)
            # A command can quote a wave's name. It would no longer work if that had to be made inert.
            if inert(suggested, _COMMAND_LENGTH) == suggested:
                command = suggested
            if record.plan.version != sequence:
                since = f"the plan has moved on, and is now {record.plan.status}"
        lines = [*message.lines, f"Since then, {since}."] if since else message.lines
        link = url and f"{url}/plans/{plan_id}"
        return message.model_copy(update={"lines": lines, "command": command, "link": link})


def _with_message(event: EventView, message: Message) -> EventView:
    return event.model_copy(update={"data": {**event.data, "message": message.model_dump(mode="json")}})


def send_test(settings: Settings, name: str) -> str:
    """Sends a test message, and returns the service's name. `name` may be that of the subscription."""
    if name not in settings.notifications:
        name = name.removeprefix(NOTIFICATION)
    if (own := settings.notifications.get(name)) is None:
        raise NotFound(f"The settings have no notification {name!r}; {nearest(name, settings.notifications)}")
    receiver = Receiver(name, own)
    lines = [f"Plans: {inert(', '.join(own.plans), _COMMAND_LENGTH)}", f"Sent on: {', '.join(own.on)}"]
    title = f"Test of Executor's notification {inert(name, _COMMAND_LENGTH)}"
    try:
        receiver.send(Message(title=title, tone=Tone.INFO, lines=lines, link=settings.dashboard_url))
    except StepError as error:
        raise ExecutorError(f"The test message was not sent through {receiver.service}: {error}.") from None
    return receiver.service
