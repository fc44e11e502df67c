"""`flowwarden ui`."""

import asyncio

import click

from flowwarden.commands.options import with_settings
from flowwarden.console.server import serve
from flowwarden.settings import Settings
from flowwarden.settings.alerts import ConsoleSettings
from flowwarden.settings.servers import ServerSettings


@click.command()
@with_settings(ConsoleSettings, ServerSettings)
def ui(settings: Settings) -> None:
    """Serve the console: incidents, alerts and their reasons, feedback, suppressions and models."""
    asyncio.run(serve(settings, lambda url: click.echo(f"the console is at {url}", err=True)))
