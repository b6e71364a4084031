from tests.support.cli import _forks, _on_path_and_leaving_nothing_running, background
from tests.support.guides import reader

__all__ = ["_forks", "_on_path_and_leaving_nothing_running", "background", "reader"]
