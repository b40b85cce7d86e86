"""The benchmark's results as an SVG bar chart."""

LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR, ROW_HEIGHT, TOP = 110, 330, 260, 26, 42
BLUE, GREY = "#2563a8", "#b8bec6"


def text(x, y, content, attributes=""):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{content}</text>'


def bar(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def panel(left, title, values, form):
    """A blue bar for each value, over a grey one for LLVM, which is 1."""
    scale = LONGEST_BAR / max(1, *values)
    yield text(left, TOP - 16, title, 'font-weight="bold"')
    for row, value in enumerate(values):
        y = TOP + row * ROW_HEIGHT
        yield bar(left, y, value * scale, 13, BLUE)
        yield bar(left, y + 14, scale, 5, GREY)
        yield text(left + value * scale + 6, y + 11, form.format(value))


def draw(results):
    """`results` gives each input's speed and peak memory, as multiples of LLVM's."""
    speeds, memories = zip(*results.values())
    width, height = LABEL_WIDTH + 2 * PANEL_WIDTH, TOP + ROW_HEIGHT * len(results) + 30
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
        'font-size="13">', bar(0, 0, width, height, "white"),
        *(text(LABEL_WIDTH - 10, TOP + row * ROW_HEIGHT + 13, name, 'text-anchor="end"')
          for row, name in enumerate(results)),
        *panel(LABEL_WIDTH, "Speed (longer is better)", speeds, "{:.1f}x"),
        *panel(LABEL_WIDTH + PANEL_WIDTH, "Peak memory (shorter is better)", memories, "{:.0%}"),
        text(LABEL_WIDTH, height - 10, "Blue is gsymfs. Grey is llvm-gsymutil 22."), "</svg>\n"])
