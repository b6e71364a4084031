"""A message, and its text."""

from enum import StrEnum

from executor.domain.view import View


class Tone(StrEnum):
    """Services show it as a colour or an icon. The values are Apprise's."""

    INFO = "info"
    SUCCESS = "success"
    WARNING = "warning"
    FAILURE = "failure"


class Message(View):
    """Whatever it quotes from a plan or a tenant has been made inert."""

    title: str
    tone: Tone
    lines: list[str]
    command: str | None = None
    link: str | None = None

    def body(self, *, markdown: bool = False) -> str:
        """In Markdown a single line break is a space, and Teams promises no link for a bare URL."""
        link = self.link and (f"[Open the dashboard]({self.link})" if markdown else self.link)
        command = self.command and (f"Next: `{self.command}`" if markdown else f"Next: {self.command}")
        return ("\n\n" if markdown else "\n").join(filter(None, [*self.lines, command, link]))
