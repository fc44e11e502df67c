"""`flowwarden incidents`: the host and incident agents' logic, on files."""

import sys
from collections import Counter
from pathlib import Path

import click

from flowwarden.behaviours.wording import counted
from flowwarden.commands.options import GroupedHelp, channel_model_option, with_settings
from flowwarden.commands.printing import lines_option, wants_json
from flowwarden.control import suppressions
from flowwarden.control.decisions import DecisionFeed
from flowwarden.documents.template import Document
from flowwarden.documents.terminal import incident_lines
from flowwarden.documents.vocabulary import CONTEXT
from flowwarden.errors import UserError
from flowwarden.files import FlowFiles
from flowwarden.incidents.detector import Detector
from flowwarden.incidents.outlet import encode_incident
from flowwarden.scoring.models import open_channel_model, open_model
from flowwarden.scoring.verdicts import add_verdicts
from flowwarden.settings import Settings
from flowwarden.settings.alerts import AlertSettings
from flowwarden.settings.formats import FormatSettings
from flowwarden.settings.incidents import DetectionSettings
from flowwarden.settings.servers import ServerSettings
from flowwarden.settings.worker import DeviceSettings
from flowwarden.suppressions.suppressor import Suppressor, subject_of

LEFT_OUT = {
    "no_address_or_time": "have no address or no start time, so they are in no incident",
    "evidence_limit": "of the busiest hosts found no room; raise --incident-evidence or --host-memory to keep them",
    "late": "came after their day's flows were let go; give the files in order of time, or raise --host-memory",
    "incident_limit": "of the smallest findings were left out, as there were too many of their kind",
}
DETECTION_SETTINGS = (DetectionSettings, FormatSettings, DeviceSettings, ServerSettings)
trusted_model_option = click.option(
    "--model",
    "model_path",
    type=click.Path(path_type=Path),
    help="Model file, whose verdicts also open incidents.  [default: the shipped model, whose verdicts do not]",
)
suppressions_option = click.option(
    "--suppressions", "suppress", is_flag=True, help="Apply the running deployment's suppressions to the files."
)


@click.command(cls=GroupedHelp)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True, path_type=Path))
@trusted_model_option
@channel_model_option
@suppressions_option
@lines_option
@with_settings(*DETECTION_SETTINGS, AlertSettings)
def incidents(
    files: tuple[Path, ...], as_json: bool | None, suppress: bool, settings: Settings, **models: Path | None
) -> None:
    """Print each incident in its final state, in order of time. Needs no server.

    It learns each host's habits as it reads, so give the files in order of time. As text, context is only counted.
    """
    found, status = detect(files, settings, suppress, **models)
    if wants_json(as_json):
        sys.stdout.buffer.write(b"".join(encode_incident(incident, settings) + b"\n" for incident in found))
        sys.stdout.buffer.flush()
    else:
        queued = [incident for incident in found if incident["event"]["severity"] > CONTEXT]
        for incident in queued:
            click.echo("\n".join([*incident_lines(incident), ""]))
        if context := len(found) - len(queued):
            click.echo(f"... and {context:,} of low severity, such as scans from outside (--json prints them).")
    sys.exit(status)


def detect(
    files: tuple[Path, ...],
    settings: Settings,
    suppress: bool,
    model_path: Path | None,
    channel_model_path: Path | None,
) -> tuple[list[Document], int]:
    """The incidents and the exit status. What was left out is told on standard error."""
    suppressor = _deployed_suppressions(settings) if suppress else None  # before the files, which may take long
    model = open_model(model_path, settings.device)
    if not model.reads_flows:
        raise UserError(f"{model_path} is a model of table columns, and incidents need flows")
    tables = FlowFiles(files, settings, with_halves=True)
    detector, flows = Detector(settings, open_channel_model(channel_model_path)), 0
    for table in tables:
        flows += table.height
        detector.observe(add_verdicts(table, model), trusted=model_path is not None)
    found = detector.final_documents()
    if suppressor:
        covering = suppressor.covering(list(map(subject_of, found)))
        found = [incident for incident, suppression in zip(found, covering, strict=True) if not suppression]
        for suppression, count in Counter(filter(None, covering)).most_common():
            click.echo(f"the suppression {suppression} hides {counted(count, 'incident')}", err=True)
        if not any(covering):
            click.echo("no suppression hides an incident", err=True)
    if inferred := detector.tracker.view.home_networks:
        click.echo(f"took {', '.join(inferred)} as the site's own too; --home-networks decides", err=True)
    for reason, count in (+detector.shed).items():
        click.echo(f"{count:,} flows {LEFT_OUT[reason]}", err=True)
    click.echo(f"{counted(flows, 'flow')}: {counted(len(found), 'incident')}", err=True)
    return found, tables.exit_status or int(0 < flows == detector.shed["no_address_or_time"])


def _deployed_suppressions(settings: Settings) -> Suppressor:
    with DecisionFeed(settings, [suppressions.KIND]) as feed:
        return suppressions.live_suppressor(feed)
