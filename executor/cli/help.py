"""Corrects two flaws in Typer's `--help`."""

from inspect import cleandoc

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption


def correct_help(command: object, parent: typer.Context | None = None) -> None:
    """Corrects the help of `command` and of all its subcommands."""
    assert isinstance(command, TyperCommand | TyperGroup)
    # Typer keeps a docstring's line breaks after the first paragraph, and then wraps each line again.
    paragraphs = cleandoc(command.help or "").split("\n\n")
    command.help = "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
    context = typer.Context(command, parent, **command.context_settings)
    # Typer shows `<bool>` after a flag, even its own `--help`, as if the flag took a value.
    for parameter in command.get_params(context):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            correct_help(subcommand, context)
