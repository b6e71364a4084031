"""How `run` waits for the plan that it has submitted."""

import logging

from executor.client.control import Control
from executor.domain.errors import Refused
from executor.domain.polling import Polls
from executor.engine.selection import Selection
from executor.engine.wait import Waiting, Watcher
from executor.status.views import PlanView

log = logging.getLogger(__name__)


class Running(Control):
    def _run_polls(self, plan_id: str, timeout: float | None, watch: Watcher | None) -> Polls[PlanView]:
        whole = self._whole_plan(plan_id)
        with self._with_latest_status_on_timeout(whole), self._system.get().local_worker.available():
            try:
                waiting = Waiting(timeout, watch, until_quiet=True)
                return (yield from self._wait_polls(whole, waiting, start_worker=True))
            except KeyboardInterrupt:
                yield from self._pause_and_wait(whole, watch)
                raise

    def _pause_and_wait(self, whole: Selection, watch: Watcher | None) -> Polls[None]:
        try:
            try:
                self.pause(whole.plan_id, reason="interrupted")
                log.warning(
                    "Paused. Running stages end first; another Ctrl-C leaves them to the next worker."
                )
            except Refused:
                log.warning("The plan is already ending. Another Ctrl-C leaves the rest to the next worker.")
            yield from self._wait_polls(whole, Waiting(None, watch, until_quiet=True), start_worker=True)
        except KeyboardInterrupt:
            self._system.get().local_worker.kill()
