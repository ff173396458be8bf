"""The kernel memory that an attached xdplimit holds, as the kernel accounts for it."""

import ctypes
import json
import os
from pathlib import Path

from .lab import run

LIBBPF = ctypes.CDLL("libbpf.so.1")
MAPS_OF_MAPS = 12, 13
MIB = 1 << 20


def described(fd):
    """Closes it."""
    assert fd >= 0, os.strerror(-fd)
    lines = Path(f"/proc/self/fdinfo/{fd}").read_text().splitlines()
    os.close(fd)
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def bpftool(*command):
    return json.loads(run("bpftool --json", *command).stdout)


def inner_maps(outer):
    entries = bpftool("map dump id", outer)
    return {int.from_bytes(bytes(int(byte, 16) for byte in entry["value"]), "little")
            for entry in entries if isinstance(entry.get("value"), list)}


def locked_bytes(xdplimit):
    """Of every pinned or attached program, and of every map that is pinned or that they use."""
    pins = [described(LIBBPF.bpf_obj_get(bytes(path)))
            for path in xdplimit.pin_root.rglob("*") if not path.is_dir()]
    programs = {xdplimit.hook()[1], *(int(pin["prog_id"]) for pin in pins if "prog_id" in pin)}
    waiting = {int(pin["map_id"]) for pin in pins if "map_id" in pin}
    total, seen = 0, set()
    for program in programs:
        facts = bpftool("prog show id", program)
        total += facts["bytes_memlock"]
        waiting.update(facts.get("map_ids", []))
    while waiting:
        seen.add(map_id := waiting.pop())
        facts = described(LIBBPF.bpf_map_get_fd_by_id(map_id))
        total += int(facts["memlock"])
        if int(facts["map_type"]) in MAPS_OF_MAPS:
            waiting |= inner_maps(map_id) - seen
    return total
