"""Plant a bug in each pass of the specialiser, and see that the oracle finds it.

    plant_bugs.py COMPILE LINK

The commands come from `make test-oracle-bugs`. A bug counts only if the kernel takes its program
and that acts differently, since the verifier needs no oracle. The exception is the relay: a jump
that goes astray leaves code unreachable, which the kernel always refuses.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PASSES = Path("loader/kernel/specialise")
POLICIES = 200

# The file, what the bug is, the right text, and the wrong one.
BUGS = [
    ("propagate.c", "keeps what it first learnt of a block in a loop",
     "(!known || facts_meet(node->facts, facts))",
     "(!known || (facts_meet(node->facts, facts) && !place.depth))"),
    ("fold.c", "takes a shift by one for none",
     "\t\treturn src.number;", "\t\treturn src.number > shifts;"),
    ("bits.c", "takes a bit that one operand is known to have for a known bit of both",
     "(a.mask & b.mask) |", "(a.mask | b.mask) |"),
    ("insn.c", "computes a constant's shift to the right as one to the left",
     "dst >>= shift;", "dst <<= shift;"),
    ("prune.c", "deletes an atomic addition whose result is not read",
     "insn_is_atomic(insn) || (!operands.writes_dst &&",
     "(!operands.writes_dst && !(insn_is_atomic(insn) && insn.imm != BPF_CMPXCHG) &&"),
    ("webs.c", "parts an exclusive or from the value that it changes",
     "operands.writes_dst && !operands.reads_dst)",
     "operands.writes_dst && (!operands.reads_dst || op.insn.code == (BPF_ALU64|BPF_XOR|BPF_X)))"),
    ("regalloc.c", "does not store a spilled value that an op has changed in place",
     "operands.writes_dst && !insn_hint(op.insn)", "operands.writes_dst && !operands.reads_dst"),
    ("emit.c", "drops the top bit of a 64-bit constant",
     ".imm = op->high }", ".imm = op->high & 0x7fffffff }"),
    ("relay.c", "jumps too far over an island",
     "jump.target = island->start + island->nr_hops;",
     "jump.target = island->start + island->nr_hops + 1;"),
]


def build(compile_command, link_command, work, name, right, wrong):
    source = (PASSES / name).read_text()
    assert source.count(right) == 1, f"{name} no longer has `{right}` once"
    (work / name).write_text(source.replace(right, wrong))
    subprocess.run([*shlex.split(compile_command), "-w", "-c", work / name, "-o", work / "bug.o"],
                   check=True)
    # The linker prefers this object to the library's.
    linker, *rest = shlex.split(link_command)
    subprocess.run([linker, work / "bug.o", *rest, "-o", work / "oracle"], check=True)
    return work / "oracle"


def first_failure(oracle, complaint):
    for seed in range(1, POLICIES + 1):
        done = subprocess.run([oracle], capture_output=True, text=True,
                              env={**os.environ, "ORACLE_SEED": str(seed), "ORACLE_POLICIES": "1"})
        if complaint in done.stderr:
            return seed
    return None


def main(compile_command, link_command):
    missed = 0
    for name, bug, right, wrong in BUGS:
        with tempfile.TemporaryDirectory() as work:
            oracle = build(compile_command, link_command, Path(work), name, right, wrong)
            seed = first_failure(oracle, "does not load" if name == "relay.c" else "The two ")
        print(f"{name} {bug}:", f"found by policy {seed}" if seed else "NOT FOUND", flush=True)
        missed += not seed
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
