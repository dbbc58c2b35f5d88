"""From bare Ascend NPU hosts to a trained, quantized, evaluated and served model."""
