"""``python -m monai_pacer`` is ``monai-pacer``, in the form that ``torchrun -m`` needs."""

import sys

from monai_pacer.cli import main

sys.exit(main())
