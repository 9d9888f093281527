"""A seeded fuzzer. CROWSIGHT_FUZZ=50 tries fifty times as many inputs, and CROWSIGHT_FUZZ_SEED other ones."""

import os
import random
import re
import signal
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest

from crowsight.core.errors import CrowsightError

SECONDS, BYTES = 10, 4 * 2**30
"""What one small input may take, in processor time and in further address space."""

_TOKEN = re.compile(rb'"[^"\n]*"|-?\d[\d.]*|\[[^\[\]]*\]|\{[^{}]*\}|[A-Za-z_][\w.-]*')
_NUMBERS = b"0 -1 1 2 3 0.5 -0.0 255 65536 999999 4294967296 1e-320 1e30 1e308 -1e308 1e999 nan inf".split()
_ODD = [
    *(b"9" * 30, b"9" * 5000, "²".encode(), "٣".encode(), b"null", b"true", b"[]", b"{}", b"[[]]", b"[0]", b"[-1, 0]"),
    *(b"", b" ", b"\n", b"\r", b"\0", b"\xff", b'"', b",", b";", b"=", b"*a", b"..", b"/", b"%s", b"{0}", b"a" * 300),
    *(b"[" * 3000, b"[" * 600 + b"]" * 600, b"\\ud800", b"\\u0000", b"&#0;", b"../x.jpg", b"/x.jpg"),
]


def mutate(content, rng):
    """Mostly changes one value, as files that no longer parse at all reach little of a reader."""
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        tokens = [match.span() for match in _TOKEN.finditer(content, rng.randrange(len(content) + 1))]
        start, stop = rng.choice(tokens[:20] or [(0, 0)])
        value = rng.choice(rng.choice((_NUMBERS, _NUMBERS, _ODD)))
        numbers = [span for span in tokens[:40] if content[span[1] - 1 : span[1]].isdigit()]
        kind = rng.randrange(10)
        if kind < 3 and numbers:
            start, stop = rng.choice(numbers)
        elif kind == 3 or (kind == 4 and content[start : start + 1] == b'"'):
            value = b'"%b"' % value
        elif kind == 5 and tokens:
            value = content[slice(*rng.choice(tokens))]
        elif kind == 6:
            start, stop = content.rfind(b"\n", 0, start) + 1, content.find(b"\n", start) + 1 or len(content)
            value = content[start:stop] * rng.choice((0, 2))
        elif kind == 7:
            stop, value = rng.choice(((len(content), b""), (start + 1, rng.randbytes(1)), (start, value)))
        content = content[:start] + value + content[stop:]
    return content


@contextmanager
def _capped():
    resource = pytest.importorskip("resource")

    def give_up(*_):
        pytest.fail(f"took over {SECONDS} s")

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, give_up)
    if (usage := Path("/proc/self/statm")).exists():
        taken = int(usage.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (taken + BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.fixture
def fuzz(request):
    """Damage one of the files at a time. `use` must work on the sound files, and then return or raise our error."""

    def run(files, use, rounds):
        use()
        rng, faults = random.Random(request.node.name + os.environ.get("CROWSIGHT_FUZZ_SEED", "")), {}
        for _ in range(rounds * int(os.environ.get("CROWSIGHT_FUZZ", 1))):
            file = rng.choice(files)
            sound = file.read_bytes()
            file.write_bytes(damaged := mutate(sound, rng))
            try:
                with _capped():
                    use()
            except CrowsightError:
                pass
            except (Exception, pytest.fail.Exception) as error:
                ours = [step for step in traceback.extract_tb(error.__traceback__) if "crowsight" in step.filename]
                place = " < ".join(f"{Path(step.filename).name}:{step.lineno}" for step in ours[:-3:-1])
                start = max(len(os.path.commonprefix([sound, damaged])) - 30, 0)  # noqa: RUF071
                faults.setdefault(place, f"{place}: {error!r:.150}, for {file.name}: {damaged[start:][:70]}")
            file.write_bytes(sound)
        assert not faults, "\n".join(["", *faults.values()])

    return run
