"""From bare Ascend NPU hosts to a trained, quantized, evaluated and served model."""

from pathlib import Path

PACKAGE = Path(__file__).parent
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]
"""The rules, recipes, stacks and patches: inside a wheel, or around the package in a checkout."""
WORKFLOW = str(SHIPPED / "workflow" / "jumar.smk")
"""What a Snakefile includes."""
