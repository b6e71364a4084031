"""Puts another's work between a write's read and the write itself."""

from executor.steps.redis_write import step


def before_each_write(monkeypatch, *acts):
    """Calls the next of `acts`, while they last, just before a write's script is sent."""
    send, left = step.run_fenced, list(acts)

    def meddled(*arguments):
        if left:
            left.pop(0)()
        return send(*arguments)

    monkeypatch.setattr(step, "run_fenced", meddled)
