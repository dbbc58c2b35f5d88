"""Most Ascend hosts have Arm processors. numba's code for each kernel is compiled for one, and must use its vectors."""

import json
import os
import subprocess
import sys

import pytest

# numba targets only the machine it runs on, so its unoptimized output is handed to LLVM's Arm back end.
COMPILE = """
import json, re
import llvmlite.binding as llvm
import numpy as np
from numba.core.codegen import CPUCodeLibrary

modules, add = [], CPUCodeLibrary.add_ir_module
CPUCodeLibrary.add_ir_module = lambda library, module: (modules.append(str(module)), add(library, module))[1]
from jumar.runtime.shards import kernels

shapes, scales = np.zeros((0, 3), np.int64), np.zeros(0, np.float32)
for bits in (np.uint16, np.int16, np.uint32):
    kernels.quantize(np.zeros(0, bits), shapes, np.zeros(0, np.int8), scales, np.zeros((0, 2)))
kernels.expand_fp8(np.zeros(0, np.uint8), shapes, scales, 1, 1, np.zeros(0, np.uint16))

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(cpu="tsv110", opt=3)  # Kunpeng 920
whole = llvm.parse_assembly("")
for module in [whole, *map(llvm.parse_assembly, modules)]:
    module.triple, module.data_layout = arm.triple, str(arm.target_data)
    if module is not whole:
        whole.link_in(module)
builder = llvm.create_pass_builder(arm, llvm.create_pipeline_tuning_options(speed_level=3))
builder.getModulePassManager().run(whole, builder)
function = r"(?ms)^_ZN5jumar7runtime6shards7kernels\\d+([a-z_8]+)\\w*:(.*?)^\\.Lfunc_end"
bodies = re.findall(function, arm.emit_assembly(whole))
print(json.dumps({"machine": arm.emit_object(whole)[18], "bodies": bodies}))
"""


@pytest.mark.slow
def test_the_kernels_compile_to_arm_vector_code(tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    compiled = json.loads(subprocess.check_output([sys.executable, "-W", "ignore", "-c", COMPILE], env=variables))
    assert compiled["machine"] == 183  # ELF's number for AArch64
    for kernel, count, instruction in [("_quantize_part", 3, "frint"), ("expand_fp8", 1, "fmul")]:
        bodies = [body for name, body in compiled["bodies"] if name == kernel]
        assert len(bodies) == count
        for body in bodies:
            assert any(instruction in line and ".4s" in line for line in body.splitlines())
