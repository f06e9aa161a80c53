"""Whether a series of samples is flat."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Trend:
    name: str
    samples: list[float]
    # The growth that is put down to noise, and not to a leak.
    allowance: float

    def quarters(self) -> list[float]:
        count = len(self.samples)
        return [
            median(self.samples[count * n // 4 : count * (n + 1) // 4])
            for n in range(4)
        ]

    def is_flat(self) -> bool:
        """Leaves out the first quarter, in which pools and caches fill."""
        _, second, _, last = self.quarters()
        return last - second <= self.allowance

    def row(self) -> str:
        figures = [*self.quarters(), max(self.samples)]
        return f"| {self.name} | {' | '.join(f'{each:.1f}' for each in figures)} |"
