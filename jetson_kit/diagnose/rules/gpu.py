"""An image, a driver or a number format that does not suit the GPU."""

from jetson_kit.diagnose.rule import FailureRule, Weight

_RIGHT_IMAGE = "jetson-cosmos plan shows this board's image."

WRONG_IMAGE = FailureRule(
    "wrong_image",
    "The image was built for another GPU or processor.",
    f"Use an image built for this board: Orin is sm_87 and Thor is sm_110. {_RIGHT_IMAGE}",
    (
        "no kernel image is available",
        "cudaErrorNoKernelImageForDevice",
        "CUDA_ERROR_NO_BINARY_FOR_GPU",
        "device kernel image is invalid",
        "invalid device function",
        "CUBLAS_STATUS_ARCH_MISMATCH",
        "CUDNN_STATUS * ARCH_MISMATCH",
        "This kernel only supports sm",
        "Unsupported gpu architecture",
        "exec format error",
        "Torch not compiled with CUDA enabled",
    ),
    symptoms=(
        "is not compatible with the current PyTorch installation",
        "Illegal instruction (core dumped)",
        "Fatal Python error: Illegal instruction",
    ),
    switches=("other_image",),
)
BROKEN_IMAGE = FailureRule(
    "broken_image",
    "A program or a library that the engine needs is missing or of the wrong version.",
    f"Use an unchanged image that holds this engine. {_RIGHT_IMAGE}",
    symptoms=(
        "ModuleNotFoundError:",
        "ImportError:",
        "undefined symbol:",
        "cannot open shared object file",
        "version `GLIBC * not found",
        "version `GLIBCXX * not found",
        "operator torchvision::nms does not exist",
        "'_OpNamespace' * object has no attribute",
        "numpy.dtype size changed",
        "Failed to find C compiler",
        "Python.h: No such file",
        "Could not find nvcc",
        "vllm: command not found",
        "vllm: not found",
        "python * : No module named",
    ),
    phrases=("exec: * executable file not found",),
    early=True,
    while_serving=True,
    switches=("other_image",),
)

POWER_CYCLE = (
    "Switch the board off and on again. If that happens at every boot, check that the folder which"
    " /proc/cmdline names as firmware_class.path exists and holds the files of /lib/firmware."
)
GPU_NOT_STARTED = FailureRule(
    "gpu_not_started",
    "The GPU did not start at this boot: its firmware was not loaded.",
    POWER_CYCLE,
    (
        "ACR bootstrap failed",
        "RISCV ucode loading failed",
        "nvgpu_finalize_poweron * Failed initialization",
        "gpu: Direct firmware load for * acr * failed",
        "NvRmGpuLibOpen failed, error=4",
        *(
            f"{node} * no such file or directory"
            for node in ("/dev/nvgpu/igpu", "/dev/nvhost-ctrl-gpu", "/dev/nvhost-gpu")
        ),
        "failed to stat CDI host device * /dev/nvgpu",
    ),
    # CUDA and Docker complain first, and in the words of a missing runtime or a bad mount.
    weight=Weight.CORRECTION,
)

_MISLEADING = (
    GPU_NOT_STARTED,
    FailureRule(
        "gpu_permission",
        "This user has no permission to open the GPU.",
        "Run sudo usermod -aG video,render $USER, then log out and in again. In a container that"
        " does not run as root, pass both groups' numbers with --group-add.",
        (
            "NvRmMemInitNvmap failed with Permission denied",
            *(
                f"{node} * Permission denied"
                for node in ("/dev/nvmap", "/dev/nvgpu", "/dev/nvhost", "/dev/dri/render")
            ),
            "Failed to initialize NVML: Insufficient Permissions",
            "NVMLError_NoPermission",
        ),
        weight=Weight.CORRECTION,
    ),
    FailureRule(
        "address_space",
        "The GPU refused to reserve a large range of addresses. Memory is not short.",
        "Use a llama.cpp image that was built with GGML_CUDA_NO_VMM=ON (--image), or another"
        " engine. Freeing memory does not help.",
        ("cuMemAddressReserve",),
        weight=Weight.CORRECTION,
        switches=("other_image",),
    ),
    FailureRule(
        "cuda_not_started",
        "CUDA could not start. It calls that out of memory, although no model had been loaded.",
        "Remove any limit on address space (ulimit -v), and reboot. A smaller model does not help.",
        ("cudaGetDeviceCount * Error 2: out of memory", "cuInit * CUDA_ERROR_OUT_OF_MEMORY"),
        weight=Weight.CORRECTION,
    ),
)

RULES = (
    *_MISLEADING,
    FailureRule(
        "driver_too_old",
        "The image's CUDA does not match this machine's driver.",
        f"Use an image for this JetPack release, or upgrade JetPack. {_RIGHT_IMAGE}",
        (
            "unsatisfied condition: cuda",
            "CUDA driver version is insufficient",
            "cudaErrorInsufficientDriver",
            "NVIDIA driver on your system is too old",
            "unsupported display driver / cuda driver combination",
            "forward compatibility was attempted on non supported HW",
            "PTX was compiled with an unsupported toolchain",
            "Driver/library version mismatch",
            "NVMLError_LibRmVersionMismatch",
            "API call is not supported in the installed CUDA driver",
        ),
        symptoms=(
            "This container was built for NVIDIA Driver Release",
            "requirements not met: unsatisfied condition",
        ),
        switches=("other_image",),
    ),
    FailureRule(
        "ptxas_too_old",
        "The assembler that comes with Triton (ptxas) does not know this GPU.",
        "In the container, set TRITON_PTXAS_PATH and TRITON_PTXAS_BLACKWELL_PATH to"
        " /usr/local/cuda/bin/ptxas, or use an image built for this board.",
        (
            "is not defined for option 'gpu-name'",
            "ptxas * Unsupported .version",
            "Cannot find ptxas",
        ),
        symptoms=("PTXASError",),
        switches=("system_ptxas", "other_image"),
    ),
    FailureRule(
        "fp8_unsupported",
        "The engine tried to use FP8, most often for the KV cache, and this GPU has no FP8.",
        "Remove quantization_config.kv_cache_scheme from a copy of config.json, as jetson-cosmos"
        " serve does, and leave out --kv-cache-dtype fp8.",
        (
            "fp8e4nv * not supported",
            "FP8 KV cache is not supported",
            "does not support fp8 kv-cache",
            "not compatible with FP8 KV cache",
            "torch._scaled_mm is only supported on",
            "kv_cache_dtype=fp8 * kv_cache_dtype not supported",
        ),
        switches=("no_fp8_kv", "other_image"),
    ),
    FailureRule(
        "gpu_unsupported",
        "This GPU cannot run the model's number format or attention kernels.",
        "Choose a checkpoint that suits the board (jetson-cosmos models), and leave the dtype and"
        " the attention backend to the engine.",
        (
            "is not supported for the current GPU",
            "Bfloat16 is only supported on GPUs",
            "FlashAttention only supports Ampere",
            "No valid attention backend found",
            "Selected backend * is not valid for this configuration",
            "Failed to find a kernel that can implement",
            "No compiled * for * compute capability",
            "out of resource: shared memory",
        ),
        switches=("no_fp8_kv", "other_kernel", "other_image"),
    ),
    WRONG_IMAGE,
    FailureRule(
        "gpu_not_visible",
        "The engine finds no GPU that it can use.",
        "Run the container with --runtime nvidia and NVIDIA_VISIBLE_DEVICES=all. Outside Docker,"
        " join the video and render groups. If that is done, run jetson-cosmos doctor, and switch"
        " the board off and on again.",
        (
            "No CUDA GPUs are available",
            "Found no NVIDIA driver",
            "no CUDA-capable device is detected",
            "CUDA_ERROR_NO_DEVICE",
            "libcuda.so * cannot open shared object",
            "libnvidia-ml.so * cannot open shared object",
            "libnvrm * cannot open shared object",
            "libnvdla * cannot open shared object",
            "nvidia-container-cli: * error",
        ),
        symptoms=(
            "Failed to infer device type",
            "NvRmMemInitNvmap failed",
            "NvRmMemInit failed",
            "NvRmMemMgrInit failed",
            "NvRmGpuLibOpen failed",
            "Device string must not be empty",
            "CUDA driver initialization failed",
            "Unexpected error from cudaGetDeviceCount",
            "Failed to initialize NVML",
            "NVMLError_LibraryNotFound",
            "NVMLError_DriverNotLoaded",
            "NVMLError_GpuIsLost",
            "cudaSetDevice * 801",
            "cudaGetDeviceCount * 801",
            "cuInit * 801",
        ),
    ),
    FailureRule(
        "nvml_unsupported",
        "A GPU kernel asked NVML, NVIDIA's management library, for a value that this GPU lacks.",
        "Set VLLM_DISABLED_KERNELS=HummingFP8ScaledMMLinearKernel in the container, so that vLLM"
        " chooses another kernel, or use another image.",
        symptoms=("NVMLError_", "NVMLError:"),
        switches=("other_kernel", "other_image"),
    ),
    FailureRule(
        "static_tls",
        "A library was loaded too late to get thread-local storage. Memory is not short.",
        "Put the library that the message names in LD_PRELOAD.",
        ("cannot allocate memory in static TLS block",),
        switches=("other_image",),
    ),
    BROKEN_IMAGE,
    FailureRule(
        "kernel_build_failed",
        "A GPU kernel, most often one of FlashInfer's, could not be built on this machine.",
        "Set VLLM_USE_FLASHINFER_SAMPLER=0 in the engine's environment, or use an image that has"
        " CUDA's headers for this board.",
        symptoms=("Ninja build failed", "ninja: build stopped", "Error building extension"),
        weight=Weight.WRAPPER,
        switches=("no_flashinfer_sampler", "other_kernel", "other_image"),
    ),
    FailureRule(
        "compile_failed",
        "torch.compile or the capture of CUDA graphs failed.",
        "Set the engine flag --enforce-eager and the variable TORCHDYNAMO_DISABLE=1. That is"
        " slower, but needs neither.",
        (
            "operation not permitted when stream is capturing",
            "previous error during capture",
            "InductorError * Failed to find C compiler",
            "InductorError * gcc * returned non-zero",
        ),
        symptoms=("InductorError", "BackendCompilerFailed", "torch._dynamo.exc"),
        # The first score compiles, after the engine has called itself ready.
        while_serving=True,
        switches=("eager", "other_image"),
    ),
    FailureRule(
        "gpu_fault",
        "A GPU kernel or library failed.",
        "Restart the server. If it happens again, read sudo dmesg, check the power supply, and"
        " try the engine flag --enforce-eager or another image.",
        (
            "an illegal memory access",
            "device-side assert triggered",
            "unspecified launch failure",
            "an illegal instruction was encountered",
            "the launch timed out and was terminated",
            "CUDA error: misaligned address",
        ),
        symptoms=(
            "CUDA error:",
            "cuDNN error:",
            "Triton Error [CUDA]",
            "CUBLAS_STATUS_",
            "NCCL error",
        ),
        while_serving=True,
        switches=("eager", "other_kernel", "other_image"),
    ),
)
