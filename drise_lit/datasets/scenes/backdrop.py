"""The background of a scene: the sky, the buildings, the pavement and the road.

Literal coordinates are in the pen's local coordinates. The order of the random draws defines each
seed's scene, so it must not change.
"""

from random import Random

from drise_lit.datasets.scenes.canvas import (
    SCENE_SIDE_PIXELS,
    Colour,
    Lighting,
    Pen,
    darken_colour,
    lighten_colour,
    mix_colours,
)

# The rows of the image at which the pavement and the road begin.
PAVEMENT_TOP_Y = 200
ROAD_TOP_Y = 292

LIGHTING_PROBABILITIES = {
    Lighting("day", "#4f9fe0", "#d3ecf7", "#ffffff", 0.15): 0.38,
    Lighting("morning", "#7db4dc", "#ffe6bd", "#fff0d8", 0.25): 0.16,
    Lighting("dusk", "#4b4b93", "#f9ab84", "#e2b9bd", 0.2, has_lamps_on=True): 0.14,
    Lighting("night", "#0d1333", "#35447c", "#6f7ab0", 0.3, has_lamps_on=True): 0.12,
    Lighting("rain", "#66768a", "#b4c0ca", "#b9c5d4", 0.35): 0.1,
    Lighting("fog", "#bcc6cf", "#e2e6e8", "#e6eaee", 0.8): 0.1,
}
WALL_COLOURS = (
    "#c9765b",
    "#e6c594",
    "#a9bfae",
    "#8fa9c4",
    "#dba497",
    "#efe2cb",
    "#a58a9f",
    "#b5624f",
)
ROOF_COLOURS = ("#5d5a72", "#8c4f44")
SHOP_COLOURS = ("#2f5d62", "#7a3b46", "#34476b", "#5b4636", "#3f6b4f")
PAVING_COLOURS = ("#c9bba6", "#a9acb4", "#a08c84", "#7f8592")
LAMPLIGHT_COLOUR = "#ffdf8e"
ROAD_MARKING_COLOUR = "#e4e1d8"

SKY_BOTTOM_PIXELS = 80  # above the pavement; buildings cover everything lower
SKY_BAND_PIXELS = 3
WINDOW_SPACING_PIXELS = 22
FLOOR_HEIGHT_PIXELS = 28
PAVING_JOINT_SPACING_PIXELS = 30
ROAD_DASH_SPACING_PIXELS = 56

RAINDROP_COUNT = 160
STAR_COUNT = 40
AWNING_STRIPE_COUNT = 9

PITCHED_ROOF_PROBABILITY = 0.45
SHOP_SIGN_PROBABILITY = 0.4  # the other shops have an awning
LIT_WINDOW_PROBABILITY = 0.5
CROSSING_PROBABILITY = 0.3


def draw_backdrop(pen: Pen, rng: Random) -> None:
    """Fill the canvas with the background.

    Args:
        pen: A pen with its origin at the top left corner of the scene.
        rng: The scene's random generator.
    """
    pen = pen.copy_with(y=PAVEMENT_TOP_Y)
    emissive_pen = pen.copy_with(is_emissive=True)
    _draw_sky(emissive_pen, rng)
    _draw_clouds(emissive_pen, rng)
    _draw_skyline(emissive_pen, rng)
    _draw_buildings(pen.copy_with(distance=0.85), rng)

    first_colour, second_colour = rng.sample(PAVING_COLOURS, 2)
    paving_colour = mix_colours(first_colour, second_colour, rng.random())
    _draw_pavement(pen.copy_with(distance=0.65), rng, paving_colour)
    _draw_road(pen.copy_with(y=ROAD_TOP_Y, distance=0.45), rng, paving_colour)


def draw_rain(pen: Pen, rng: Random) -> None:
    """Draw translucent raindrops over the whole scene.

    Args:
        pen: A pen with its origin at the top left corner of the scene.
        rng: The scene's random generator.
    """
    pen = pen.copy_with(y=SCENE_SIDE_PIXELS, opacity=0.35, is_emissive=True)
    for _ in range(RAINDROP_COUNT):
        x = rng.uniform(0, SCENE_SIDE_PIXELS)
        y = rng.uniform(0, SCENE_SIDE_PIXELS)
        pen.draw_line([x, y, x + 3, y + 13], 0.7, "#e8f1fa")


def _draw_sky(pen: Pen, rng: Random) -> None:
    """Draw a vertical gradient, the stars at night, and the sun or moon in clear weather."""
    lighting = pen.lighting
    for y in range(SKY_BOTTOM_PIXELS, PAVEMENT_TOP_Y, SKY_BAND_PIXELS):
        height_fraction = (y - SKY_BOTTOM_PIXELS) / (PAVEMENT_TOP_Y - SKY_BOTTOM_PIXELS)
        band_colour = mix_colours(lighting.horizon_colour, lighting.zenith_colour, height_fraction)
        pen.draw_rectangle(0, y, SCENE_SIDE_PIXELS, y + SKY_BAND_PIXELS, band_colour)

    if lighting.name == "night":
        for _ in range(STAR_COUNT):
            star_x = rng.uniform(0, SCENE_SIDE_PIXELS)
            star_y = rng.uniform(120, 200)
            star_radius = rng.uniform(0.3, 0.8)
            pen.draw_circle(star_x, star_y, star_radius, "#dfe6ff")

    if lighting.name not in ("rain", "fog"):
        sun_x = rng.uniform(20, SCENE_SIDE_PIXELS - 20)
        sun_y = rng.uniform(150, 182)
        for radius, opacity in ((24, 0.12), (17, 0.2), (11, 1)):  # two halos, then the disc
            pen.copy_with(opacity=opacity).draw_circle(sun_x, sun_y, radius, "#fff6d6")


def _draw_clouds(pen: Pen, rng: Random) -> None:
    lighting = pen.lighting
    tint_fraction = 0.3 if lighting.name == "night" else 0.7
    cloud_colour = mix_colours(lighting.horizon_colour, lighting.tint_colour, tint_fraction)
    cloud_count = rng.randint(1, 4)
    for _ in range(cloud_count):
        x = rng.uniform(0, SCENE_SIDE_PIXELS)
        y = rng.uniform(22, 65)
        scale = rng.uniform(0.6, 1.2)
        cloud_pen = pen.copy_with(x=x, y=y, scale=scale)
        cloud_pen.draw_rectangle(-32, 0, 32, 11, cloud_colour, radius=5)
        cloud_pen.draw_circle(-11, 11, 10, cloud_colour)
        cloud_pen.draw_circle(6, 14, 13, cloud_colour)


def _draw_skyline(pen: Pen, rng: Random) -> None:
    """Draw the silhouettes of distant towers."""
    dark_sky_colour = darken_colour(pen.lighting.zenith_colour)
    x = rng.uniform(-30, 0)
    while x < SCENE_SIDE_PIXELS:
        width = rng.uniform(24, 48)
        height = rng.uniform(90, 165)
        dark_fraction = rng.uniform(0.25, 0.4)
        tower_colour = mix_colours(pen.lighting.horizon_colour, dark_sky_colour, dark_fraction)
        pen.draw_rectangle(x, 0, x + width, height, tower_colour)
        x += width * rng.uniform(0.8, 1.3)


def _draw_buildings(pen: Pen, rng: Random) -> None:
    """Draw a row of adjacent buildings, each in a different colour."""
    x = rng.uniform(-60, 0)
    for wall_colour in rng.sample(WALL_COLOURS, len(WALL_COLOURS)):
        column_count = rng.randint(3, 4)
        width = WINDOW_SPACING_PIXELS * column_count + 10
        if x < SCENE_SIDE_PIXELS:
            _draw_building(pen.copy_with(x=x), rng, wall_colour, width, column_count)
        x += width


def _draw_building(
    pen: Pen, rng: Random, wall_colour: Colour, width: int, column_count: int
) -> None:
    """Draw a building with `column_count` windows on each upper floor, and a shop below them."""
    upper_floor_count = rng.choice((1, 2, 2, 3))
    height = 58 + FLOOR_HEIGHT_PIXELS * upper_floor_count
    shadow_colour = darken_colour(wall_colour, 0.15)
    pen.draw_rectangle(0, 0, width, height, wall_colour)
    pen.draw_rectangle(width - 3, 0, width, height, shadow_colour)

    if rng.random() < PITCHED_ROOF_PROBABILITY:
        roof_colour = rng.choice(ROOF_COLOURS)
        chimney_colour = darken_colour(wall_colour)
        pen.draw_rectangle(width - 28, height, width - 20, height + 23, chimney_colour)
        roof_vertices = [-1, height, 11, height + 16, width - 11, height + 16, width + 1, height]
        pen.draw_polygon(roof_vertices, roof_colour)
    cornice_colour = lighten_colour(wall_colour, 0.45)
    pen.draw_rectangle(-1, height - 4, width + 1, height, cornice_colour)
    pen.draw_rectangle(0, height - 6, width, height - 4, shadow_colour)

    frame_colour = lighten_colour(wall_colour, 0.55)
    for floor_index in range(upper_floor_count):
        for column_index in range(column_count):
            x = 10 + WINDOW_SPACING_PIXELS * column_index
            y = 57 + FLOOR_HEIGHT_PIXELS * floor_index
            pen.draw_rectangle(x - 1.5, y - 2, x + 13.5, y + 18.5, frame_colour)
            _draw_window_pane(pen, rng, x, y, x + 12, y + 17)
            pen.draw_rectangle(x, y + 10, x + 12, y + 11, frame_colour)

    shop_pen = pen.copy_with(x=pen.x + width / 2, x_scale=rng.choice((-1, 1)))
    _draw_shop(shop_pen, rng, half_width=width / 2 - 6)


def _draw_shop(pen: Pen, rng: Random, half_width: float) -> None:
    """Draw a shop front with a window and a door, under a sign or an awning."""
    shop_colour = rng.choice(SHOP_COLOURS)
    pen.draw_rectangle(-half_width, 0, half_width, 47, shop_colour)
    _draw_window_pane(pen, rng, -half_width + 4, 9, half_width - 23, 35)
    door_colour = darken_colour(shop_colour, 0.3)
    pen.draw_rectangle(half_width - 19, 0, half_width - 4, 35, door_colour)
    _draw_window_pane(pen, rng, half_width - 16.5, 14, half_width - 6.5, 32)

    if rng.random() < SHOP_SIGN_PROBABILITY:
        sign_colour = lighten_colour(shop_colour, 0.6)
        pen.draw_rectangle(-half_width / 2, 40, half_width / 2, 43, sign_colour, radius=1)
    else:
        _draw_awning(pen, shop_colour, half_width)


def _draw_awning(pen: Pen, shop_colour: Colour, half_width: float) -> None:
    stripe_width = (2 * half_width + 4) / AWNING_STRIPE_COUNT
    for stripe_index in range(AWNING_STRIPE_COUNT):
        x = -half_width - 2 + stripe_index * stripe_width
        stripe_colour = "#f4ede0" if stripe_index % 2 else lighten_colour(shop_colour, 0.15)
        edge_colour = darken_colour(stripe_colour, 0.12)
        pen.draw_circle(x + stripe_width / 2, 36, stripe_width / 2, edge_colour)
        pen.draw_rectangle(x, 36, x + stripe_width, 47, stripe_colour)


def _draw_window_pane(pen: Pen, rng: Random, x1: float, y1: float, x2: float, y2: float) -> None:
    """Draw a pane that is lit from inside, or one with a reflection."""
    if pen.lighting.has_lamps_on and rng.random() < LIT_WINDOW_PROBABILITY:
        light_colour = mix_colours(LAMPLIGHT_COLOUR, "#e0964f", rng.random() * 0.6)
        pen.copy_with(is_emissive=True).draw_rectangle(x1, y1, x2, y2, light_colour)
    else:
        pen.draw_rectangle(x1, y1, x2, y2, "#5b7c9b")
        pen.draw_polygon([x1, y1 + 4, x1, y2, (x1 + x2) / 2 + 3, y2], "#7698b5")


def _draw_pavement(pen: Pen, rng: Random, paving_colour: Colour) -> None:
    bottom_y = PAVEMENT_TOP_Y - ROAD_TOP_Y
    pen.draw_rectangle(0, 0, SCENE_SIDE_PIXELS, bottom_y, paving_colour)
    pen.draw_rectangle(0, 0, SCENE_SIDE_PIXELS, -4, darken_colour(paving_colour, 0.15))

    joint_colour = darken_colour(paving_colour, 0.08)
    for y in (-17, -36, -59):
        pen.draw_line([0, y, SCENE_SIDE_PIXELS, y], 0.7, joint_colour)
    first_x = rng.randint(-PAVING_JOINT_SPACING_PIXELS, 0)
    for top_x in range(first_x, SCENE_SIDE_PIXELS, PAVING_JOINT_SPACING_PIXELS):
        # The joints converge towards a vanishing point.
        bottom_x = top_x + (top_x - SCENE_SIDE_PIXELS / 2) * 0.55
        pen.draw_line([top_x, -4, bottom_x, bottom_y], 0.7, joint_colour)


def _draw_road(pen: Pen, rng: Random, paving_colour: Colour) -> None:
    asphalt_colour = mix_colours("#555a68", "#6c6c74", rng.random())
    pen.draw_rectangle(0, 0, SCENE_SIDE_PIXELS, ROAD_TOP_Y - SCENE_SIDE_PIXELS, asphalt_colour)
    # The top and the side of the kerb, and the yellow line along it.
    pen.draw_rectangle(0, 7, SCENE_SIDE_PIXELS, 3, lighten_colour(paving_colour, 0.4))
    pen.draw_rectangle(0, 3, SCENE_SIDE_PIXELS, -2, darken_colour(paving_colour, 0.28))
    pen.draw_rectangle(0, -7, SCENE_SIDE_PIXELS, -8.5, "#cdb56a")

    crossing_x = None
    if rng.random() < CROSSING_PROBABILITY:
        crossing_x = rng.uniform(40, SCENE_SIDE_PIXELS - 40)
    # The dashed centre line has a gap at the crossing.
    first_x = rng.randint(-ROAD_DASH_SPACING_PIXELS, 0)
    for x in range(first_x, SCENE_SIDE_PIXELS, ROAD_DASH_SPACING_PIXELS):
        if crossing_x is None or abs(x + 15 - crossing_x) > 60:
            pen.draw_rectangle(x, -51, x + 30, -54, ROAD_MARKING_COLOUR)
    if crossing_x is not None:
        _draw_crossing(pen, crossing_x, asphalt_colour)


def _draw_crossing(pen: Pen, crossing_x: float, asphalt_colour: Colour) -> None:
    """Draw the stripes of a pedestrian crossing, in perspective."""
    stripe_colour = mix_colours(asphalt_colour, ROAD_MARKING_COLOUR, 0.75)
    for y in range(-14, ROAD_TOP_Y - SCENE_SIDE_PIXELS, -15):
        centre_x = crossing_x - (crossing_x - SCENE_SIDE_PIXELS / 2) * y / 250
        half_width = 26 - y / 9
        pen.draw_rectangle(centre_x - half_width, y, centre_x + half_width, y - 7.5, stripe_colour)
