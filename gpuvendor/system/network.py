"""What every transfer shares: the offline switch, the timeout, and the retries."""

import os
import re
import time
from collections.abc import Iterator

from gpuvendor.errors import BadInput, EnvironmentFault

ATTEMPTS = 3
TRANSFER_SECONDS = 3600
PAUSE_SECONDS = 1  # before the second attempt, and twice that before the third
TRANSIENT = re.compile(
    r"(?i)\b(429|50[0-4])\b|timed out|too slow|connection (reset|broken|aborted)|early EOF|hung up|RPC failed"
)
REMEDY = "Check the address, the network and your credentials, then run it again."

offline = False


def timeout() -> int:
    """Seconds that a server may stay silent."""
    text = os.environ.get("GPUVENDOR_TIMEOUT", "30")
    if not text.isdecimal() or int(text) == 0:
        raise BadInput(f"GPUVENDOR_TIMEOUT is {text!r}", "Set it to a number of seconds, such as 30.")
    return int(text)


def require(what: str) -> None:
    if offline:
        raise EnvironmentFault(
            f"{what} is not in the cache, and --offline is set",
            "Run it once without --offline.",
        )


def cause(message: str) -> str:
    """The innermost of the errors that urllib3 nests in its message."""
    return re.split(r">: |>, |\w+Error\((?=['\"])|port=\d+\): ", message)[-1].strip("'\")")


def attempts() -> Iterator[int]:
    for attempt in range(ATTEMPTS):
        time.sleep(attempt * PAUSE_SECONDS)
        yield attempt
