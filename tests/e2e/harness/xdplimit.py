"""The built xdplimit on a host, and independent views of what it left in the kernel."""

import contextlib
import json
import os
import struct
import subprocess

from .lab import BUILD

XDP_MODES = {1: "native", 2: "generic"}


def full_pipe(lab):
    ends = os.pipe()
    for fd in ends:
        lab.callback(os.close, fd)
    os.set_blocking(ends[1], False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(ends[1], bytes(4096))
    os.set_blocking(ends[1], True)
    return ends[1]


class Xdplimit:
    def __init__(self, host):
        self.host = host
        self.binary = BUILD / "xdplimit"
        self.pin_root = host.bpffs / "xdplimit"
        self.history = host.dir / "history"
        self.env = {"XDPLIMIT_PIN_ROOT": str(self.pin_root),
                    "XDPLIMIT_HISTORY_DIR": str(self.history)}

    @classmethod
    def released(cls, host, version):
        """That release, with the same pins."""
        released = cls(host)
        released.binary = BUILD / f"released/{version}/build/xdplimit"
        assert released.binary.exists(), f"{released.binary} is missing: run make released"
        return released

    def run(self, *args, under="", env=None, check=True):
        """`under` is a command that runs it, such as strace."""
        return self.host.run(under, self.binary, *args, check=check,
                             env={**self.env, **(env or {})})

    def start(self, *args):
        return self.host.start(self.binary, *args, env=self.env,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def policy_file(self, text):
        path = self.host.dir / "policy.yaml"
        path.write_text(text)
        return path

    def attach(self, policy, *args, **options):
        """Attach a policy, given as text, to eth0."""
        return self.run("attach eth0 -c", self.policy_file(policy), *args, **options)

    def json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def faults(self, interface="eth0"):
        """What `status --check` fails for, as "check: message" lines; empty if it passes."""
        done = self.run("status --check --json", interface, check=False)
        faults = json.loads(done.stdout)["faults"]
        assert done.returncode == bool(faults), done
        return "\n".join(f"{fault['check']}: {fault['message']}" for fault in faults)

    def stuck(self, *args):
        """Start a command whose output goes to a full pipe that nobody reads."""
        return self.host.start(self.binary, *args, env=self.env,
                               stdout=(pipe := full_pipe(self.host.lab)), stderr=pipe)

    def refuses(self, *args, status=1, interface="eth0", **options):
        """Check that a command fails with one line and changes nothing, and return the line."""
        before = self.state(interface)
        done = self.run(*args, check=False, **options)
        assert done.returncode == status, done
        assert done.stdout == "", done
        assert done.stderr.startswith("xdplimit: ") and done.stderr.count("\n") == 1, done
        assert self.state(interface) == before, done
        return done.stderr

    def hook(self, interface="eth0"):
        """(mode, program id) as iproute2 sees them, or None if nothing is attached."""
        xdp = json.loads(self.host.run("ip -json link show", interface).stdout)[0].get("xdp")
        return xdp and (XDP_MODES[xdp["mode"]], xdp["prog"]["id"])

    def pins(self):
        """Everything under the pin root, folders too."""
        return {str(path.relative_to(self.pin_root)) for path in self.pin_root.rglob("*")}

    def bpftool(self, command, pin, *args):
        done = self.host.run("bpftool --json", command, "pinned", self.pin_root / pin, *args)
        return json.loads(done.stdout)

    def dump(self, pin):
        """A map's entries, as bpftool decodes them from BTF."""
        return [entry["formatted"] for entry in self.bpftool("map dump", pin)]

    def row(self, pin="eth0/limits/default"):
        value = self.dump(pin)[0]["value"]
        return value["rate"], value["burst"]

    def write_row(self, rate, burst, pin="eth0/limits/default"):
        self.bpftool("map update", pin, "key 0 0 0 0 value", *struct.pack("=QQ", rate, burst))

    def state(self, interface="eth0"):
        rows = {pin: self.row(pin) for pin in self.pins() if "/limits/" in pin}
        return self.hook(interface), self.pins(), rows
