"""flowwarden flows"""

import sys

import click

from flowwarden.commands.options import with_settings
from flowwarden.files import FlowFiles
from flowwarden.formats import flow_lines
from flowwarden.settings import Settings
from flowwarden.settings.formats import FormatSettings


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@with_settings(FormatSettings)
def flows(files: tuple[str, ...], settings: Settings) -> None:
    """Print flows as they are understood, as JSON lines.

    FILE is a file in any known format, also gzipped; a folder; or - for standard input. Rows that cannot be read are
    reported on standard error, and make the exit status 1.
    """
    tables = FlowFiles(files, settings)
    for table in tables:
        sys.stdout.buffer.write(flow_lines(table))
        sys.stdout.buffer.flush()
    sys.exit(tables.exit_status)
