"""Starts the `executor` command."""

from executor.startup import lasting_imports


def main() -> None:
    with lasting_imports():
        from executor import cli
    cli.main()


if __name__ == "__main__":
    main()
