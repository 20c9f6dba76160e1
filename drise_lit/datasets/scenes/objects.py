"""The appearance of each object in a scene.

Every public function has the same two parameters. `pen` has its origin on the ground under the
object's centre, and `rng` is the object's own random generator. Literal coordinates are in the
pen's local coordinates. The order of the random draws defines each seed's scene, so it must not
change.
"""

import math
from random import Random

from drise_lit.datasets.scenes.backdrop import LAMPLIGHT_COLOUR
from drise_lit.datasets.scenes.canvas import (
    BACKGROUND_ID,
    Colour,
    Pen,
    darken_colour,
    lighten_colour,
    mix_colours,
    to_rgb,
)

BLACK = "#2a2838"
DARK_GREY = "#454a5c"
WHITE = "#f7f5f0"
RED = "#d3302f"
GLASS_COLOUR = "#a9d1e6"
BARK_COLOUR = "#6e503c"
SKIN_COLOURS = ("#f3cdb0", "#e0ac84", "#b97c55", "#7d5038")
HAIR_COLOURS = ("#2b2222", "#5a3825", "#b9853f", "#b9b5b2", "#8a3f26")
COAT_COLOURS = (
    "#2f6fb3",
    "#cf4a42",
    "#e7b23c",
    "#3d9276",
    "#e07f3a",
    "#8a6a4d",
    "#35405a",
    "#eeeae0",
)
TROUSER_COLOURS = ("#33405e", "#3f6fae", "#dccba4", "#5b8cc0")
CAR_COLOURS = (
    "#d1483f",
    "#3577bd",
    "#edb83d",
    "#3f9a86",
    "#e8e6e0",
    "#39456b",
    "#e5853c",
    "#a9b2bd",
)
VAN_COLOURS = ("#f4f2ec", "#f4f2ec", "#f2e3ae", "#cfe0ea", "#dadde0")
VAN_STRIPE_COLOURS = ("#3577bd", "#e5853c", "#3f9a86", "#8b93a1")
FUR_COLOURS = ("#c98443", "#f0e9dc", "#e0b878", "#96603a")
LEAF_COLOURS = ("#4f9455", "#6aa64f", "#3f8360", "#d39a3c")
POST_COLOURS = (RED, RED, "#c2442d", "#e3ac2b")  # for both hydrants and bollards

LONG_HAIR_PROBABILITY = 0.45
SIGN_POLE_HEIGHT_PIXELS = 112
#: The lines of each letter, as x, y, x, y, ... on a grid 4 units wide and 8 units high.
LETTER_STROKES: dict[str, list[list[float]]] = {
    "S": [[4, 7, 3, 8, 1, 8, 0, 7, 0, 5, 4, 3, 4, 1, 3, 0, 1, 0, 0, 1]],
    "T": [[-0.5, 8, 4.5, 8], [2, 8, 2, -0.6]],
    "O": [[1, 0, 0, 1, 0, 7, 1, 8, 3, 8, 4, 7, 4, 1, 3, 0, 1, 0, 0, 1]],
    "P": [[0, -0.6, 0, 8, 3, 8, 4, 7, 4, 4.5, 3, 3.5, 0, 3.5]],
}


def draw_person(pen: Pen, rng: Random) -> None:
    """Draw a person from the front.

    The outline is symmetrical, so objects on either side are equally far from the bounding box.
    """
    skin_colour = rng.choice(SKIN_COLOURS)
    hair_colour = rng.choice(HAIR_COLOURS)
    coat_colour = rng.choice(COAT_COLOURS)
    trouser_colour = rng.choice(TROUSER_COLOURS)
    coat_bottom_y = rng.choice((26, 38))
    pen.draw_shadow(17)
    if rng.random() < LONG_HAIR_PROBABILITY:
        pen.draw_rectangle(-10, 65, 10, 87, hair_colour, radius=7)

    # A leg, a shoe, an arm and a hand on each side.
    for side_pen in (pen, pen.copy_with(x_scale=-pen.x_scale)):
        side_pen.draw_polygon([0, 42, 9.5, 42, 8.5, 3, 2.5, 3], trouser_colour)
        side_pen.draw_rectangle(2, 0, 11.5, 4.5, BLACK, radius=2)
        side_pen.draw_line([9, 66, 13, 54, 13.5, 42], 5.5, darken_colour(coat_colour, 0.15))
        side_pen.draw_circle(13.5, 40, 2.8, skin_colour)

    # The coat and the collar.
    pen.draw_polygon([-10, 62, 10, 62, 11, coat_bottom_y, -11, coat_bottom_y], coat_colour)
    pen.draw_rectangle(-11, 54, 11, 70, coat_colour, radius=6)
    pen.draw_line([0, 66, 0, coat_bottom_y], 0.8, darken_colour(coat_colour, 0.3))
    pen.draw_polygon([-4.5, 70, 4.5, 70, 0, 61], WHITE)

    # The neck, the head, the eyes and the mouth.
    pen.draw_rectangle(-2.5, 67, 2.5, 74, darken_colour(skin_colour, 0.12), radius=2)
    pen.draw_circle(0, 81, 9, hair_colour)
    pen.draw_ellipse(0, 78.5, 7.2, 7.8, skin_colour)
    pen.draw_ellipse(-1.5, 85, 6.5, 3.2, hair_colour)
    pen.draw_circle(-2.8, 78.5, 0.8, BLACK)
    pen.draw_circle(2.8, 78.5, 0.8, BLACK)
    pen.draw_line([-2, 75, 0, 74.2, 2, 75], 0.7, darken_colour(skin_colour, 0.45))


def draw_suitcase(pen: Pen, rng: Random) -> None:
    """Draw the pink or purple suitcase that makes a person a traveller."""
    body_colour, trim_colour = _sample_container_colours(rng, "#e648a4", "#c852d8")
    _draw_handle_and_wheels(pen)
    pen.draw_rectangle(-17, 3, 17, 42, body_colour, radius=5)
    for strap_x in (-9, 9):
        pen.draw_rectangle(strap_x - 1.7, 3, strap_x + 1.7, 42, trim_colour)
        pen.draw_rectangle(strap_x - 2.2, 28, strap_x + 2.2, 32, lighten_colour(body_colour, 0.7))


def draw_litter_bin(pen: Pen, rng: Random) -> None:
    """Draw the suitcase's decoy, which has the same area, brightness and number of edges."""
    body_colour, trim_colour = _sample_container_colours(rng, "#3cb56b", "#35aeaa")
    _draw_handle_and_wheels(pen)
    pen.draw_polygon([-17.2, 38, 17.2, 38, 15.8, 3, -15.8, 3], body_colour)
    # A wider lid would be closer to the person than the suitcase is.
    pen.draw_rectangle(-17.3, 37, 17.3, 42, trim_colour, radius=2)
    pen.draw_rectangle(-16, 9, 16, 12, trim_colour)
    pen.draw_rectangle(-8, 28, 8, 32, trim_colour, radius=1.5)
    pen.draw_circle(0, 20, 3.5, lighten_colour(body_colour, 0.6))


def _sample_container_colours(
    rng: Random, start_colour: Colour, end_colour: Colour
) -> tuple[Colour, Colour]:
    """Sample a body colour and a trim colour whose luminance is independent of their hue."""
    red, green, blue = to_rgb(mix_colours(start_colour, end_colour, rng.random()))
    luminance = 0.25 * red + 0.66 * green + 0.09 * blue
    gain = rng.uniform(108, 124) / luminance
    body_colour = (red * gain, green * gain, blue * gain)
    trim_colour = darken_colour(body_colour, rng.uniform(0.2, 0.65))
    return body_colour, trim_colour


def _draw_handle_and_wheels(pen: Pen) -> None:
    pen.draw_line([-7, 41, -6, 47, 6, 47, 7, 41], 2.4, DARK_GREY)
    pen.draw_circle(-11, 3, 3, BLACK)
    pen.draw_circle(11, 3, 3, BLACK)


def draw_bin_bags(pen: Pen, rng: Random) -> None:
    """Draw two dark rubbish bags, which belong to no class."""
    bag_colour = mix_colours("#14141c", "#30323f", rng.random())
    back_radius = rng.uniform(15, 20)
    front_radius = rng.uniform(11, 16)
    for x, radius_y in ((7, back_radius), (-7, front_radius)):
        top_y = 2 * radius_y
        pen.draw_ellipse(x, radius_y, 12, radius_y, bag_colour)
        pen.draw_polygon([x, top_y - 3, x - 5, top_y + 5, x + 4, top_y + 6], bag_colour)
        highlight_coordinates = [x - 3, 1.7 * radius_y, x - 7, radius_y, x - 6, 0.6 * radius_y]
        pen.draw_line(highlight_coordinates, 1, lighten_colour(bag_colour))


def draw_car(pen: Pen, rng: Random) -> None:
    """Draw a saloon or a hatchback from the side."""
    body_colour = rng.choice(CAR_COLOURS)
    rear_x = rng.choice((-32, -46))
    pen.draw_shadow(60)

    # The cabin, its windows and the pillar between them.
    cabin_vertices = [rear_x - 10, 28, rear_x + 2, 46, rear_x + 7, 48, 12, 48, 17, 46, 33, 28]
    pen.draw_polygon(cabin_vertices, body_colour)
    pen.draw_polygon([rear_x - 3, 30, rear_x + 6, 44, 13, 44, 26, 30], GLASS_COLOUR)
    pen.draw_rectangle(-9, 29, -6, 45, body_colour)

    # The body, a highlight, the edge of the door and its handle.
    pen.draw_rectangle(-57, 8, 57, 30, body_colour, radius=8)
    pen.draw_rectangle(-52, 24, 50, 25.2, lighten_colour(body_colour))
    pen.draw_line([-7.5, 29, -7.5, 12], 0.7, darken_colour(body_colour, 0.35))
    pen.draw_rectangle(-3, 20, 4, 22, darken_colour(body_colour, 0.4), radius=0.7)
    _draw_chassis(pen, body_colour, half_length=57)


def draw_van(pen: Pen, rng: Random) -> None:
    """Draw a van from the side."""
    body_colour = rng.choice(VAN_COLOURS)
    stripe_colour = rng.choice(VAN_STRIPE_COLOURS)
    pen.draw_shadow(68)

    # The cargo area, the cab and the bonnet.
    pen.draw_rectangle(-65, 8, 30, 68, body_colour, radius=6)
    pen.draw_polygon([22, 68, 36, 68, 41, 65, 55, 38, 22, 30], body_colour)
    pen.draw_rectangle(20, 8, 65, 40, body_colour, radius=8)

    # The window, its reflection, the stripe, the edge of the door and its handle.
    pen.draw_polygon([22, 41, 22, 62, 37, 62, 48, 41], "#6f9dbd")
    pen.draw_polygon([22, 46, 22, 62, 34, 62], GLASS_COLOUR)
    pen.draw_rectangle(-65, 23, 56, 27, stripe_colour)
    pen.draw_line([17, 65, 17, 12], 0.7, darken_colour(body_colour, 0.3))
    pen.draw_rectangle(21, 33, 28, 35, DARK_GREY, radius=0.7)
    _draw_chassis(pen, body_colour, half_length=65)


def draw_emblem(pen: Pen, rng: Random) -> None:
    """Draw the only difference between an ambulance and a van. The origin is that of the van."""
    pen.draw_circle(-25, 46.5, 16.5, RED)
    pen.draw_rectangle(-36, 43, -14, 50, WHITE)
    pen.draw_rectangle(-28.5, 35.5, -21.5, 57.5, WHITE)


def _draw_chassis(pen: Pen, body_colour: Colour, half_length: float) -> None:
    """Draw a vehicle's bumpers, lamps and wheels."""
    bumper_colour = darken_colour(body_colour, 0.5)
    pen.draw_rectangle(-half_length - 1, 7, half_length + 1, 13, bumper_colour, radius=2.5)
    lamp_pen = pen.copy_with(is_emissive=pen.lighting.has_lamps_on)
    lamp_pen.draw_rectangle(half_length - 7, 19, half_length, 24, "#ffeeb0", radius=2)
    lamp_pen.draw_rectangle(-half_length, 18, -half_length + 4, 25, "#e2493b", radius=1.5)
    for wheel_x in (-0.6 * half_length, 0.6 * half_length):
        pen.draw_circle(wheel_x, 11, 11, BLACK)
        pen.draw_circle(wheel_x, 11, 6, "#c9ccd4")
        pen.draw_circle(wheel_x, 11, 2, DARK_GREY)


def draw_dog(pen: Pen, rng: Random) -> None:
    """Draw a dog from the side."""
    fur_colour = rng.choice(FUR_COLOURS)
    pen.draw_shadow(19)

    # The two far legs, and the two near legs.
    pen.draw_line([-10, 16, -7, 0], 3.4, darken_colour(fur_colour))
    pen.draw_line([7, 16, 4, 0], 3.4, darken_colour(fur_colour))
    pen.draw_line([-12, 16, -15, 0], 3.4, fur_colour)
    pen.draw_line([9, 16, 12, 0], 3.4, fur_colour)

    # The tail, the body, the neck and the collar.
    pen.draw_line([-13, 20, -19, 24, -20, 30], 2.6, fur_colour)
    pen.draw_rectangle(-15, 11, 13, 23, fur_colour, radius=5.5)
    pen.draw_line([8, 18, 14, 28], 8, fur_colour)
    pen.draw_line([7.5, 25, 14.5, 21], 2, RED)

    # The head, the muzzle, an ear, the nose and an eye.
    pen.draw_circle(15, 29, 5.5, fur_colour)
    pen.draw_rectangle(15, 24.5, 25, 30, fur_colour, radius=2.5)
    pen.draw_ellipse(12, 28, 2.4, 5, darken_colour(fur_colour, 0.4))
    pen.draw_circle(24.3, 29, 1.3, BLACK)
    pen.draw_circle(17.3, 31, 0.8, BLACK)


def draw_fire_hydrant(pen: Pen, rng: Random) -> None:
    """Draw a post with a valve on top, two side nozzles and a front nozzle."""
    body_colour = rng.choice(POST_COLOURS)
    fitting_colour = darken_colour(body_colour)
    nozzle_x = rng.uniform(8, 13.5)  # the post occludes the side nozzles of a rotated hydrant
    pen.draw_rectangle(-nozzle_x, 21, nozzle_x, 28, fitting_colour, radius=1.5)
    pen.draw_rectangle(-2, 40, 2, 46, fitting_colour, radius=1)
    _draw_post(pen, body_colour)
    pen.draw_circle(0, 24.5, 4.6, fitting_colour)
    pen.draw_circle(0, 24.5, 2, lighten_colour(body_colour, rng.uniform(0, 0.5)))


def draw_bollard(pen: Pen, rng: Random) -> None:
    """Draw the post of a hydrant, with a band instead of the nozzles."""
    body_colour = rng.choice(POST_COLOURS)
    _draw_post(pen, body_colour)
    band_colour = mix_colours(darken_colour(body_colour), WHITE, rng.uniform(0, 0.5))
    pen.draw_rectangle(-8, 23, 8, 26, band_colour)


def _draw_post(pen: Pen, body_colour: Colour) -> None:
    pen.draw_shadow(14)
    pen.draw_rectangle(-8, 0, 8, 34, body_colour)
    pen.draw_circle(0, 35, 8, body_colour)
    pen.draw_rectangle(-5.5, 4, -3.5, 37, lighten_colour(body_colour, 0.3), radius=0.8)
    pen.draw_rectangle(-10, 31, 10, 34, darken_colour(body_colour), radius=1)
    pen.draw_rectangle(-11, 0, 11, 4, darken_colour(body_colour), radius=1)


def draw_stop_sign(pen: Pen, rng: Random) -> None:
    """Draw a red octagon with the word STOP, on a pole."""
    pen = _draw_sign_pole(pen, rng)
    _draw_octagon(pen, 21.5, WHITE)
    _draw_octagon(pen, 19.5, RED)
    for letter_index, letter in enumerate("STOP"):
        offset_x = (7.6 * letter_index - 13.7) * pen.scale * pen.x_scale
        letter_pen = pen.copy_with(
            x=pen.x + offset_x, y=pen.y + 4.8 * pen.scale, scale=1.2 * pen.scale
        )
        for stroke in LETTER_STROKES[letter]:
            letter_pen.draw_line(stroke, 1.6, WHITE)


def _draw_octagon(pen: Pen, radius: float, colour: Colour) -> None:
    coordinates = []
    for vertex_index in range(8):
        angle = math.pi * (vertex_index + 0.5) / 4
        coordinates += [radius * math.cos(angle), radius * math.sin(angle)]
    pen.draw_polygon(coordinates, colour)


def draw_no_entry_sign(pen: Pen, rng: Random) -> None:
    """Draw a red disc with a white bar, on a pole."""
    pen = _draw_sign_pole(pen, rng)
    pen.draw_circle(0, 0, 20, WHITE)
    pen.draw_circle(0, 0, 18.2, RED)
    pen.draw_rectangle(-14, -3.5, 14, 3.5, WHITE)


def draw_speed_sign(pen: Pen, rng: Random) -> None:
    """Draw a speed limit sign. It belongs to no class, but resembles the other signs when small."""
    pen = _draw_sign_pole(pen, rng)
    pen.draw_circle(0, 0, 20, WHITE)
    pen.draw_circle(0, 0, 18.2, RED)
    pen.draw_circle(0, 0, 11.5, WHITE)
    digit_three = [-7, 5, -2, 5, -5, 1, -2, -1, -2, -4, -4, -5, -7, -4]
    digit_zero = [3, -5, 1.5, -3, 1.5, 3, 3, 5, 5.5, 5, 7, 3, 7, -3, 5.5, -5, 3, -5]
    pen.draw_line(digit_three, 1.6, BLACK)
    pen.draw_line(digit_zero, 1.6, BLACK)


def _draw_sign_pole(pen: Pen, rng: Random) -> Pen:
    """Draw a pole, and return a pen at its top for a sign that may be rotated.

    As in COCO, the pole is not part of the sign, so its pixels belong to the background.
    """
    pen.draw_shadow(7)
    pole_pen = pen.copy_with(object_id=BACKGROUND_ID)
    pole_pen.draw_rectangle(-1.5, 0, 1.5, SIGN_POLE_HEIGHT_PIXELS, "#7d8493")
    x_scale = min(1, rng.uniform(0.42, 1.4))
    return pen.copy_with(y=pen.y - SIGN_POLE_HEIGHT_PIXELS * pen.scale, x_scale=x_scale)


def draw_traffic_cone(pen: Pen, rng: Random) -> None:
    """Draw a traffic cone. It belongs to no class, but resembles hydrants and bollards."""
    body_colour = rng.choice(("#dc4a2c", RED))
    pen.draw_shadow(13)
    pen.draw_polygon([-9, 2, 9, 2, 2.5, 38, -2.5, 38], body_colour)
    pen.draw_polygon([-6, 19, 6, 19, 4.9, 25, -4.9, 25], WHITE)
    pen.draw_rectangle(-12, 0, 12, 3.5, darken_colour(body_colour), radius=1)


def draw_tree(pen: Pen, rng: Random) -> None:
    """Draw a trunk, and a crown that consists of three rings of circles."""
    leaf_colour = rng.choice(LEAF_COLOURS)
    pen.draw_shadow(24)
    pen.draw_polygon([-4, 0, 4, 0, 2, 80, -2, 80], BARK_COLOUR)
    pen.draw_line([0, 50, 13, 74], 2.5, BARK_COLOUR)
    rings = (
        (darken_colour(leaf_colour), 7, 19),
        (leaf_colour, 5, 13),
        (lighten_colour(leaf_colour), 2, 9),
    )
    for ring_colour, circle_count, ring_radius in rings:
        for circle_index in range(circle_count):
            angle = 2 * math.pi * (circle_index + rng.random() / 2) / circle_count
            x = ring_radius * math.cos(angle)
            y = 112 - ring_radius + ring_radius * math.sin(angle)
            pen.draw_circle(x, y, ring_radius * rng.uniform(0.7, 0.95), ring_colour)


def draw_street_lamp(pen: Pen, rng: Random) -> None:
    """Draw a street lamp, and its beam if the lamps are on."""
    has_lamps_on = pen.lighting.has_lamps_on
    pen.draw_shadow(8)
    pen.draw_rectangle(-3.5, 0, 3.5, 18, DARK_GREY, radius=1.5)
    pen.draw_line([0, 0, 0, 128, 3, 135, 10, 138, 20, 138], 2.6, DARK_GREY)
    pen.copy_with(is_emissive=has_lamps_on).draw_ellipse(22, 134, 5.5, 3.5, "#fff2c4")
    pen.draw_rectangle(13, 134.5, 31, 140, DARK_GREY, radius=2.5)
    if has_lamps_on:
        beam_pen = pen.copy_with(is_emissive=True, opacity=0.13)
        beam_pen.draw_polygon([17, 134, 27, 134, 58, 0, -14, 0], LAMPLIGHT_COLOUR)
        beam_pen.draw_ellipse(22, 0, 38, 8, LAMPLIGHT_COLOUR)


def draw_shrub(pen: Pen, rng: Random) -> None:
    """Draw a flowering shrub in a planter."""
    pen.draw_shadow(17)
    pen.draw_circle(-8, 18, 9.5, "#3f7d4f")
    pen.draw_circle(8, 18, 9.5, "#3f7d4f")
    pen.draw_circle(0, 23, 9.5, "#58995a")
    flower_colour = rng.choice(("#f4a6b7", WHITE, "#f2d05e"))
    for _ in range(7):
        x = rng.uniform(-12, 12)
        y = rng.uniform(16, 27)
        pen.draw_circle(x, y, 1.4, flower_colour)
    pen.draw_polygon([-16, 13, 16, 13, 13, 0, -13, 0], "#9a9089")
