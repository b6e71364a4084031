from tests.support.schedules import clock

__all__ = ["clock"]
