from pathlib import Path

import click

from flowwarden.broker import records
from flowwarden.broker.topics import ensure_topics, flow_topics
from flowwarden.commands.options import with_settings
from flowwarden.files import messages
from flowwarden.settings import Settings
from flowwarden.settings.formats import FormatSettings
from flowwarden.settings.servers import ServerSettings


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path))
@with_settings(FormatSettings, ServerSettings)
def replay(files: tuple[Path, ...], settings: Settings) -> None:
    """Write the records of files to the first flow topic, as their exporter would have."""
    ensure_topics(settings, flow_topics(settings))
    written = records.write(settings, settings.flow_topics[0], messages(files, settings))
    click.echo(f"{written:,} messages written to {settings.flow_topics[0]}", err=True)
