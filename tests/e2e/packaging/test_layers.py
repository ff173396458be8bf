"""The shape of the source tree, as docs/dev/architecture.md describes it."""

import collections
import functools
import graphlib
import re
from pathlib import Path

from harness import BUILD, ROOT
from harness.lab import run

LAYERS = ["base", "accesslog", "policy", "kernel", "flood", "requests", "replay", "service",
          "commands", "main.c"]
BPF_LAYERS = ["lib", "parse", "classify", "flow", "proof", "limit", "action", "stats", "program",
              "xdplimit.bpf.c"]
SOURCES = [path.relative_to(ROOT) for folder in ("bpf", "maps", "loader")
           for path in (ROOT / folder).rglob("*.[ch]")]


def includes():
    named = {str(path).removeprefix("loader/"): path for path in SOURCES}
    return {path: {named[name] for name in re.findall(r'#include "(.*)"', (ROOT / path).read_text())
                   if name in named}
            for path in SOURCES}


@functools.cache
def calls():
    defined, used = {}, collections.defaultdict(set)
    objects = {str(BUILD / path.with_suffix(".o")): path for path in SOURCES
               if path.parts[0] == "loader" and path.suffix == ".c"}
    for line in run("nm -gPA", *map(Path, objects)).stdout.splitlines():
        file, symbol = line.split(": ")
        name, kind = symbol.split()[:2]
        if kind == "U":
            used[objects[file]].add(name)
        else:
            defined.setdefault(name, objects[file])
    return {path: {defined[name] for name in names if name in defined}
            for path, names in used.items()}


def test_no_files_form_a_circle():
    for graph in includes(), calls():
        assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100


def test_a_layer_uses_only_those_below_it():
    def layer(path):
        return LAYERS.index(path.parts[1]) if path.parts[0] == "loader" else -1

    assert [(path, other) for graph in (includes(), calls()) for path in graph
            for other in graph[path] if layer(other) > layer(path)] == []


def test_a_stage_of_the_packet_path_uses_only_those_before_it():
    def layer(path):
        return BPF_LAYERS.index(path.parts[1]) if path.parts[0] == "bpf" else -1

    graph = includes()
    assert [(path, other) for path in graph for other in graph[path]
            if layer(other) > layer(path)] == []
    entry = (ROOT / "bpf/xdplimit.bpf.c").read_text()
    assert re.findall(r"^ \*\t(\w+)/", entry, re.M) == BPF_LAYERS[:-1]


def test_only_the_programs_know_all_of_the_scratch():
    assert [path for path in SOURCES if path.parts[0] == "bpf" and path.parts[1] != "program"
            and "struct scratch" in (ROOT / path).read_text()] == []


def test_only_the_kernel_layer_touches_maps_and_mapped_state():
    text = (ROOT / "loader/kernel/generation.h").read_text()
    private = re.findall(r"(\w+)(?:\[\w+\])?;", text.split("for kernel/ alone")[1].split("};")[0])
    assert "shared_state" in private
    uses = re.compile(rf"(gen|old|fallback)->({'|'.join(private)})\b"
                      "|<bpf/|bpf_util.h|kernel/load/internal.h|world")
    assert [path for path in SOURCES if path.parts[0] == "loader" and path.parts[1] != "kernel"
            and uses.search((ROOT / path).read_text())] == []


def test_no_two_types_share_a_name():
    tags = collections.Counter(
        tag for path in SOURCES for tag in re.findall(
            r"^(?:static const )?(?:struct|union|enum) (\w+) \{", (ROOT / path).read_text(), re.M))
    assert tags and [tag for tag, count in tags.items() if count > 1] == []


def test_no_folder_is_crowded():
    folders = collections.Counter(
        path.parent for top in ("bpf", "maps", "loader", "tests", "docs")
        for path in (ROOT / top).rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert [folder for folder, count in folders.items() if count > 25] == []
