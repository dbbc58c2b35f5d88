"""Download files in parallel, continue them where they broke off, and verify each one.

The hubs' own clients start a file afresh after the process was killed, and Hugging Face's checks only its size.
"""

import hashlib
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import httpx

from jumar.errors import fault
from jumar.hubs.listing import RemoteFile
from jumar.progress import Bar, log, progress
from jumar.store.checksums import checksum
from jumar.store.files import require_space

_PARALLEL_FILES = 8
_TRIES_WITHOUT_PROGRESS = 4


class _Transfer:
    """One file. It gets its name only once it is whole and right."""

    def __init__(self, file: RemoteFile, folder: Path) -> None:
        self.file, self.path = file, folder / file.name
        if not self.path.resolve().is_relative_to(folder.resolve()):
            raise fault(file.name, "The hub lists a file outside the repository.")
        self.partial = self.path.with_name(f".{self.path.name}.partial")

    def held(self) -> int:
        return next(
            (min(path.stat().st_size, self.file.size) for path in (self.path, self.partial) if path.exists()), 0
        )

    def run(self, client: httpx.Client, bar: Bar, stop: threading.Event) -> str:
        if self.path.exists():
            if self._is_right(self.path, found := checksum(self.path)):
                return found
            log.info("%s is damaged; fetching it again", self.file.name)
            self._discard(self.path, bar)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        failures = 0
        while True:
            before = self.held()
            try:
                if self._is_right(self.partial, found := self._append(client, bar, stop)):
                    self.partial.replace(self.path)
                    return found
                self._discard(self.partial, bar)
                problem = "its size or checksum is not the one that the hub lists"
            except httpx.HTTPStatusError as error:
                problem = f"the hub answered {error.response.status_code} {error.response.reason_phrase}"
                if error.response.status_code in (401, 403, 404):
                    failures = _TRIES_WITHOUT_PROGRESS
            except httpx.HTTPError as error:
                problem = f"the connection failed ({type(error).__name__})"
            failures = 0 if self.held() > before else failures + 1
            if failures >= _TRIES_WITHOUT_PROGRESS or stop.wait(0.2 * (3**failures - 1)):
                fix = "The same command continues. A gated repository needs HF_TOKEN or MODELSCOPE_API_TOKEN."
                raise fault(self.file.name, f"The file could not be downloaded: {problem}.", fix)

    def _append(self, client: httpx.Client, bar: Bar, stop: threading.Event) -> str:
        with self.partial.open("a+b") as out:
            out.seek(0)
            state = hashlib.file_digest(out, "sha256")
            if out.tell() < self.file.size:
                with client.stream(
                    "GET", self.file.url, headers={"Range": f"bytes={out.tell()}-"} if out.tell() else {}
                ) as reply:
                    if reply.raise_for_status().status_code != httpx.codes.PARTIAL_CONTENT:
                        bar.advance(-out.tell())
                        out.truncate(out.seek(0))
                        state = hashlib.sha256()
                    for chunk in reply.iter_bytes():
                        if stop.is_set():
                            raise httpx.ReadError("stopped")
                        state.update(chunk)
                        bar.advance(out.write(chunk))
                        if out.tell() > self.file.size:
                            break
        return f"sha256:{state.hexdigest()}"

    def _is_right(self, path: Path, found: str) -> bool:
        if path.stat().st_size != self.file.size:
            return False
        if self.file.git_blob:
            return hashlib.sha1(b"blob %d\0%s" % (self.file.size, path.read_bytes())).hexdigest() == self.file.git_blob
        return not self.file.sha256 or found == f"sha256:{self.file.sha256}"

    def _discard(self, path: Path, bar: Bar) -> None:
        bar.advance(-min(path.stat().st_size, self.file.size))
        path.unlink()


def fetch_all(title: str, files: list[RemoteFile], headers: dict[str, str], folder: Path) -> dict[Path, str]:
    """The checksum of each file. httpx drops the credentials when a hub redirects to another host."""
    transfers = [_Transfer(file, folder) for file in sorted(files, key=lambda file: -file.size)]
    total, held = sum(file.size for file in files), sum(transfer.held() for transfer in transfers)
    require_space(folder, total - held, "The download")
    stop = threading.Event()
    with (
        httpx.Client(headers=headers | {"Accept-Encoding": "identity"}, follow_redirects=True, timeout=120) as client,
        progress(title, total, done=held) as bar,
        ThreadPoolExecutor(_PARALLEL_FILES) as pool,
    ):
        futures = {transfer.path: pool.submit(transfer.run, client, bar, stop) for transfer in transfers}
        try:
            for finished in wait(futures.values(), return_when=FIRST_EXCEPTION).done:
                finished.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return {path: future.result() for path, future in sorted(futures.items())}
