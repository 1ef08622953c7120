"""Markdown tables, printed a row at a time."""


def table(*header):
    row(*header)
    row(*["---"] * len(header))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def bold(cell, missed):
    """Figures that miss their target stand out."""
    return f"**{cell}**" if missed else cell


def titled(title, header, lines):
    print(f"\n### {title}\n")
    table(*header)
    for line in lines:
        row(*line)
