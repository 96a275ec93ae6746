"""idum campaign. Each command works on the database, so no service need be running."""

from typer import Typer

from idum_cli.campaign import exclusions, files, lifecycle, outcomes, planning, results

campaign = Typer(
    help="One budget for many calls, and what it earned.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
campaign.command()(planning.plan)
campaign.command("create", help="Start a campaign on the current model.")(lifecycle.set_terms)
campaign.command("update", help="Change the terms that are given.")(lifecycle.set_terms)
campaign.command("list")(lifecycle.list_campaigns)
for command in (
    lifecycle.status,
    lifecycle.pause,
    lifecycle.resume,
    lifecycle.move,
    files.assign,
    exclusions.exclude,
    outcomes.outcomes,
    results.readout,
    results.export,
):
    campaign.command()(command)
