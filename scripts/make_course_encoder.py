"""Train the encoder that lessons 03 to 10b share, and write it to sncd_nb/assets/encoder.safetensors.

usage: SNCD_PRECISION=fp32 python scripts/make_course_encoder.py      (ten seconds on one core)

The weights depend on the processor. Run the lessons afterwards: their assertions show which prose to rewrite.
"""

from sncd_nb.base.configs import PRESETS
from sncd_nb.support.course import ENCODER_PATH, create_fashion_task
from sncd_nb.trainer.checkpoints import save_tensors
from sncd_nb.training import pretrain


def main() -> None:
    """Pretrain on the known classes of the course's task, and store the weights in fp16."""
    task, _ = create_fashion_task()
    model = pretrain(task, PRESETS["demo"], seed=0, device="cpu")
    save_tensors(ENCODER_PATH, model.half().state_dict(), model.history)


if __name__ == "__main__":
    main()
