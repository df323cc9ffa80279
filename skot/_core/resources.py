"""How much memory is free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_ALWAYS_FITS = 2**20  # floats; asking the system would take longer than the work
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for control groups v2 and v1: the limit, the use, and the reclaimable part.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _room_in_containers() -> Iterator[int]:
    """Yield the bytes left under each Linux control group that limits this process."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, used, reclaimable = _GROUP_FILES[controller]
        path = Path(group.lstrip("/"))
        for folder in (_GROUPS / controller / part for part in (path, *path.parents)):
            with suppress(OSError, ValueError):  # the group is hidden, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                with suppress(OSError, ValueError):
                    words = (folder / "memory.stat").read_text().split()
                    room += int(words[words.index(reclaimable) + 1])
                yield room


def free_bytes() -> int:
    """Return the memory that this process can still take."""
    return min([psutil.virtual_memory().available, *_room_in_containers()])


def fits_in_memory(n_floats: float) -> bool:
    """Whether there is room for this many more float64 numbers."""
    return n_floats < _ALWAYS_FITS or 8 * n_floats <= free_bytes()


def require_memory(n_floats: float, what: str, advice: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if not fits_in_memory(n_floats):
        raise MemoryError(
            f"{what} needs about {n_floats / 2**27:.1f} GiB, but {free_bytes() / 2**30:.1f} GiB "
            f"are free. {advice}"
        )
