"""Migrates a stored value to the next format. Upgrades that read other data are in engine/upgrade.py."""

from typing import Any

from executor.domain.request import POLICY


def task_from_1(task: dict[str, Any]) -> dict[str, Any]:
    """Format 1 only counted an undo's parts. The upgrade then takes their names from the Task's events."""
    if undo := task.get("undo"):
        undo["done"] = [""] * undo["done"]
        undo["automatic"] = undo["request"]["by"] == POLICY
    return task
