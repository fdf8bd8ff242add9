"""Docker, registries and NVIDIA's container runtime."""

from jetson_kit.diagnose.rule import FailureRule, Weight

RULES = (
    FailureRule(
        "docker_permission",
        "This user has no permission to use Docker.",
        "Run sudo usermod -aG docker $USER, then log out and in again.",
        (
            "permission denied while trying to connect to the Docker",
            "docker.sock * permission denied",
            "Error while fetching server API version * PermissionError",
        ),
        early=True,
    ),
    FailureRule(
        "docker_unavailable",
        "Docker is not running, or is not installed.",
        "Run sudo systemctl enable --now docker, and check DOCKER_HOST. If Docker is missing,"
        " install it first: sudo apt install docker.io.",
        (
            "Cannot connect to the Docker daemon",
            "failed to connect to the docker API",
            "Error while fetching server API version",
            "docker: command not found",
            "docker: not found",
            "Command 'docker' not found",
            "No such file or directory: 'docker'",
        ),
        early=True,
    ),
    FailureRule(
        "nvidia_runtime_missing",
        "Docker's nvidia runtime is missing or is not being used.",
        "Install nvidia-container-toolkit, then run sudo nvidia-ctk runtime configure"
        " --runtime=docker and sudo systemctl restart docker. A Jetson needs --runtime nvidia,"
        " not --gpus.",
        (
            "unknown or invalid runtime name",
            "Unknown runtime specified",
            "could not select device driver",
            "nvidia-container-runtime * executable file not found",
            "nvidia-container-runtime * no such file or directory",
            "invoking the NVIDIA Container Runtime Hook directly",
            "unresolvable CDI devices",
            "failed to discover GPU vendor from CDI",
            "no known GPU vendor found",
            "no runtime for * nvidia * is configured",
        ),
        early=True,
    ),
    FailureRule(
        "nvidia_device_refused",
        "The NVIDIA runtime does not know the GPU id or the capability that was asked for.",
        "Set NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=compute,utility. On"
        " Kubernetes, set the device plugin's deviceIDStrategy to index.",
        (
            "unsupported device id:",
            "identifier is not a valid UUID or index",
            "unsupported capabilities found in",
            "nvidia-container-cli: device error",
        ),
        early=True,
    ),
    FailureRule(
        "nvidia_hook_crashed",
        "A bug in NVIDIA Container Toolkit 1.19.1 crashes its CUDA compatibility hook on Orin.",
        "Turn that hook off: put NVIDIA_CTK_CDI_GENERATE_DISABLED_HOOKS=enable-cuda-compat in"
        " /etc/nvidia-container-toolkit/nvidia-cdi-refresh.env, then run sudo systemctl restart"
        " nvidia-cdi-refresh and sudo nvidia-ctk config --in-place --set"
        " nvidia-container-runtime.mode=cdi. Or upgrade the toolkit; reinstalling does not help.",
        (
            "hook * panic: runtime error: slice bounds out of range",
            "cudacompat/cuda-elf-header.go",
            "enable-cuda-compat * panic",
        ),
        early=True,
    ),
    FailureRule(
        "nvidia_mount_failed",
        "The NVIDIA runtime cannot mount the driver's files into this image.",
        "Use an image that is built for this JetPack release and holds no copy of the driver. After"
        " an upgrade, run sudo apt install --reinstall nvidia-container-toolkit and reboot.",
        ("nvidia-container-cli: mount error", "nvidia-container-cli: ldcache error"),
        early=True,
        switches=("other_image",),
    ),
    FailureRule(
        "docker_daemon_network",
        "Docker does not start, because it cannot set up its firewall rules on this kernel.",
        "On JetPack 6, run sudo update-alternatives --set iptables /usr/sbin/iptables-legacy, then"
        " sudo systemctl restart docker.",
        (
            "Error initializing network controller",
            "failed to create NAT chain",
            "unable to add return rule in",
        ),
        early=True,
    ),
    FailureRule(
        "docker_daemon_config",
        "Docker does not start, because its settings file is wrong.",
        "Correct /etc/docker/daemon.json, check it with sudo dockerd --validate, then run sudo"
        " systemctl restart docker.",
        ("unable to configure the Docker daemon with file",),
        early=True,
    ),
    FailureRule(
        "docker_storage",
        "Docker cannot use the disk that holds its images.",
        "Check that the disk of Docker's data-root is mounted, and is ext4 or XFS. exFAT, NTFS and"
        " NFS do not work.",
        symptoms=(
            "error initializing graphdriver",
            "error creating overlay mount",
            "failed to mount * fstype: overlay",
        ),
        early=True,
    ),
    FailureRule(
        "docker_version",
        "Docker and its client are too far apart in version.",
        "Upgrade the older one, and unset DOCKER_API_VERSION.",
        ("client version * is too old", "client version * is too new"),
        early=True,
    ),
    FailureRule(
        "docker_network",
        "Docker cannot set up its network: the kernel lacks an iptables module.",
        "Use --network host instead of -p, as jetson-cosmos serve does, or go back to Docker 27.",
        (
            "can't initialize iptables table",
            "Unable to enable DIRECT ACCESS FILTERING",
            "iptables failed:",
            "failed to add the host * sandbox * pair interfaces",
        ),
        early=True,
    ),
    FailureRule(
        "container_name_taken",
        "An older container has the same name.",
        "Run jetson-cosmos stop, or remove the container that the message names with docker rm.",
        ("container name * is already in use",),
        early=True,
    ),
    FailureRule(
        "bad_mount",
        "Docker cannot mount a file, a folder or a device.",
        "Check that the path exists on the Docker host, is absolute, and is a file where a file is"
        " expected.",
        (
            "bind source path does not exist",
            "invalid mount config",
            "invalid volume specification",
            "error mounting * to rootfs",
            "error while creating mount source path",
            "includes invalid characters for a local volume name",
            "error gathering device information while adding custom device",
        ),
        early=True,
    ),
    FailureRule(
        "image_not_found",
        "The registry has no such image, or none for this processor.",
        "Check the name and tag given to --image. jetson-cosmos plan shows this board's image.",
        (
            "manifest unknown",
            "manifest for * not found",
            "no matching manifest for",
            "no match for platform in manifest",
            "invalid reference format",
            "No such image:",
            "failed to resolve reference * not found",
        ),
        early=True,
        switches=("other_image",),
    ),
    FailureRule(
        "registry_denied",
        "The registry refused the image: it needs a login, or the name is wrong.",
        "Check the name, then run docker login for that registry. For nvcr.io the user is"
        " $oauthtoken and the password is your NGC key.",
        (
            "pull access denied",
            "unauthorized: authentication required",
            "requested access to the resource is denied",
            "no basic auth credentials",
            "Error response from daemon: * unauthorized",
            "Error response from daemon: * : denied",
            "error from registry: * denied",
            "failed to authorize: failed to fetch",
        ),
        early=True,
    ),
    FailureRule(
        "registry_not_https",
        "The registry speaks plain HTTP, and Docker expects HTTPS.",
        "Give the registry a certificate, or list it under insecure-registries in"
        " /etc/docker/daemon.json and restart Docker.",
        ("server gave HTTP response to HTTPS client",),
        early=True,
    ),
    FailureRule(
        "pull_failed",
        "Docker could not pull the image.",
        "Run jetson-cosmos setup again. If it fails in the same way, try another version of Docker"
        " (users report that 29.5.0 cannot pull from nvcr.io), or bring the image in a bundle.",
        symptoms=(
            "error from registry:",
            "error pulling image configuration",
            "failed to register layer",
            "failed to extract layer",
            "filesystem layer verification failed",
            "unexpected commit digest",
            "short read: expected * bytes",
            "failed to copy: httpReadSeeker",
            "received unexpected HTTP status",
            "failed to pull and unpack image",
        ),
        weight=Weight.WRAPPER,
        early=True,
    ),
    FailureRule(
        "docker_daemon_failed",
        "Docker itself did not start.",
        "Run sudo journalctl -u docker -n 50 | jetson-cosmos diagnose - to find the reason.",
        symptoms=(
            "failed to start daemon",
            "Failed to start * Docker Application Container Engine",
            "Job for docker.service failed",
        ),
        weight=Weight.WRAPPER,
        early=True,
    ),
    FailureRule(
        "nvidia_toolkit_failed",
        "The NVIDIA Container Toolkit could not give the container its GPU.",
        "Reboot if JetPack was upgraded. Then run sudo apt install --reinstall"
        " nvidia-container-toolkit, and check /etc/nvidia-container-runtime/config.toml. With CDI,"
        " run sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml.",
        symptoms=(
            "failed to create NVIDIA Container Runtime",
            "failed to construct OCI spec modifier",
            "failed to create the automatic CDI modifier",
            "failed to generate CDI spec",
            "failed to inject CDI devices",
            "CDI device injection failed",
            "couldn't find binary nvidia-container-cli",
            "error running * hook * nvidia",
            "error running createContainer hook",
        ),
        weight=Weight.WRAPPER,
        early=True,
    ),
    FailureRule(
        "container_failed",
        "Docker could not start the container.",
        "Read the end of Docker's message. sudo journalctl -u docker has more.",
        symptoms=(
            "OCI runtime create failed",
            "failed to create task for container",
            "failed to set up container networking",
            "range of CPUs is from",
            "Minimum memory limit allowed",
        ),
        weight=Weight.WRAPPER,
        early=True,
    ),
)
