"""Writes a program that calls every function in NVIDIA's headers, with arguments to recognise.

It is the independent witness for the product's own tables of parameter lists.
"""

import re
from dataclasses import dataclass

from . import nvidia
from .process import run

ARENA = 0x5100_0000_0000  # zeroed memory that every pointer leads into
PRIMES = [101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151, 157, 163, 167, 173, 179]
# Even without a GPU these act: on files, on other processes, or on the memory behind a handle.
UNSAFE = re.compile(r"cu(da)?(Checkpoint|Coredump|Logs|Link)")
PROTOTYPE = re.compile(r"\b(?:CUresult|cudaError_t)\s+(cu\w+)\s*\(([^;{}()]*)\)\s*;")
SKELETON = """
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#define CALL(name, ...) do { \\
    __typeof__(name) *function = dlsym(RTLD_DEFAULT, #name); \\
    memset(arena, 0, 1 << 17); \\
    if (!function) return 1; \\
    function(__VA_ARGS__); } while (0)
int main(void) {
    void *arena = mmap((void *)%#x, 1 << 17, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    %s
    return 0;
}
"""
INCLUDES = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n"


@dataclass
class Parameter:
    type: str
    name: str
    value: object  # an int, a dim3's three, or None for another structure


@dataclass
class Function:
    symbol: str
    parameters: list

    @property
    def name(self):
        return self.symbol.split("_")[0]


def _parameter(position, declaration, header):
    kind, name = re.fullmatch(r"(.*?)\s*(\w+)(?:\[\w*\])?", declaration.strip(), re.S).groups()
    kind = " ".join(kind.replace("const", "").split())
    if "*" in kind or "[" in declaration or kind.startswith("CUdeviceptr"):
        return Parameter(kind, name, ARENA + 4096 * (position + 1))
    if kind == "dim3":
        return Parameter(kind, name, tuple(PRIMES[position] * n for n in (2, 3, 5)))
    if re.search(rf"\*\s*{kind}\s*[;)]", header):  # a handle or a callback
        return Parameter(kind, name, ARENA + 4096 * (position + 1))
    if re.match("struct|CUipc\\w+Handle|cudaIpc|CUmemLocation$|CUmemLocation_", kind):
        return Parameter(kind, name, None)
    return Parameter(kind, name, PRIMES[position])


def _argument(parameter):
    if isinstance(parameter.value, int):
        is_pointer = parameter.value >= ARENA and parameter.type.split("_")[0] != "CUdeviceptr"
        return f"{'(void *)' * is_pointer}{parameter.value:#x}"
    return f"({parameter.type}){{ {', '.join(map(str, parameter.value or [0]))} }}"


def build(directory, runtime, driver, per_thread_streams):
    """Returns the program, and the Functions that it calls in order."""
    libraries = [nvidia.cudart(runtime), nvidia.driver(driver)]
    includes = [libraries[0].parents[1] / "include", nvidia.toolkit() / "include"]
    gcc = ["gcc", "-w", "-D_GNU_SOURCE", *(f"-I{path}" for path in includes)]
    gcc += ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] * per_thread_streams
    header = run([*gcc, "-E", "-P", "-"], input=INCLUDES).stdout
    exported = set(re.findall(r" (cu\w+)", run(["nm", "-D", "--defined-only", *libraries]).stdout))

    functions = []
    for symbol, declarations in dict(PROTOTYPE.findall(header)).items():
        if symbol in exported and not UNSAFE.match(symbol):
            declarations = [] if declarations.strip() in ("", "void") else declarations.split(",")
            parameters = [_parameter(i, text, header) for i, text in enumerate(declarations)]
            functions.append(Function(symbol, parameters))

    calls = [f"CALL({', '.join([f.symbol, *map(_argument, f.parameters)])});" for f in functions]
    link = ["-Wl,--no-as-needed", *libraries, *(f"-Wl,-rpath,{path.parent}" for path in libraries)]
    program = directory / "every_function"
    source = INCLUDES + SKELETON % (ARENA, "\n".join(calls))
    run([*gcc, "-xc", "-", "-xnone", *link, "-o", program], input=source)
    return program, functions
