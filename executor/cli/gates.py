"""`executor gates`."""

from executor.cli import options
from executor.cli.client import Client
from executor.cli.output import print_json


def gates(plan: options.Target) -> None:
    """Show what a plan's gates have found."""
    with Client() as client:
        print_json(client.gates(plan))
