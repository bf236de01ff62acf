"""`python -m tests.surface` records additions in promised.txt and docs/reference/api.md."""

import click

from tests.surface import page, promises


@click.command(help=__doc__)
@click.option("--allow-breaks", is_flag=True, help="Also drop lines, which no release has had.")
def main(allow_breaks):
    found = {title: set(lines()) for title, lines in promises.SECTIONS.items()}
    gone = [x for title, lines in promises.stored().items() for x in set(lines) - found[title]]
    if gone and not allow_breaks:
        raise click.ClickException(promises.complaint(gone, []))
    promises.STORED.write_text(promises.text(found), encoding="utf-8")
    page.PAGE.write_text(page.text(), encoding="utf-8")


main()
