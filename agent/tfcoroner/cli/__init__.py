"""The command line. Each command is a module that is imported only when it is used."""

import importlib
import os
import sys
from typing import Any

import click

from tfcoroner import __version__
from tfcoroner.errors import UserError

COMMANDS = (
    "watch",
    "run",
    "diagnose",
    "list",
    "show",
    "bundle",
    "recover",
    "summary",
    "runs",
    "capacity",
    "ps",
    "stacks",
    "explain",
    "flush",
    "redact",
    "doctor",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        # Not list(), which the module of that command hides once it is imported.
        return [*COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Python leaves it None when the caller has closed it.
        sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_LazyGroup, name="tfcoroner", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="tfcoroner")
def main() -> None:
    """Find out why Terraform, OpenTofu or a provider died.

    \b
    Example:
      tfcoroner run -- terraform apply
    """
