import errno
import fcntl
import os
import subprocess
import sys

import numpy as np
import pytest

from jumar.errors import JumarError
from jumar.quant.convert import dequantize, quantize

from . import reference as ref

# Each child converts into its own folder and is killed just before its nth change to the file system.
KILL_AT_EVERY_MOMENT = """
import itertools, os, signal, sys
from pathlib import Path
from jumar.quant import convert

run, source, root = getattr(convert, sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
run(source, root / "whole")
for moment in itertools.count():
    if not os.fork():
        changes = itertools.count()
        def fatal(change):
            def wrapped(*arguments, **options):
                if next(changes) == moment:
                    os.kill(os.getpid(), signal.SIGKILL)
                return change(*arguments, **options)
            return wrapped
        os.replace, os.unlink, os.rmdir = map(fatal, (os.replace, os.unlink, os.rmdir))
        os.pwrite, os.fsync = fatal(os.pwrite), lambda _: None
        run(source, root / "killed" / str(moment), threads=2)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(status)
"""


def name(layer):
    return f"model.layers.{layer}.mlp.up_proj.weight"


def three_shards(folder, seed=0):
    return ref.save_model(folder, *({name(layer): ref.noise(4, 8, seed=seed + layer)} for layer in range(3)))


def inodes(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*.safetensors")}


@pytest.mark.parametrize("convert", [quantize, dequantize])
def test_the_same_call_finishes_after_a_kill_at_any_moment(tmp_path, convert):
    source = ref.save_model(tmp_path / "in", *(ref.fp8_noise(name(n), 4 + n, 8) for n in range(3)), **ref.fp8_config())
    (source / "tokenizer.json").write_text("{}")
    subprocess.run([sys.executable, "-c", KILL_AT_EVERY_MOMENT, convert.__name__, source, tmp_path], check=True)
    whole, shards_found = ref.contents(tmp_path / "whole"), set()
    for folder in (tmp_path / "killed").iterdir():
        left, before = ref.contents(folder), inodes(folder)
        assert all(left[file] == whole[file] for file in left.keys() & whole.keys())
        assert "config.json" not in left or left.keys() >= whole.keys()
        convert(source, folder)
        assert ref.contents(folder) == whole
        assert inodes(folder).items() >= before.items()
        shards_found.add(len(before))
    assert shards_found >= {0, 2, 3}


def test_the_bytes_do_not_depend_on_the_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("jumar.runtime.shards.writer._BLOCK_BYTES", 1500)
    monkeypatch.setattr("jumar.runtime.shards.stream._RUN_VALUES", 100)
    source = ref.save_model(tmp_path / "in", *({name(n): ref.noise(500 + n, 41)} for n in range(3)))
    for threads in (1, 3, 16):
        quantize(source, tmp_path / str(threads), threads=threads)
    assert ref.contents(tmp_path / "1") == ref.contents(tmp_path / "3") == ref.contents(tmp_path / "16")
    assert ref.load_tensors(tmp_path / "16").items() >= ref.quantized(name(1), ref.noise(501, 41)).items()


@pytest.mark.parametrize("refusing", ["fcntl.fcntl", "os.pwrite"])
def test_a_file_system_without_direct_writes_gets_the_same_bytes(tmp_path, monkeypatch, refusing):
    source = ref.save_model(tmp_path / "in", {name(0): ref.noise(300, 41)})
    quantize(source, tmp_path / "direct")
    control, write = fcntl.fcntl, os.pwrite

    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    stand_ins = {
        "fcntl.fcntl": lambda *call: (refuse if call[2:] == (os.O_DIRECT,) else control)(*call),
        "os.pwrite": lambda *call: (refuse if control(call[0], fcntl.F_GETFL) & os.O_DIRECT else write)(*call),
    }
    monkeypatch.setattr(refusing, stand_ins[refusing])
    quantize(source, tmp_path / "plain")
    assert ref.contents(tmp_path / "plain") == ref.contents(tmp_path / "direct")


def test_no_file_takes_its_name_before_it_is_on_disk(tmp_path, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda file: (events.append(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(os, "replace", lambda old, new: (events.append(new.name), replace(old, new)))
    quantize(three_shards(tmp_path / "in"), out := tmp_path / "out")
    for path in out.iterdir():
        assert path.stat().st_ino in events[events.index(path.name) - 2 : events.index(path.name)]
    last = events.index("config.json")
    assert events[last - 1 :] == [out.stat().st_ino, "config.json", out.stat().st_ino, tmp_path.stat().st_ino]


def test_a_full_disk_loses_only_the_shard_being_written(tmp_path, monkeypatch):
    source, out, write, calls = three_shards(tmp_path / "in"), tmp_path / "out", os.pwrite, iter(range(2))

    def limited(*call):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(*call)

    with monkeypatch.context() as patch, pytest.raises(JumarError, match=r"(?s)No space left.*will resume"):
        patch.setattr(os, "pwrite", limited)
        quantize(source, out)
    (kept, _), (damaged, _) = before = sorted(inodes(out).items())
    ref.flip_last_bit(out / damaged)
    quantize(source, out)
    quantize(source, tmp_path / "fresh")
    assert ref.contents(out) == ref.contents(tmp_path / "fresh")
    assert [file for file, _ in inodes(out).items() & before] == [kept]


def test_a_finished_destination_that_was_damaged_is_noticed_and_can_be_mended(tmp_path):
    quantize(source := three_shards(tmp_path / "in"), out := tmp_path / "out")
    whole, shard = ref.contents(out), min(out.glob("*.safetensors"))
    ref.flip_last_bit(shard)
    with pytest.raises(JumarError, match=f"{shard.name}\n  This file has changed"):
        quantize(source, out)
    shard.unlink()
    quantize(source, out)
    assert ref.contents(out) == whole


def test_a_finished_destination_is_accepted_only_for_its_own_source(tmp_path):
    out = tmp_path / "out"
    quantize(three_shards(tmp_path / "in"), out)
    before = ref.contents(out), inodes(out)
    quantize(three_shards(tmp_path / "copy"), out)
    with pytest.raises(JumarError, match="not what the source converts to"):
        quantize(three_shards(tmp_path / "retrained", seed=5), out)
    assert (ref.contents(out), inodes(out)) == before


def test_resuming_redoes_just_the_shards_whose_source_changed(tmp_path):
    source, out = three_shards(tmp_path / "in"), tmp_path / "out"
    first, _, last = sorted(source.glob("*.safetensors"))
    ref.save_shard(last, {name(2): ref.rounded("BF16", np.full((4, 8), np.nan))})
    with pytest.raises(JumarError, match="NaN"):
        quantize(source, out, threads=1)
    before = inodes(out)

    for path, layer in [(first, 0), (last, 2)]:
        ref.save_shard(path, {name(layer): ref.noise(4, 8, seed=9)})
        os.utime(path, (1, 1))
    quantize(source, out)
    quantize(source, tmp_path / "fresh")
    assert ref.contents(out) == ref.contents(tmp_path / "fresh")
    assert [file for file, _ in inodes(out).items() & before.items()] == [sorted(before)[1]]


def test_two_conversions_cannot_share_a_destination(tmp_path):
    (tmp_path / "out").mkdir()
    descriptor = os.open(tmp_path / "out", os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with pytest.raises(JumarError, match="Another conversion"):
        quantize(three_shards(tmp_path / "in"), tmp_path / "out")
    os.close(descriptor)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_tensor(tmp_path):
    source, size = ref.save_model(tmp_path / "in", {}), 600 * 2**20
    opening = ref.framed({name(0): {"dtype": "F32", "shape": [size // 4096, 1024], "data_offsets": [0, size]}})
    (source / "model.safetensors").write_bytes(opening)
    os.truncate(source / "model.safetensors", len(opening) + size)
    script = (
        "import sys; from pathlib import Path; from jumar.quant.convert import quantize\n"
        "quantize(*map(Path, sys.argv[1:])); print(Path('/proc/self/status').read_text())"
    )
    status = subprocess.check_output([sys.executable, "-c", script, source, tmp_path / "out"], text=True)
    (tmp_path / "out/quant_model_weights-00001-of-00001.safetensors").unlink()
    assert int(status.split("VmHWM:")[1].split()[0]) < 512 * 1024
