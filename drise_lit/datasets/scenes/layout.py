"""Sample the objects of a scene and their positions.

Positions are in pixels from the top left corner of the scene. The order of the random draws defines
each seed's scene, so it must not change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from drise_lit.boxes import Box
from drise_lit.datasets.scenes import objects
from drise_lit.datasets.scenes.backdrop import PAVEMENT_TOP_Y, ROAD_TOP_Y
from drise_lit.datasets.scenes.canvas import SCENE_SIDE_PIXELS, Pen

DrawFunction = Callable[[Pen, Random], None]


class Lane(NamedTuple):
    """A lane of the road: its mean y and scale, and equally likely numbers of vehicles."""

    y: int
    scale: float
    vehicle_counts: tuple[int, ...]


LANES = (Lane(ROAD_TOP_Y + 38, 0.88, (0, 1, 1)), Lane(SCENE_SIDE_PIXELS - 9, 1.06, (0, 1, 1, 2)))

# The relative frequency of each object, by its draw function and its label.
POST_WEIGHTS = {
    (objects.draw_fire_hydrant, "fire hydrant"): 3,
    (objects.draw_bollard, "bollard"): 2,
    (objects.draw_traffic_cone, None): 1,
}
SIGN_WEIGHTS = {
    (objects.draw_stop_sign, "stop sign"): 3,
    (objects.draw_no_entry_sign, "no entry sign"): 2,
    (objects.draw_speed_sign, None): 1,
}
OCCLUDERS = (objects.draw_shrub, objects.draw_shrub, objects.draw_bin_bags)

# The distance from a person's centre to a neighbour's centre, at scale 1. It leaves a gap of 26 px,
# which is more than one cell of the paper's masks.
NEIGHBOUR_OFFSET_PIXELS = 60
OCCLUSION_HEIGHT_LIMIT_PIXELS = 50  # only lower objects get an occluder
PLACEMENT_ATTEMPT_COUNT = 10

SINGLE_PERSON_PROBABILITY = 0.5  # the other scenes have two people
DECOY_PROBABILITY = 0.8
SUITCASE_PROBABILITY = 0.55
BIN_BAG_PROBABILITY = 0.5  # for a person without a suitcase
CAR_PROBABILITY = 0.33  # the other vehicles are vans
EMBLEM_PROBABILITY = 0.55  # for a van
DOG_PROBABILITY = 0.5
OCCLUSION_PROBABILITY = 0.4


@dataclass(frozen=True, eq=False)
class SceneObject:
    """An object in a scene. Instances are compared by identity.

    Attributes:
        draw: The function that draws the object.
        x: The x coordinate of its centre, in pixels.
        y: The y coordinate of its base, in pixels.
        scale: Its size relative to the coordinates in `draw`.
        x_scale: 1, or -1 to mirror it.
        seed: The seed for `draw`, which makes its appearance independent of all other objects.
        label: Its class name, or None for clutter, causes and decoys.
    """

    draw: DrawFunction
    x: float
    y: float
    scale: float
    x_scale: int
    seed: int
    label: str | None = None


@dataclass(frozen=True)
class PlantedCause:
    """An object whose presence changes the class of another object.

    Attributes:
        kind: `part` if `cause` is on `subject`, or `neighbour` if it is next to it.
        label: The class of `subject` while `cause` is present.
        subject: The object whose class changes.
        cause: The object that changes it.
        decoy: For a neighbour, a similar object on the other side that has no effect, if any.
    """

    kind: str
    label: str
    subject: SceneObject
    cause: SceneObject
    decoy: SceneObject | None = None


@dataclass
class Layout:
    """The objects of a scene.

    Attributes:
        rng: The scene's random generator.
        objects: All objects, in the order in which they were added.
        planted_causes: The causal relations between those objects.
        reserved_boxes: The regions that `reserve_position` avoids.
    """

    rng: Random
    objects: list[SceneObject] = field(default_factory=list)
    planted_causes: list[PlantedCause] = field(default_factory=list)
    reserved_boxes: list[Box] = field(default_factory=list)

    def add_object(
        self, draw: DrawFunction, x: float, y: float, scale: float, label: str | None = None
    ) -> SceneObject:
        """Add an object with a random orientation and seed.

        Args:
            draw: The function that draws the object.
            x: The x coordinate of its centre, in pixels.
            y: The y coordinate of its base, in pixels.
            scale: Its size relative to the coordinates in `draw`.
            label: Its class name, or None if it is not annotated.

        Returns:
            The new object.
        """
        x_scale = self.rng.choice((-1, 1))
        seed = self.rng.getrandbits(32)
        scene_object = SceneObject(draw, x, y, scale, x_scale, seed, label)
        self.objects.append(scene_object)
        return scene_object

    def reserve_position(self, half_width: float, top: float, bottom: float) -> float | None:
        """Reserve a box at a random horizontal position that overlaps no reserved box.

        Args:
            half_width: Half of the box's width, in pixels.
            top: The y coordinate of its top edge, in pixels.
            bottom: The y coordinate of its bottom edge, in pixels.

        Returns:
            The x coordinate of its centre, or None if all attempts overlapped a reserved box.
        """
        for _ in range(PLACEMENT_ATTEMPT_COUNT):
            x = self.rng.uniform(-half_width / 2, SCENE_SIDE_PIXELS + half_width / 2)
            left = x - half_width
            right = x + half_width
            has_overlap = any(
                left < x2 and x1 < right and top < y2 and y1 < bottom
                for x1, y1, x2, y2 in self.reserved_boxes
            )
            if not has_overlap:
                self.reserved_boxes.append((left, top, right, bottom))
                return x
        return None


def sample_layout(rng: Random) -> Layout:
    """Sample the objects of a scene.

    Args:
        rng: The scene's random generator.

    Returns:
        The layout.
    """
    layout = Layout(rng)
    _add_people(layout)
    for lane in LANES:
        vehicle_count = rng.choice(lane.vehicle_counts)
        for _ in range(vehicle_count):
            _add_vehicle(layout, lane)
    _add_pavement_objects(layout)
    _add_trees_and_lamps(layout)
    return layout


def _add_people(layout: Layout) -> None:
    """Add one person anywhere on the pavement, or one on each side of the scene."""
    rng = layout.rng
    if rng.random() < SINGLE_PERSON_PROBABILITY:
        x = rng.uniform(92, SCENE_SIDE_PIXELS - 92)
        _add_person(layout, x, scale=rng.uniform(0.85, 1.15))
    else:
        left_x = rng.uniform(82, 100)
        right_x = SCENE_SIDE_PIXELS - rng.uniform(82, 100)
        _add_person(layout, left_x, scale=rng.uniform(0.85, 1.02))
        _add_person(layout, right_x, scale=rng.uniform(0.85, 1.02))


def _add_person(layout: Layout, x: float, scale: float) -> None:
    """Add a person, and optionally a suitcase on one side and a decoy on the other."""
    rng = layout.rng
    y = PAVEMENT_TOP_Y + 46 + 90 * (scale - 0.9) + rng.uniform(-6, 6)
    person = layout.add_object(objects.draw_person, x, y, scale, "pedestrian")
    offset = rng.choice((-1, 1)) * NEIGHBOUR_OFFSET_PIXELS * scale
    decoy_x = x - offset
    suitcase_x = x + offset

    # Both classes have a bin with the same probability, so it is independent of the class.
    decoy = None
    if rng.random() < DECOY_PROBABILITY:
        decoy = layout.add_object(objects.draw_litter_bin, decoy_x, y, scale)
    if rng.random() < SUITCASE_PROBABILITY:
        suitcase = layout.add_object(objects.draw_suitcase, suitcase_x, y, scale)
        planted_cause = PlantedCause("neighbour", "traveller", person, suitcase, decoy)
        layout.planted_causes.append(planted_cause)
    elif rng.random() < BIN_BAG_PROBABILITY:
        # Without these negative examples, a model would treat any dark region as a suitcase.
        layout.add_object(objects.draw_bin_bags, suitcase_x, y, scale)

    layout.reserved_boxes.append((x - 8 * scale, y - 90 * scale, x + 8 * scale, y - 20))
    for side_x in (decoy_x, suitcase_x):
        layout.reserved_boxes.append((side_x - 19 * scale, y - 48 * scale, side_x + 19 * scale, y))


def _add_vehicle(layout: Layout, lane: Lane) -> None:
    """Add a car, a van or an ambulance, if `lane` has a free position."""
    rng = layout.rng
    y = lane.y + rng.uniform(-4, 4)
    scale = lane.scale * rng.uniform(0.96, 1.08)
    x = layout.reserve_position(half_width=68 * scale, top=y - 10, bottom=y + 10)
    if x is None:
        return
    if rng.random() < CAR_PROBABILITY:
        layout.add_object(objects.draw_car, x, y, scale, "car")
        return
    van = layout.add_object(objects.draw_van, x, y, scale, "van")
    if rng.random() < EMBLEM_PROBABILITY:
        emblem = replace(van, draw=objects.draw_emblem, label=None)
        layout.objects.append(emblem)
        layout.planted_causes.append(PlantedCause("part", "ambulance", van, emblem))


def _add_pavement_objects(layout: Layout) -> None:
    """Add posts, signs and optionally a dog."""
    rng = layout.rng
    post_count = rng.randint(2, 3)
    posts = rng.choices(list(POST_WEIGHTS), list(POST_WEIGHTS.values()), k=post_count)
    for draw, label in posts:
        _add_pavement_object(layout, draw, label, half_width=12, height=46)

    sign_count = rng.randint(1, 3)
    signs = rng.choices(list(SIGN_WEIGHTS), list(SIGN_WEIGHTS.values()), k=sign_count)
    for draw, label in signs:
        _add_pavement_object(layout, draw, label, half_width=10, height=132)

    if rng.random() < DOG_PROBABILITY:
        _add_pavement_object(layout, objects.draw_dog, "dog", half_width=20, height=34)


def _add_pavement_object(
    layout: Layout, draw: DrawFunction, label: str | None, half_width: float, height: float
) -> None:
    """Add an object at a random distance, if there is a free position. Sizes are for scale 1."""
    rng = layout.rng
    proximity = rng.random() ** 1.8  # 0 at the buildings and 1 at the road; most objects are far
    y = PAVEMENT_TOP_Y + 5 + proximity * (ROAD_TOP_Y - PAVEMENT_TOP_Y - 14)
    scale = (0.35 + 0.85 * proximity) * rng.uniform(0.9, 1.1)
    x = layout.reserve_position(half_width * scale, top=y - height * scale, bottom=y)
    if x is None:
        return
    layout.add_object(draw, x, y, scale, label)
    if height < OCCLUSION_HEIGHT_LIMIT_PIXELS and rng.random() < OCCLUSION_PROBABILITY:
        draw_occluder = rng.choice(OCCLUDERS)
        occluder_x = x + rng.uniform(-22, 22) * scale
        layout.add_object(draw_occluder, occluder_x, y + 3, scale * 0.9)


def _add_trees_and_lamps(layout: Layout) -> None:
    """Add unannotated clutter at the back of the pavement. It may overlap other objects."""
    rng = layout.rng
    object_count = rng.randint(1, 3)
    for draw in rng.choices((objects.draw_tree, objects.draw_street_lamp), k=object_count):
        y = PAVEMENT_TOP_Y + rng.uniform(6, 22)
        x = rng.uniform(0, SCENE_SIDE_PIXELS)
        scale = rng.uniform(0.75, 1.05)
        layout.add_object(draw, x, y, scale)
