"""Starts the `executor` command."""

import gc


def main() -> None:
    # What is imported lasts as long as the process. Searching it for garbage would slow every command.
    gc.disable()
    from executor import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
