"""Checkpoints from which training resumes exactly."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from monai_pacer import distributed
from monai_pacer.errors import InputError
from monai_pacer.runs import save_tensors

logger = logging.getLogger(__name__)


class ResumeHandler:
    """Saves a checkpoint atomically after every epoch, and starts from it if it exists.

    MONAI's ``CheckpointSaver`` is not atomic, and writes its final file even after a crash.

    Args:
        path: the checkpoint. Only the first process writes it.
        parts: objects with ``state_dict`` and ``load_state_dict``, by name. The engine's progress is saved too.
    """

    def __init__(self, path: str | Path, parts: Mapping[str, Any]) -> None:
        self.path = Path(path)
        self.parts = parts

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self.load)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.save)

    def load(self, engine: Engine) -> None:
        """Restore the parts and the engine's progress, if there is a checkpoint."""
        if not self.path.is_file():
            return
        try:
            state = torch.load(self.path, "cpu", weights_only=True)
        except Exception:
            raise InputError(f"{self.path} is damaged. Delete it to train from the start.") from None
        for name, part in self.parts.items():
            part.load_state_dict(state["parts"][name])
        engine.state.epoch, engine.state.iteration = state["epoch"], state["iteration"]
        if distributed.rank() == 0:
            logger.info("Resuming after epoch %d of %d.", engine.state.epoch, engine.state.max_epochs)

    def save(self, engine: Engine) -> None:
        """Write the checkpoint. Resuming is exact only from the end of an epoch."""
        if distributed.rank() == 0:
            parts = {name: part.state_dict() for name, part in self.parts.items()}
            save_tensors(self.path, {"epoch": engine.state.epoch, "iteration": engine.state.iteration, "parts": parts})
