"""The flame graph in Chromium, against the report's other outputs."""

import itertools
import math
import re
from collections import Counter

import browser
import java
import perf
import pytest
from reporting import described, spin
from rig import jitsym
from selenium.webdriver.common.keys import Keys

SERVED = "itt,hotspot"
HOSTILE = "]]></metadata><img src=x onerror=alert(1)>&amp;'\"\\"
VISIONS = ("none", "protanopia", "deuteranopia", "tritanopia")


@pytest.fixture(scope="module")
def page():
    with browser.chromium() as opened:
        yield opened


@pytest.fixture
def javac(page, daemon, scratch):
    """A recording, whose flame graph is open."""
    jvm = java.javac(21, scratch, classes="HashMap")
    with perf.jitsym_recording("-o", scratch / "out", "-p", jvm.pid):
        assert jvm.ask("go") == "started"
        jvm.read()
    jitsym("report", scratch / "out", "--flamegraph", scratch / "graph.svg")
    page.open(scratch / "graph.svg")
    yield scratch / "out"
    assert page.errors() == []


def samples(box):
    return int(box["lines"][2].split()[0])


def lightness_and_hue(colour):
    """In CIE's L*a*b*, where a difference of 2 can just be seen."""
    red, green, blue = (
        c / 255 / 12.92 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in colour
    )
    x = ((0.4124 * red + 0.3576 * green + 0.1805 * blue) / 0.9505) ** (1 / 3)
    y = (0.2126 * red + 0.7152 * green + 0.0722 * blue) ** (1 / 3)
    z = ((0.0193 * red + 0.1192 * green + 0.9505 * blue) / 1.089) ** (1 / 3)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def assert_colours_differ(page):
    for vision in VISIONS:
        colours = page.colours_of_legend(vision)
        for (a, first), (b, second) in itertools.combinations(colours.items(), 2):
            distance = math.dist(lightness_and_hue(first), lightness_and_hue(second))
            assert distance > 10, (vision, a, b, distance)
    return colours.keys()


def test_search_zoom_reset_reverse_and_split(page, javac):
    text = jitsym("report", javac, "--folded").stdout
    stacks = Counter()
    for stack, count in (line.rsplit(" ", 1) for line in text.splitlines()):
        stacks[tuple(stack.split(";"))] += int(count)
    at_first = [(box["lines"], box["x"], box["y"]) for box in page.boxes()]
    assert assert_colours_differ(page) >= {"hotspot", "native", "kernel"}

    # Most of these frames are too narrow to be drawn, and some call each other.
    page.press("/", "comp.ATTR.")
    share = sum(n for s, n in stacks.items() if "comp.Attr." in " ".join(s)) / stacks.total()
    assert float(page.text("#matched").split("%")[0]) == pytest.approx(100 * share, abs=0.006)
    assert share > 0.02
    assert all(("match" in b["marks"]) == ("comp.Attr." in b["lines"][0]) for b in page.boxes())

    width, inner = page.boxes()[0]["width"], page.boxes("JavaCompiler.attribute")[0]
    assert page.boxes("compiler_thread_loop")
    page.click(inner["element"])
    zoomed = page.boxes("JavaCompiler.attribute")[0]
    assert zoomed["width"] >= width > inner["width"]
    assert page.boxes("compiler_thread_loop") == []
    assert inner["lines"][0] in page.text("#status")
    page.press(Keys.ESCAPE)
    assert page.text("#matched") == ""
    assert [(box["lines"], box["x"], box["y"]) for box in page.boxes()] == at_first

    page.click(page.find("#reversed"))
    functions = described(javac)["functions"]
    top_row = {box["lines"][0]: samples(box) for box in page.boxes() if box["y"] == 0}
    assert all(top_row[row["title"]] == row["samples"] for row in functions[:20])
    (first,) = (box for box in page.boxes() if (box["x"], box["y"]) == (0, 0))
    callers = Counter()
    for stack, count in stacks.items():
        callers[stack[-2]] += count * (stack[-1] == first["lines"][0])
    (caller,) = (box for box in page.boxes() if box["x"] == 0 and 0 < box["y"] < 20)
    assert samples(caller) == callers[caller["lines"][0]] == max(callers.values())

    page.click(page.find("#split"))
    split = Counter()
    for box in (box for box in page.boxes() if box["y"] == 0):
        split[box["lines"][0], box["lines"][1].split()[-1]] += samples(box)
    theirs = Counter()
    for row in functions:
        for version in row["versions"]:
            theirs[row["title"], version["tier"]] += version["samples"]
    shown = theirs.keys() & split.keys()
    assert len(shown) > len({name for name, _ in shown})
    assert all(split[key] == theirs[key] for key in shown)
    assert assert_colours_differ(page) >= {"interpreted", "lower tier", "native"}


def test_it_is_one_file_in_which_names_stay_text_and_a_change_has_its_colour(page, daemon, scratch):
    jit = daemon.minijit()
    for name, microseconds in (("before", 50000), ("now", 300000)):
        with perf.recording(scratch / name, jit.pid):
            spin(jit, HOSTILE, microseconds)
            spin(jit, "steady", 150000)
    graph = scratch / "graph.svg"
    jitsym("report", scratch / "now", "--diff", scratch / "before", "--flamegraph", graph)
    assert set(re.findall(r"https?://[^/]*", graph.read_text())) == {"http://www.w3.org"}
    page.open(graph)
    grown, shrunk = page.boxes(HOSTILE)[0], page.boxes("steady")[0]
    assert re.search(r", \+[34]\d\.\d\d points", grown["lines"][2])
    fills = [box["element"].get_attribute("fill") for box in (grown, shrunk)]
    assert (fills[0][:6], fills[1][:8]) == ("hsl(5,", "hsl(215,")
    page.click(grown["element"])
    assert HOSTILE in page.text("#status")
    assert page.driver.execute_script("return document.querySelectorAll('img').length") == 0
    assert page.errors() == []
