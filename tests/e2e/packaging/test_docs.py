"""The manual's policies, keys, links, make targets and bpftool commands."""

import json
import re
import textwrap

import pytest

from harness import BUILD, ROOT
from harness.lab import run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)


def blocks(page, *languages):
    return [textwrap.dedent(text) for language, text in FENCED.findall(page.read_text())
            if language in languages]


def policies(block):
    """The whole policies for which a block stands: it may be only limits, or only a key of one."""
    groups = {*re.findall(r"join: (\w+)", block), *re.findall(r"^ +(\w+): \{ rate", block, re.M)}
    head = f"groups: {{{', '.join(f'{name}: {{}}' for name in sorted(groups))}}}\nlimits:\n"
    if block.startswith("- "):
        return [head + block]
    if block.startswith("penalty:"):
        return [f"{head}- name: a\n  rate: 1/s\n  {line}\n" for line in block.splitlines()]
    return [block]


@pytest.mark.parametrize("block", [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES for number, block in enumerate(blocks(page, "yaml", "yml"), 1)])
def test_every_yaml_block_is_valid(tmp_path, block):
    path = tmp_path / "block.yaml"
    if block.startswith("# prometheus.yml"):
        path.write_text(block)
        run("promtool check config --syntax-only", path)
        return
    if block.startswith("# traefik.yaml"):
        assert block.splitlines()[-1] in (ROOT / "examples/gate/traefik.yaml").read_text()
        return
    for names in re.findall(r"files: \[(.*?)\]", block):
        for name in names.split(", "):
            assert not name.startswith(("/", "..")), "name a list relative to its policy"
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("203.0.113.0/24\n")
    for name, field in re.findall(r"path: ([\w.-]+), field: (\w+)", block):
        (tmp_path / name).write_text(f"{field},note\n203.0.113.0/24,a\n")
    for name in re.findall(r"page: ([\w.-]+)", block):
        (tmp_path / name).write_text("<p>Busy</p>\n")
    for name in re.findall(r"mmdb: ([\w.-]+)", block):
        (tmp_path / name).symlink_to(ROOT / "tests/fuzz/seeds/lists/networks.mmdb")
    for policy in policies(block):
        path.write_text(policy)
        run(BUILD / "xdplimit", "check", path)


# The tables of loader/policy whose keys each section of the reference describes.
SECTIONS = {
    "Top-level keys": ["top_level_keys", "fragment_keys"],
    "Groups": ["group_keys", "file_keys"],
    "Limits": ["limit_keys", "per_keys", "prefix_keys"],
    "Match": ["match_keys", "tcp_flags_keys", "payload_keys"],
    "Matching requests": ["REQUEST_KEYS", "REQUEST_CONDITION_KEYS", "exclusion_keys", "query_keys",
                          "agent_keys"],
    "Tiers and shares": ["tier_keys", "share_keys"],
    "Actions": ["action_keys"],
    "Penalties": ["penalty_keys"],
    "Adaptive": ["adaptive_keys"],
    "Events": ["events_keys"],
    "Metrics": ["metrics_keys"],
    "Attacks": ["attacks_keys"],
    "Notify": ["notify_keys"],
    "Gate": ["gate_keys"],
    "The gate's challenge": ["gate_challenge_keys"],
    "Responder": ["listener_keys", "challenge_keys"],
    "Watch": ["watch_keys"],
    "Rules": ["rule_keys", "line_match_keys", "rule_penalty_keys"],
    "Breaker": ["breaker_keys"],
    "Backpressure": ["backpressure_keys"],
    "Cluster": ["cluster_keys"],
}


def key_tables():
    """The keys of each table in loader/policy, and of each macro that holds rows."""
    source = "".join(path.read_text() for path in (ROOT / "loader/policy").rglob("*.[ch]"))
    tables = [*re.findall(r"struct key (\w+)\[\] = (.*?)\n\};", source, re.S),
              *re.findall(r"#define (\w+_KEYS)\(((?:.*\\\n)*.*)", source)]
    return {name: set(re.findall(r'\{ "([\w-]+)"', rows)) for name, rows in tables}


def test_every_table_of_keys_has_a_section_of_the_reference():
    assert {table for tables in SECTIONS.values() for table in tables} == set(key_tables())


@pytest.mark.parametrize("title", SECTIONS)
def test_every_key_has_its_syntax_its_default_and_an_example(title):
    _, *parts = re.split(r"^#+ (.*)", (ROOT / "docs/reference/policy.md").read_text(), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2]))
    tables = key_tables()
    keys = set().union(*(tables[name] for name in SECTIONS[title]))
    if title == "Top-level keys":
        keys = {key for key in keys if key.capitalize() not in SECTIONS}
    # An action is a value of the key `action`, which has the default.
    default = r"\." if title == "Actions" else r" \((?:default|required)"
    entries = re.findall(rf"^- ((?:`[^`]+`,? ?)+){default}", sections[title], re.M)
    examples = [text for _, text in FENCED.findall(sections[title])]
    assert keys and keys - set(re.findall(r"[\w-]+", " ".join(entries))) == set()
    assert keys - set(re.findall(r"[\w-]+", " ".join(examples))) == set()


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", prose(page), re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_make_target_does_something():
    """make takes a phony target that has no rule for a success."""
    rules = run("make --dry-run --print-data-base --directory", ROOT, "clean").stdout
    named = {name for page in PAGES
             for name in re.findall(r"(?:`|^|sudo )make (?:-j\d )?([a-z][\w.-]*)(?=`| +[#A-Z])",
                                    page.read_text(), re.M)}
    assert {"soak", "bench", "deb"} <= named
    for name in named:
        assert re.search(rf"^{name}:( \S|\n(#.*\n)*\t)", rules, re.M), name


def test_the_bpftool_examples_do_what_they_say(link, xdplimit, udp):
    def shell(command):
        command = command.replace("/sys/fs/bpf/xdplimit", str(xdplimit.pin_root))
        script = xdplimit.host.dir / "example.sh"
        script.write_text(f'PATH="{BUILD}:$PATH"\n{command}')
        return xdplimit.host.run("sh -e", script, env=xdplimit.env).stdout

    text = "".join(blocks(ROOT / "docs/reference/bpftool.md", "sh")).replace("\\\n", "")
    dump, update, counters, printing, deny, release, *dumps = text.splitlines()
    xdplimit.run("attach eth0 --ports 9000 --rate 1/hour --burst 10")
    assert json.loads(shell(dump)) == [{"key": 0, "value": {"rate": 1, "burst": 10}}]

    shell(update)
    rate, burst = map(int, re.search(r"# rate (\d+), burst (\d+)", update).groups())
    assert xdplimit.row() == (rate, burst)
    assert udp.passes(burst + 7) == burst
    cpus = [cpu["value"] for cpu in json.loads(shell(counters))[0]["values"]]
    assert sum(cpu["passed"]["admitted"]["packets"] for cpu in cpus) == burst
    assert sum(cpu["refused"]["limited"]["packets"] for cpu in cpus) == 7

    xdplimit.run("attach eth0 --ports 9000 --rate 1/s --burst 10")
    printed = shell(printing)
    assert xdplimit.row() == (1, 10) and "232 3 0 0 0 0 0 0" in printed
    shell(printed)
    assert xdplimit.row() == (1000, 2000)

    xdplimit.attach(*blocks(ROOT / "docs/reference/bpftool.md", "yaml"))
    shell(deny)
    assert (udp.passes(3, link.a), udp.passes(3, link.b)) == (0, 3)
    shell(release)
    assert udp.passes(3, link.a) == 3
    assert "REASON_denied" in "".join(map(shell, dumps))
