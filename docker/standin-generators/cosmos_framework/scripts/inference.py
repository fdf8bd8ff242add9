"""The framework's batch command."""

import os
import sys

from cosmos_framework import samples

parser = samples.setup_parser()
parser.add_argument("--input-files", type=samples.Path, required=True)
flags = parser.parse_args()
print(f"{os.environ.get('WORLD_SIZE', 1)} ranks, {flags.parallelism_preset}", flush=True)
for line in flags.input_files.read_text().splitlines():
    sample = samples.Sample.model_validate_json(line)
    if "crash" in sample.prompt:
        sys.exit("torch.OutOfMemoryError: CUDA out of memory.")
    samples.generate(sample, flags.output_dir / sample.name)
