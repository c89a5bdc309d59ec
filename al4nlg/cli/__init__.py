"""The command line: options and printing."""

import click

from al4nlg.cli import checks, drawing, labeling, planning, reviewing, stages
from al4nlg.cli.terminal import FriendlyGroup, configure_output
from repro.bench.command import bench


@click.group(
    cls=FriendlyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.option("--debug", is_flag=True, help="Show tracebacks and the libraries' warnings.")
@click.version_option(package_name="al4nlg")
def main(debug: bool) -> None:
    """Does any selection strategy beat random labeling for text generation?

    STUDY is a TOML file or a preset, such as demo or paper. Every command can be stopped and run again.
    """
    configure_output(debug=debug)


for module in (stages, drawing, reviewing, checks, planning, labeling):
    for command in module.COMMANDS:
        main.add_command(command)
main.add_command(bench)
