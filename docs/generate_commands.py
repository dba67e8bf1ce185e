"""Write the command reference from the commands themselves: `python docs/generate_commands.py`."""

import inspect
from collections import defaultdict
from pathlib import Path

import click

from ipod_cli.cli.main import cli

INTRODUCTION = """\
# Commands

<!-- Written by docs/generate_commands.py. Change the commands' help, then run it. -->

`ipod-cli COMMAND --help` prints the same text, and `ipod-cli --version` the version. Standard output carries
only what was asked for; progress, warnings and the closing summary go to standard error. The exit statuses
are in [Unattended runs](cron.md#exit-status), and the result folder is in [Files](files.md).
"""


def reference() -> str:
    contexts = [click.Context(each, info_name=f"ipod-cli {name}") for name, each in cli.commands.items()]
    sections = {context: context.command.option_sections(context) for context in contexts}
    users = defaultdict(list)
    for context in contexts:
        for title, records in sections[context].items():
            users[title, tuple(records)].append(context)
    # A section that three commands have alike is printed once.
    shared = {title: (records, found) for (title, records), found in users.items() if len(found) >= 3}
    shared.pop("Options", None)

    parts = [INTRODUCTION]
    for context in contexts:
        links = [title for title, (_, found) in shared.items() if context in found]
        own = [
            record for title, records in sections[context].items() if title not in links for record in records
        ]
        parts += describe(context, [record for record in own if not record[0].endswith("--help")], links)
    for title, (records, _) in shared.items():
        parts += [f"## {title} options\n", table(records)]
    return "\n".join(parts)


def describe(context, records, links):
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {command.name}\n\n`{usage}`\n"
    yield inspect.cleandoc(command.help).replace("\b\n", "") + "\n"
    yield "```sh\n" + "\n".join(command.examples) + "\n```\n"
    if records:
        yield table(records)
    if links:
        yield (
            "It also takes the "
            + ", ".join(f"[{t.lower()}](#{t.lower()}-options)" for t in links)
            + " options.\n"
        )


def table(records):
    rows = [[f"`{option}`", meaning] for option, meaning in records]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows]
    return "| Option | Meaning |\n|---|---|\n" + "".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference(), encoding="utf-8")
