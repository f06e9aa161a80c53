"""The hardware: who gets which CPU, and what to record about it."""

import os
import platform
import re
import resource
from dataclasses import dataclass
from pathlib import Path

from .errors import SetupError
from .process import Cpus


@dataclass(frozen=True)
class CpuPlan:
    proxy: Cpus
    load: Cpus
    """For the generator and the backend."""


@dataclass(frozen=True)
class Machine:
    cpu: str
    cpu_count: int
    memory_mib: int
    kernel: str
    proxy_cpus: list[int]
    load_cpus: list[int]
    load_average_at_start: float


def divide_cpus() -> CpuPlan:
    allowed = frozenset(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise SetupError("needs two CPUs: one for the proxy and one for the load")
    # The first CPU tends to take the most interrupts.
    proxy = max(allowed)
    others = allowed - {proxy}
    # Load on the proxy's hyperthread twin would slow the proxy down.
    other_cores = frozenset(cpu for cpu in others if _core(cpu) != _core(proxy))
    return CpuPlan(frozenset({proxy}), other_cores or others)


def allow_descriptors(needed: int) -> None:
    """Raises the limit on open files, for this process and its children."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise SetupError(f"needs {needed} open files, but `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def describe(cpus: CpuPlan) -> Machine:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return Machine(
        cpu=model[1] if model else platform.machine(),
        cpu_count=len(os.sched_getaffinity(0)),
        memory_mib=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
        kernel=f"{platform.system()} {platform.release()}",
        proxy_cpus=sorted(cpus.proxy),
        load_cpus=sorted(cpus.load),
        load_average_at_start=round(os.getloadavg()[0], 2),
    )


def _core(cpu: int) -> str:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.read_text() if siblings.exists() else str(cpu)
