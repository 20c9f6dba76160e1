"""Train `street-yolo-weak` in runs/: `python -m benchmarks.train_weak`. Takes 2 minutes.

It has the architecture of `street-yolo`, but is trained on fewer scenes and for fewer epochs.
"""

from drise_lit.datasets.secret import secret_scenes
from drise_lit.training import TrainingSettings, train

SCENE_COUNT = 1000
TRAINING_SETTINGS = TrainingSettings(
    epochs=14, batch_size=32, learning_rate=0.005, from_scratch=True, jitter=0.1, erase=0.6
)


def main() -> None:
    """Train the model, and print the path of its `.cfg` file."""
    scenes = secret_scenes(SCENE_COUNT, "train")
    cfg_path = train("street-yolo", scenes, "runs/street-yolo-weak", TRAINING_SETTINGS)
    print(cfg_path)


if __name__ == "__main__":
    main()
