"""Starts the `executor` command."""

import signal

from executor.local.startup import lasting_imports


def main() -> None:
    # Ctrl-C is blocked until the code that reports it has been imported.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    with lasting_imports():
        from executor import cli
    cli.main()


if __name__ == "__main__":
    main()
