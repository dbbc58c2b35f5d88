"""Which of a repository's files make the model."""

from pathlib import PurePosixPath

_OTHER_FORMATS = {".bin", ".ckpt", ".gguf", ".h5", ".msgpack", ".onnx", ".ot", ".pt", ".pth", ".tflite"}
_ABOUT_THE_MODEL = {".gif", ".jpeg", ".jpg", ".md", ".pdf", ".png"}


def is_model_file(name: str) -> bool:
    path = PurePosixPath(name)
    in_place = str(path.parent) in {".", "additional_chat_templates"}
    # A folder of Jumar's own results is a model too, apart from its manifest.
    wanted = not path.name.startswith(".") and name != "manifest.json" and not name.endswith(".bin.index.json")
    return in_place and wanted and path.suffix.lower() not in _OTHER_FORMATS | _ABOUT_THE_MODEL
