"""Puts another's work between a write's read and the write itself."""

from executor.steps.redis_write import write


def before_each_write(monkeypatch, *acts):
    """Calls the next of `acts`, while they last, just before a write's script is sent."""
    send, left = write.run_fenced, list(acts)

    def meddled(*arguments):
        if left:
            left.pop(0)()
        return send(*arguments)

    monkeypatch.setattr(write, "run_fenced", meddled)
