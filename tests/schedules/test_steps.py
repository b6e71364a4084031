"""Steps in cron expressions, such as `*/5`."""

import pytest

from executor import BadInput, InvalidSchedule
from executor.domain.schedule import control
from executor.domain.schedule.expression import parse
from executor.schedules.words import in_words
from tests.support.cron import firings


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0/90 * * * *", "0/90 matches only the minute 0, so it cannot fire every 90 minutes"),
        ("*/61 * * * *", "only the minute 0"),
        ("*/120 * * * *", "every 120 minutes"),
        ("50/20 * * * *", "only the minute 50"),
        ("59/5 * * * *", "only the minute 59"),
        ("9-9/2 * * * *", "only the minute 9"),
        ("10-20/30 * * * *", "only the minute 10"),
        ("55-5/15 * * * *", "only the minute 55"),
        ("5,*/90 * * * *", "only the minute 0"),
        ("*/90 * * * * *", "every 90 seconds"),
        ("0 */36 * * *", "every 36 hours"),
        ("0 0 */31 * *", "only the day of the month 1, so it cannot fire every 31 days"),
        ("0 0 20/14 * *", "every 14 days"),
        ("0 0 1 */18 *", "only the month January"),
        ("0 0 * * */14", "only the day of the week Sunday"),
        ("0 0 * * MON/14", "only the day of the week Monday"),
        ("0 0 * * 7-0/2", "only the day of the week Sunday"),
        ("0 0 0 1 1 * 2030-2032/5", "only the year 2030"),
    ],
)
def test_a_step_that_is_never_taken_is_refused(cron, cause):
    with pytest.raises(BadInput, match=cause):
        firings(cron)


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("*/15 * * * *", "Every 15 minutes"),
        ("5/15 * * * *", "Every 15 minutes, minutes 5 through 59 past the hour"),
        ("*/60 * * * *", "Every hour"),
        ("5/60 * * * *", "At 5 minutes past the hour"),
        ("59/1 * * * *", "At 59 minutes past the hour"),
        ("*/45 * * * *", "At 0 and 45 minutes past the hour"),
        ("0/45 * * * *", "At 0 and 45 minutes past the hour"),
        ("0-59/45 * * * *", "At 0 and 45 minutes past the hour"),
        ("50-10/7 * * * *", "At 4, 50, and 57 minutes past the hour"),
        ("0/25 * * * * *", "At 0, 25, and 50 seconds past the minute"),
        ("0 */24 * * *", "At 00:00"),
        ("0 2/10 * * *", "At 02:00, 12:00 and 22:00"),
        ("0 9-17/2 * * *", "Every 2 hours, between 09:00 and 17:59"),
        ("0 0 5/10 * *", "At 00:00, on day 5, 15, and 25 of the month"),
        ("0 0 28-3/2 * *", "At 00:00, on day 1, 3, 28, and 30 of the month"),
        ("0 0 2,*/15 * *", "At 00:00, on day 1, 2, 16, and 31 of the month"),
        ("0 0 1 2/5 *", "At 00:00, on day 1 of the month, only in February, July, and December"),
        ("0 0 1 */12 *", "At 00:00, on day 1 of the month, only in January"),
        ("0 0 * * */7", "At 00:00, only on Sunday"),
        ("0 0 * * 1/3", "At 00:00, only on Sunday, Monday, and Thursday"),
        (
            "0 0 0 1 1 * */4",
            "At 00:00, on day 1 of the month, only in January, every 4 years, 1970 through 2099",
        ),
    ],
)
def test_an_accepted_step_is_described_as_it_fires(cron, words):
    assert firings(cron)
    assert in_words(parse(cron)) == words


def test_no_schedule_is_given_such_a_step(client):
    with pytest.raises(InvalidSchedule, match=r"cron: 0/90 matches only.*several schedules"):
        client.schedules.add([{"name": "a", "cron": "@daily"}, {"name": "b", "cron": "0/90 * * * *"}])
    assert client.schedules.list() == []

    client.schedules.add({"name": "a", "cron": "@daily"})
    with pytest.raises(InvalidSchedule, match="cron: 0/90 matches only"):
        client.schedules.add({"name": "a", "cron": "0/90 * * * *"})
    with pytest.raises(BadInput, match="0/90 matches only"):
        client.schedules.update("a", cron="0/90 * * * *")


def test_a_stored_schedule_with_such_a_step_carries_on(clock, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(control, "check_steps", lambda text: None)
        clock.add(cron="0/90 * * * *")

    assert clock.schedule.cron_in_words == "Every hour"
    clock.schedules.pause(clock.id)
    clock.schedules.resume(clock.id)
    clock.schedules.update(clock.id, timezone="Europe/Berlin", description="old")
    assert clock.add(cron="0/90 * * * *", tags=["again"]) == clock.id
    clock.tick(3600)
    clock.tick(7200)

    assert clock.story == "3600 SUCCESS, 7200 SUCCESS"
