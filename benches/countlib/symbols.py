"""Names the code at an address of a running process."""

import re
from pathlib import Path

from comparelib import tools
from comparelib.process import output_of


class Symbols:
    def __init__(self, pid: int, binary: Path) -> None:
        self._binary = binary.resolve()
        self._mappings: list[tuple[range, Path]] = []
        for row in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if found := re.match(r"(\w+)-(\w+) [^/]*(/.*)", row):
                span = range(int(found[1], 16), int(found[2], 16))
                self._mappings.append((span, Path(found[3])))

    def describe(self, addresses: set[int]) -> dict[int, str]:
        places = {address: self._locate(address) for address in addresses}
        names = {a: f"{file.name}+{at:#x}" for a, (file, at) in places.items()}
        ours = {a: at for a, (file, at) in places.items() if file == self._binary}
        if not ours:
            return names
        printed = output_of(
            [
                *(tools.find("addr2line"), "--exe", self._binary),
                *("--addresses", "--functions", "--inlines", "--demangle"),
                *map(hex, ours.values()),
            ],
            timeout=300,
        )
        answers = re.split(r"(?m)^0x\w+\n", printed)[1:]
        for address, answer in zip(ours, answers, strict=True):
            lines = answer.splitlines()
            frames = list(zip(lines[::2], lines[1::2], strict=True))
            # The innermost is usually an atomic of the standard library.
            function, source = next(
                (frame for frame in frames if "/library/" not in frame[1]), frames[-1]
            )
            names[address] += f" {function} ({'/'.join(Path(source).parts[-2:])})"
        return names

    def _locate(self, address: int) -> tuple[Path, int]:
        """The file, taken to be position-independent, and the address within it."""
        for span, file in self._mappings:
            if address in span:
                base = min(s.start for s, other in self._mappings if other == file)
                return file, address - base
        return Path("unknown"), address
