from typing import Any


def find_losses(targets: Any, plan_id: str, journals: Any, *, undone: bool) -> dict[str, tuple[int, str]]:
    return {}
