"""What a loader says of itself."""

import dataclasses

from ..._core import format_bytes


@dataclasses.dataclass(frozen=True)
class LoaderStats:
    """A loader's mode, its footprint, and totals over all its epochs.

    Attributes:
        mode: "resident" or "streaming".
        reason: Why it has that mode.
        sharded: Whether each device keeps only its own share of the samples.
        host_bytes: The decode buffers, now.
        peak_host_bytes: The same, at their largest.
        device_bytes: For each device's name, the resident samples and the batch buffers.
        batches: Steps given out.
        samples: Samples in them.
        skipped: Distinct samples that could not be read.
        wait_seconds: Time that epochs spent waiting for samples to be decoded.
        device_decoded: Of `samples`, the images that a device decoded.
        host_decoded: Those that the host decoded, for the batch or to make them resident.
        unsupported: Of the latter, those that were meant for a device and are not its kind.
    """

    mode: str
    reason: str
    sharded: bool
    host_bytes: int
    peak_host_bytes: int
    device_bytes: dict[str, int]
    batches: int
    samples: int
    skipped: int
    wait_seconds: float
    device_decoded: int = 0
    host_decoded: int = 0
    unsupported: int = 0

    def __str__(self) -> str:
        devices = ", ".join(f"{name} {format_bytes(n)}" for name, n in self.device_bytes.items())
        decoded = (
            f"\ndecoded: {self.device_decoded} on the device, {self.host_decoded} on the host"
            + f" ({self.unsupported} of a kind that the device does not take)"
            * bool(self.unsupported)
        )
        return (
            f"{self.mode}: {self.reason}\n"
            f"host {format_bytes(self.host_bytes)} (peak {format_bytes(self.peak_host_bytes)}), "
            f"{devices}\n"
            f"{self.batches} batches, {self.samples} samples, {self.skipped} skipped, "
            f"{self.wait_seconds:.2f} s waiting for data"
        ) + decoded * bool(self.device_decoded or self.host_decoded)
