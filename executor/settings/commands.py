"""The settings of a program that `command` steps may run."""

from executor.domain.model import DeferredModel


class CommandSettings(DeferredModel):
    run: tuple[str, ...]
