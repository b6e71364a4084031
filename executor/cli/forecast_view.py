"""Prints a plan's windows and the forecast of its end."""

from collections.abc import Iterator, Sequence

from executor.cli.output import printable
from executor.domain.view import clock
from executor.windows.views import ForecastView, WindowView


def forecast_lines(windows: Sequence[WindowView], forecast: ForecastView | None) -> Iterator[str]:
    if open_now := [window for window in windows if window.open]:
        which = open_now[0].text if len(windows) == 1 else f"{len(open_now)} of {len(windows)} windows"
        closing = clock(min(window.closes_at for window in open_now))
        yield f"Open now: {which}; next closing: {closing}"
    if forecast is None:
        return
    if forecast.next_opening:
        yield f"Next opening: {clock(forecast.next_opening)}"
    if forecast.ends_at is None:
        yield printable(f"Forecast: none, as {forecast.basis}")
    else:
        when = "at about" if forecast.measured else "at best"
        yield f"Forecast: ends {when} {clock(forecast.ends_at)} ({forecast.basis})"
