import pytest

from jumar.diagnose.verdict import diagnose


@pytest.fixture
def diagnosed(tmp_path):
    """Diagnoses a folder of logs: one text, or texts by file name."""

    def run(logs):
        for name, text in ({"train.log": logs} if isinstance(logs, str | bytes) else logs).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return diagnose([tmp_path])

    return run
